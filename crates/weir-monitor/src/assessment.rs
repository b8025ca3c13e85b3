//! How each series is doing now, for those who show it elsewhere.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weir_core::{Result, clock};
use weir_stream::Snapshot;

use crate::queries::{Queries, window_length};
use crate::{Host, Observed};

#[derive(Debug, Clone)]
pub struct Assessment {
    name: String,
    /// Its value in each series column.
    pub parts: Vec<String>,
    pub is_silent: bool,
    pub newest: Option<i64>,
    /// Of the numbers that are tested, and are not sensitive.
    pub last_values: Vec<(String, f64)>,
    /// Whether the flags of some property have opened an incident.
    pub is_in_trouble: bool,
    pub figures: Option<Figures>,
}

/// Over one window's length, up to the stream's newest record.
#[derive(Debug, Clone, Deserialize)]
pub struct Figures {
    series: Option<String>,
    #[serde(skip)]
    pub times: Range<i64>,
    pub rows: u64,
    pub rejected: u64,
    /// In seconds.
    #[serde(skip)]
    pub latency: Option<f64>,
    #[serde(skip)]
    pub statistics: BTreeMap<String, Statistics>,
    #[serde(flatten)]
    pub scores: BTreeMap<String, Option<f64>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Statistics {
    count: u64,
    minimum: Option<f64>,
    maximum: Option<f64>,
    mean: Option<f64>,
    median: Option<f64>,
    deviation: Option<f64>,
}

#[derive(Deserialize)]
struct Profile {
    series: Option<String>,
    property: String,
    latency: Option<f64>,
    #[serde(flatten)]
    statistics: Statistics,
}

#[derive(Deserialize)]
struct Latest {
    micros: Option<i64>,
}

impl Observed {
    /// Without figures.
    pub fn assessments(&self) -> Vec<Assessment> {
        let sensors = self.sensors.lock();
        let Some(sensors) = sensors.as_ref() else { return Vec::new() };
        let object = sensors.plan().object();
        let is_open = |name: &str| object.index_of(name).is_some_and(|it| !object.properties[it].is_sensitive());
        let assess = |series: weir_sensor::SeriesState| {
            let shown = series.properties.iter().filter(|(name, it, _)| is_open(name) && it.last_value.is_finite());
            Assessment {
                name: series.name.to_owned(),
                parts: series.parts.to_vec(),
                is_silent: series.is_silent,
                newest: series.newest,
                last_values: shown.map(|(name, it, _)| ((*name).to_owned(), it.last_value)).collect(),
                is_in_trouble: series.properties.iter().any(|(.., trouble)| trouble.is_some()),
                figures: None,
            }
        };
        sensors.series().map(assess).collect()
    }

    /// Gives figures to those that have records in the window.
    pub async fn add_figures(
        self: &Arc<Self>,
        host: &dyn Host,
        snapshot: &Snapshot,
        assessments: &mut [Assessment],
    ) -> Result<()> {
        let Some(newest) = assessments.iter().filter_map(|it| it.newest).max() else { return Ok(()) };
        // A device whose latest records are all rejected must not look well.
        let latest = "select max(cast(_time as bigint)) as micros from rejected where _time <= now()";
        let rejected: Vec<Latest> = Queries::of_series(host, snapshot, None, None)?.run(host.sql(), latest).await?;
        let newest = rejected.into_iter().filter_map(|it| it.micros).fold(newest, i64::max);
        let end = (newest.min(clock::now_micros()).div_euclid(clock::MICROS_PER_SECOND) + 1) * clock::MICROS_PER_SECOND;
        let times = end - window_length(&snapshot.definition.gate.object)..end;
        let queries = Queries::of_series(host, snapshot, Some(self.clone()), Some(times.clone()))?;
        let scores =
            format!("select * exclude (window_start) from ({})", queries.series_scores(self.plan().as_deref()));
        let scored: Vec<Figures> = queries.run(host.sql(), &scores).await?;
        let mut by_series: HashMap<_, _> = scored.into_iter().map(|it| (it.series.clone(), it)).collect();
        for Profile { series, property, latency, statistics } in queries.run(host.sql(), &queries.profile()).await? {
            if let Some(figures) = by_series.get_mut(&series) {
                figures.latency = latency;
                figures.statistics.extend(statistics.mean.map(|_| (property, statistics)));
            }
        }
        for assessment in assessments {
            let figures = by_series.remove(&Some(assessment.name.clone()));
            assessment.figures = figures.map(|figures| Figures { times: times.clone(), ..figures });
        }
        Ok(())
    }
}

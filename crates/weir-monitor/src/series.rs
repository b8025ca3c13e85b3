//! `system.series`: what each monitor knows of each series and property.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::Sensor;
use weir_core::{Context, Result};
use weir_sensor::{Learnt, SeriesState};
use weir_sql::{Narrowing, TableProvider, narrowed_table};

use crate::Observed;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct SeriesCounts {
    pub all: u64,
    pub silent: u64,
    /// With a property whose flags have opened an incident.
    pub in_trouble: u64,
    /// No test of their values has come to a verdict yet.
    pub learning: u64,
    /// Records of further series, which there was no room to test.
    pub untested_records: u64,
}

/// One series, with the state of its property that is worst off.
pub struct SeriesSummary {
    pub name: String,
    pub state: &'static str,
    pub last_time: Option<i64>,
    pub period: Option<f64>,
}

/// The states that are no trouble, the most telling first.
const CALM: [&str; 3] = ["resting", "ok", "learning"];

type Row<'a> = (&'a SeriesState<'a>, Option<&'a (&'a str, Learnt, Option<Sensor>)>);

fn state((series, property): &Row) -> &'static str {
    match property {
        _ if series.is_silent => "silent",
        _ if series.rests => "resting",
        Some((.., Some(sensor))) => sensor.name(),
        Some((_, learnt, _)) if learnt.judged_from.is_none() => "learning",
        _ => "ok",
    }
}

fn batch(stream: &str, all: &[SeriesState], is_open: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let mut rows: Vec<Row> = Vec::new();
    for series in all {
        rows.extend(
            series
                .properties
                .iter()
                .map(Some)
                .chain(series.properties.is_empty().then_some(None))
                .map(|it| (series, it)),
        );
    }
    let texts = |of: &dyn for<'a> Fn(&Row<'a>) -> Option<&'a str>| {
        Arc::new(rows.iter().map(of).collect::<StringViewArray>()) as ArrayRef
    };
    let times = |of: fn(&Row) -> Option<i64>| {
        Arc::new(rows.iter().map(of).collect::<TimestampMicrosecondArray>().with_timezone("UTC")) as ArrayRef
    };
    let learnt = |of: fn(&Learnt) -> f64| {
        let shown =
            |(_, property): &Row| property.filter(|it| is_open(it.0)).map(|it| of(&it.1)).filter(|it| it.is_finite());
        Arc::new(rows.iter().map(shown).collect::<Float64Array>()) as ArrayRef
    };
    let columns = [
        ("stream", Arc::new(StringViewArray::from_iter_values(rows.iter().map(|_| stream))) as ArrayRef),
        ("series", texts(&|(series, _)| Some(series.name))),
        ("property", texts(&|(_, property)| property.map(|it| it.0))),
        ("state", texts(&|row| Some(state(row)))),
        ("records", Arc::new(rows.iter().map(|(series, _)| series.records as i64).collect::<Int64Array>())),
        ("period", Arc::new(rows.iter().map(|(series, _)| series.period).collect::<Float64Array>())),
        ("last_time", times(|(series, _)| series.newest)),
        ("last_arrival", times(|(series, _)| Some(series.arrived))),
        ("last_value", learnt(|it| it.last_value)),
        ("judged_from", times(|(_, property)| property.and_then(|it| it.1.judged_from))),
        ("low", learnt(|it| it.range[0][0])),
        ("high", learnt(|it| it.range[0][1])),
        ("spike", learnt(|it| it.spike)),
        ("step", learnt(|it| it.step)),
        ("repeats", learnt(|it| it.repeats)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .context("listing series")
}

impl Observed {
    pub fn series_table(monitors: Vec<Arc<Self>>) -> Result<Arc<dyn TableProvider>> {
        let read = move |narrowing: &Narrowing| {
            let wanted = |column| narrowing.texts(column).map(BTreeSet::from_iter);
            let (streams, series) = (wanted("stream"), wanted("series"));
            let batches = monitors.clone().into_iter().filter_map(move |it| it.rows(streams.as_ref(), series.as_ref()));
            futures::stream::iter(batches).boxed()
        };
        Ok(narrowed_table(batch("", &[], |_| true)?.schema(), read))
    }

    fn rows(
        &self,
        streams: Option<&BTreeSet<String>>,
        series: Option<&BTreeSet<String>>,
    ) -> Option<Result<RecordBatch>> {
        let sensors = self.sensors.lock();
        let (sensors, object) = sensors.as_ref().map(|sensors| (sensors, sensors.plan().object()))?;
        let states: Vec<_> = match series {
            _ if streams.is_some_and(|streams| !streams.contains(&object.name)) => return None,
            Some(names) => names.iter().filter_map(|name| sensors.series_named(name)).collect(),
            None => sensors.series().collect(),
        };
        let is_open = |name: &str| object.index_of(name).is_some_and(|it| !object.properties[it].is_sensitive());
        Some(batch(&object.name, &states, is_open))
    }

    /// Some of those whose names have the text, in trouble first and then by name; and how many have it.
    pub fn find_series(&self, text: &str, places: Range<usize>) -> (Vec<SeriesSummary>, usize) {
        let (sensors, text) = (self.sensors.lock(), text.to_lowercase());
        let rank = |series: &SeriesState| {
            let properties = series.properties.iter().map(Some).chain(series.properties.is_empty().then_some(None));
            let states = properties.map(|property| state(&(series, property)));
            states.map(|state| (CALM.iter().position(|calm| *calm == state), state)).min().unwrap_or_default()
        };
        let all = sensors.iter().flat_map(|sensors| sensors.series());
        let matching = all.filter(|series| text.is_empty() || series.name.to_lowercase().contains(&text));
        let mut found: Vec<_> = matching.map(|it| (rank(&it), it.name, it.newest, it.period)).collect();
        found.sort_unstable_by_key(|((calm, _), name, ..)| (calm.is_some(), *name));
        let shown = found.iter().take(places.end).skip(places.start);
        let summary = |&((_, state), name, last_time, period): &(_, &str, _, _)| SeriesSummary {
            name: name.to_owned(),
            state,
            last_time,
            period,
        };
        (shown.map(summary).collect(), found.len())
    }

    pub fn series_counts(&self) -> SeriesCounts {
        let (sensors, mut counts) = (self.sensors.lock(), SeriesCounts::default());
        for series in sensors.iter().flat_map(|sensors| sensors.series()) {
            let mut properties = series.properties.iter();
            counts.all += 1;
            counts.silent += u64::from(series.is_silent);
            counts.in_trouble += u64::from(properties.clone().any(|(.., trouble)| trouble.is_some()));
            counts.learning +=
                u64::from(properties.len() > 0 && properties.all(|(_, learnt, _)| learnt.judged_from.is_none()));
        }
        SeriesCounts { untested_records: sensors.as_ref().map_or(0, |it| it.memory().untested), ..counts }
    }
}

//! `system.series`: what each monitor knows of each series and property.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::Sensor;
use weir_core::{Context, Result};
use weir_sensor::{Learnt, SeriesState};
use weir_sql::{TableProvider, streamed_table};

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
        let read = |observed: Arc<Self>| {
            let sensors = observed.sensors.lock();
            let (sensors, object) = sensors.as_ref().map(|sensors| (sensors, sensors.plan().object()))?;
            let is_open = |name: &str| object.index_of(name).is_some_and(|it| !object.properties[it].is_sensitive());
            Some(batch(&object.name, &sensors.series().collect::<Vec<_>>(), is_open))
        };
        streamed_table(batch("", &[], |_| true)?.schema(), move || {
            Box::new(monitors.clone().into_iter().filter_map(read))
        })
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

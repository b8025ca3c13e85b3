//! `system.recent_scores`: the newest rows of `system.scores`, kept in memory so that reading them costs the same
//! however long the history is.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use tokio::sync::Mutex;
use weir_contract::Dimension;
use weir_core::{Context, Result, clock};

use crate::tables::{ScoreRow, write};
use crate::{Host, Time, read};

/// Of each stream and source, beside those of its latest day.
const NEWEST: usize = 30;
const DAY: i64 = 86_400_000_000;

type Windows = BTreeMap<(String, String), BTreeMap<Time, ScoreRow>>;

/// Empty until it is first read.
#[derive(Default)]
pub struct RecentScores(Mutex<Option<Windows>>);

impl RecentScores {
    pub async fn rows(&self, host: &dyn Host) -> Result<RecordBatch> {
        let mut held = self.0.lock().await;
        if held.is_none() {
            *held = Some(load(host).await?);
        }
        let rows: Vec<&ScoreRow> = held.iter().flat_map(Windows::values).flat_map(BTreeMap::values).collect();
        let texts = |of: fn(&ScoreRow) -> &str| -> ArrayRef {
            Arc::new(StringViewArray::from_iter_values(rows.iter().map(|it| of(it))))
        };
        let counts = |of: fn(&ScoreRow) -> u64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|it| of(it) as i64)))
        };
        let times = |of: fn(&ScoreRow) -> Time| -> ArrayRef {
            Arc::new(TimestampMicrosecondArray::from_iter_values(rows.iter().map(|it| of(it).0)).with_timezone("UTC"))
        };
        let scores = |dimension: Dimension| -> (_, ArrayRef) {
            (dimension.name(), Arc::new(rows.iter().map(|it| *it.scores.get(&dimension)?).collect::<Float64Array>()))
        };
        let columns = [
            ("stream", texts(|it| &it.stream)),
            ("source", texts(|it| &it.source)),
            ("window_start", times(|it| it.window_start)),
            ("window_end", times(|it| it.window_end)),
            ("rows", counts(|it| it.rows)),
            ("rejected", counts(|it| it.rejected)),
        ];
        let columns = columns.into_iter().chain(Dimension::ALL.map(scores)).map(|(name, column)| (name, column, true));
        RecordBatch::try_from_iter_with_nullable(columns).context("listing recent scores")
    }

    /// The only way to write `system.scores`.
    pub(crate) async fn store(&self, host: &dyn Host, scores: Vec<ScoreRow>, gone: &[ScoreRow]) -> Result<()> {
        write(host, "scores", &scores, gone).await?;
        let mut held = self.0.lock().await;
        let Some(windows) = held.as_mut() else { return Ok(()) };
        let has = |row: &ScoreRow| windows.get(&key(row)).is_some_and(|own| own.contains_key(&row.window_start));
        match gone.iter().any(has) {
            // An older row takes its place among the newest.
            true => *held = None,
            false => scores.into_iter().for_each(|row| add(windows, row)),
        }
        Ok(())
    }
}

fn key(row: &ScoreRow) -> (String, String) {
    (row.stream.clone(), row.source.clone())
}

fn add(windows: &mut Windows, row: ScoreRow) {
    let own = windows.entry(key(&row)).or_default();
    own.insert(row.window_start, row);
    let latest = own.range(..=Time(clock::now_micros())).next_back().map_or(i64::MAX, |(start, _)| start.0);
    while own.len() > NEWEST && own.first_key_value().is_some_and(|(start, _)| start.0 <= latest - DAY) {
        own.pop_first();
    }
}

async fn load(host: &dyn Host) -> Result<Windows> {
    let query = format!(
        "select * exclude (age, latest) from (select stream, source, window_start, window_end, \"rows\", rejected{}, \
         row_number() over (partition by stream, source order by window_start desc) as age, \
         max(window_start) filter (where window_start <= now()) over (partition by stream, source) as latest from system.scores) \
         where age <= {NEWEST} or window_start > latest - interval '1 day'",
        Dimension::ALL.map(|dimension| format!(", {}", dimension.name())).concat()
    );
    let mut windows = Windows::new();
    read(host.query(&query).await?).await?.into_iter().for_each(|row| add(&mut windows, row));
    Ok(windows)
}

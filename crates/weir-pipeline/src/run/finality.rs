//! When a window is final: once its own series' event time has passed its end, or the clock has and nothing has
//! revised it for a while. Final only sets a flag. A late record still revises the row.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use foldhash::HashMap;
use weir_contract::{Mode, Object};
use weir_core::clock;
use weir_stream::Stride;

use crate::Spec;
use crate::tree::rows::{self, NO_TIME};
use crate::tree::{FINAL, FINAL_AT};

const QUIET: Duration = Duration::from_secs(10);
const MOST_SERIES: usize = 1 << 20;

pub(super) struct Finality {
    quiet: Duration,
    /// Windows that end by this time are final as they come, so that a late record does not open one again.
    pub floor: i64,
    clocks: Vec<Option<Clock>>,
    open: Vec<Open>,
    /// For each open window, the number of the `Open` that has its row.
    latest: HashMap<u128, u64>,
    count: u64,
}

/// One input's event time, for each series on its own, so that a wrong clock harms no other.
struct Clock {
    time: String,
    series: Vec<String>,
    newest: HashMap<u128, i64>,
    /// Stands in where a window is of many series, or of one that this input has not had.
    median: i64,
}

/// The open windows that one step wrote.
struct Open {
    number: u64,
    rows: RecordBatch,
    keys: Vec<u128>,
    first_end: i64,
    since: Instant,
}

fn with_flags(batch: &RecordBatch, flags: impl Iterator<Item = bool>) -> Result<RecordBatch> {
    let columns = rows::columns_of(batch.schema_ref()).zip(batch.columns().iter().cloned());
    let flags = ((FINAL.to_owned(), DataType::Boolean), Arc::new(BooleanArray::new(flags.collect(), None)) as ArrayRef);
    let (fields, columns): (Vec<_>, Vec<_>) = columns.filter(|((name, _), _)| name != FINAL).chain([flags]).unzip();
    rows::batch(&rows::schema_of(fields), columns, batch.num_rows())
}

fn ends(batch: &RecordBatch) -> Result<Vec<i64>> {
    rows::micros(rows::column(batch, FINAL_AT)?)
}

impl Finality {
    pub fn new<'a>(spec: &Spec, inputs: impl Iterator<Item = &'a Object>, floor: Option<i64>) -> Self {
        let clock = |input: &Object| {
            let has_own_time = !input.name.starts_with(crate::FLAGS);
            let (time, settings) = (input.event_time().filter(|_| has_own_time)?.to_owned(), &input.settings);
            // Master data and calendars hold nothing up by their silence.
            let median = if settings.mode == Mode::Upsert { i64::MAX } else { i64::MIN };
            Some(Clock { time, series: settings.series.clone(), newest: HashMap::default(), median })
        };
        Self {
            quiet: spec.output.quiet.map_or(QUIET, |quiet| quiet.0),
            floor: floor.unwrap_or(i64::MIN),
            clocks: inputs.map(clock).collect(),
            open: Vec::new(),
            latest: HashMap::default(),
            count: 0,
        }
    }

    pub fn has_open(&self) -> bool {
        !self.latest.is_empty()
    }

    pub fn observe(&mut self, strides: &[Stride]) -> Result<()> {
        for (clock, stride) in self.clocks.iter_mut().zip(strides).filter(|(_, it)| !it.added.is_empty()) {
            let Some(Clock { time, series, newest, median }) = clock else { continue };
            if newest.len() > MOST_SERIES {
                newest.clear();
            }
            for batch in &stride.added {
                let each = rows::hashes_of(batch, series)?.into_iter().zip(rows::micros(rows::column(batch, time)?)?);
                for (series, time) in each.filter(|(_, time)| *time != NO_TIME) {
                    newest.entry(series).and_modify(|newest| *newest = time.max(*newest)).or_insert(time);
                }
            }
            let mut times: Vec<_> = newest.values().copied().collect();
            if let Some(middle) = times.len().checked_sub(1).map(|last| last / 2) {
                *median = *times.select_nth_unstable(middle).1;
            }
        }
        Ok(())
    }

    /// Windows that end by this time have been waited for long enough, by the clock.
    fn long_ago(&self) -> i64 {
        clock::now_micros().saturating_sub(self.quiet.as_micros().try_into().unwrap_or(i64::MAX))
    }

    /// For each row, the event time that all inputs have reached.
    fn reached(&self, batch: &RecordBatch) -> Vec<i64> {
        let mut clocks = self.clocks.iter().flatten().filter(|clock| clock.median != i64::MAX).peekable();
        let mut reached = vec![if clocks.peek().is_some() { i64::MAX } else { i64::MIN }; batch.num_rows()];
        for clock in clocks {
            let own = rows::hashes_of(batch, &clock.series).unwrap_or_default();
            for (row, reached) in reached.iter_mut().enumerate() {
                *reached = *own.get(row).and_then(|it| clock.newest.get(it)).unwrap_or(&clock.median).min(reached);
            }
        }
        reached
    }

    pub fn forget(&mut self, keys: &[u128]) {
        keys.iter().for_each(|key| _ = self.latest.remove(key));
    }

    /// The rows with `_final`. Those of history are not waited for, if their time is over.
    pub fn stamp(&mut self, batch: &RecordBatch, keys: &[u128], is_history: bool) -> Result<RecordBatch> {
        let ends = ends(batch)?;
        if is_history {
            let long_ago = self.long_ago();
            self.floor = ends.iter().copied().filter(|end| *end <= long_ago).fold(self.floor, i64::max);
        }
        let is_over = |(end, reached): (&i64, i64)| *end == NO_TIME || *end <= self.floor.max(reached);
        let is_final: Vec<_> = ends.iter().zip(self.reached(batch)).map(is_over).collect();
        let stamped = with_flags(batch, is_final.iter().copied())?;
        self.forget(keys);
        let keys = keys.iter().zip(&is_final).filter(|(_, is_final)| !**is_final).map(|(key, _)| *key);
        self.hold(rows::keep(&stamped, is_final.iter().map(|is_final| !is_final))?, keys.collect())?;
        Ok(stamped)
    }

    pub fn hold(&mut self, rows: RecordBatch, keys: Vec<u128>) -> Result<()> {
        if let Some(first_end) = ends(&rows)?.into_iter().min() {
            self.count += 1;
            self.latest.extend(keys.iter().map(|key| (*key, self.count)));
            self.open.push(Open { number: self.count, rows, keys, first_end, since: Instant::now() });
        }
        Ok(())
    }

    /// The open windows that have become final.
    pub fn ripened(&mut self) -> Result<Vec<RecordBatch>> {
        let (long_ago, mut ripe, mut given_up) = (self.long_ago(), Vec::new(), i64::MIN);
        let newest = self.clocks.iter().flatten().flat_map(|clock| clock.newest.values()).max().copied();
        let is_cluttered = self.open.iter().map(|open| open.keys.len()).sum::<usize>() > 2 * self.latest.len();
        for mut open in std::mem::take(&mut self.open) {
            let by_clock = if open.since.elapsed() >= self.quiet { long_ago } else { i64::MIN };
            if is_cluttered || open.first_end <= by_clock.max(newest.unwrap_or(i64::MIN)) {
                let (ends, reached) = (ends(&open.rows)?, self.reached(&open.rows));
                // `None` for a row that has been revised or deleted since.
                let is_ripe = |row: usize| {
                    (self.latest.get(&open.keys[row]) == Some(&open.number))
                        .then(|| ends[row] <= reached[row].max(by_clock))
                };
                let fates: Vec<_> = (0..ends.len()).map(is_ripe).collect();
                let rows_with = |fate| {
                    (0..ends.len()).filter({
                        let fates = &fates;
                        move |row| fates[*row] == Some(fate)
                    })
                };
                rows_with(true).for_each(|row| _ = self.latest.remove(&open.keys[row]));
                given_up = rows_with(true).map(|row| ends[row]).filter(|end| *end <= by_clock).fold(given_up, i64::max);
                let rows = rows::keep(&open.rows, fates.iter().map(|fate| *fate == Some(true)))?;
                ripe.push(with_flags(&rows, std::iter::repeat_n(true, rows.num_rows()))?);
                open.rows = rows::keep(&open.rows, fates.iter().map(|fate| *fate == Some(false)))?;
                open.keys = rows_with(false).map(|row| open.keys[row]).collect();
                open.first_end = rows_with(false).map(|row| ends[row]).min().unwrap_or(NO_TIME);
            }
            self.open.extend((!open.keys.is_empty()).then_some(open));
        }
        self.floor = self.floor.max(self.open.iter().map(|open| open.first_end - 1).fold(given_up, i64::min));
        Ok(ripe)
    }
}

//! Which series meet an alert's condition, worked out from a stream's changes alone.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weir_core::Position;
use weir_core::clock::MICROS_PER_SECOND;
use weir_store::disk::{Disk, LocalDisk};
use weir_stream::Cursor;

use crate::records::cursor_text;

/// A row stamped further than this past its arrival has a wrong clock.
const CLOCK_TOLERANCE_MICROS: i64 = 300 * MICROS_PER_SECOND;
const CHECKPOINT_EVERY_ROWS: usize = 250_000;

/// Which rows decide whether a series fires.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Decider {
    Newest,
    /// A series never has a second row, so one that is clear need not be remembered.
    Only,
    Any,
}

pub(super) struct Row<'a> {
    pub position: Position,
    pub supersedes: Option<Position>,
    pub is_deletion: bool,
    pub series: &'a str,
    pub time: Option<i64>,
    pub stored_at: i64,
    /// `None` if the row is not to be judged yet.
    pub meets: Option<bool>,
    pub is_final: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Holds,
    Clear,
    /// The row is late, a deletion, or a revision that decides nothing.
    Unchanged,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tracker {
    identity: String,
    decider: Decider,
    #[serde(with = "cursor_text")]
    pub cursor: Cursor,
    series: HashMap<Arc<str>, Series>,
    /// The series of each row that decides one.
    deciding: HashMap<Position, Arc<str>>,
    #[serde(skip)]
    unsaved_rows: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Series {
    firing_since: Option<i64>,
    /// With `Any`.
    rows: u64,
    newest: Option<Position>,
    /// The latest believable event time, and the one before it, for when that row is deleted.
    clock: Option<i64>,
    earlier_clock: Option<i64>,
}

impl Tracker {
    /// From the checkpoint if that is of this alert and not past `until`, or else from the stream's start.
    pub fn load(checkpoint: &Path, identity: String, decider: Decider, until: &Cursor) -> Self {
        let saved = std::fs::read(checkpoint).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        saved.filter(|saved| saved.identity == identity && until.distance_to(&saved.cursor) == 0).unwrap_or_else(|| {
            let (series, deciding) = Default::default();
            Self { identity, decider, cursor: until.start(), series, deciding, unsaved_rows: 0 }
        })
    }

    pub fn is_due_a_checkpoint(&self) -> bool {
        self.unsaved_rows >= CHECKPOINT_EVERY_ROWS.max(self.deciding.len() * 50)
    }

    /// A failure only makes the next start read more.
    pub fn save_if_due(&mut self, checkpoint: &Path) {
        if self.is_due_a_checkpoint() {
            self.unsaved_rows = 0;
            let save = || (&LocalDisk as &dyn Disk).replace(checkpoint, &serde_json::to_vec(self)?);
            let _ = tokio::task::block_in_place(save);
        }
    }

    pub fn firing(&self) -> impl Iterator<Item = &str> {
        self.series.iter().filter(|(_, series)| series.firing_since.is_some()).map(|(name, _)| &**name)
    }

    pub fn firing_since(&self, series: &str) -> Option<i64> {
        self.series.get(series)?.firing_since
    }

    /// Gives the series that lost a deciding row by this change, and what the change says of its own series.
    pub fn follow(&mut self, row: &Row) -> (Option<Arc<str>>, Verdict) {
        self.unsaved_rows += 1;
        let vacated = match row.supersedes.and_then(|ended| self.deciding.remove(&ended)) {
            Some(name) if *name == *row.series && !row.is_deletion => {
                // The revision takes the row's place, even if it is too late to be judged.
                self.series.entry(name.clone()).or_default().newest = Some(row.position);
                self.deciding.insert(row.position, name);
                return (None, if self.decider == Decider::Any { Verdict::Unchanged } else { self.add(row) });
            }
            vacated => vacated.inspect(|name| self.vacate(name)),
        };
        (vacated, if row.is_deletion { Verdict::Unchanged } else { self.add(row) })
    }

    fn vacate(&mut self, name: &str) {
        let Some(series) = self.series.get_mut(name) else { return };
        series.rows = series.rows.saturating_sub(1);
        if self.decider == Decider::Newest {
            *series = Series { clock: series.earlier_clock, earlier_clock: series.earlier_clock, ..Series::default() };
        } else if series.rows == 0 {
            self.series.remove(name);
        }
    }

    fn add(&mut self, row: &Row) -> Verdict {
        let Some(meets) = row.meets else { return Verdict::Unchanged };
        let known = self.series.get_key_value(row.series).map(|(name, _)| name.clone());
        if self.decider == Decider::Only && !meets && known.is_none() {
            return Verdict::Clear;
        }
        let name = known.unwrap_or_else(|| row.series.into());
        let series = self.series.entry(name.clone()).or_default();
        // A row with a wrong clock, or none, counts as the newest when it comes, and makes no later row late.
        let time = row.time.filter(|time| *time <= row.stored_at + CLOCK_TOLERANCE_MICROS);
        if self.decider == Decider::Any {
            series.rows += 1;
        } else if time.is_some() && time < series.clock {
            series.earlier_clock = series.earlier_clock.max(time);
            return Verdict::Unchanged;
        } else {
            if time != series.clock {
                (series.earlier_clock, series.clock) = (series.clock, time.or(series.clock));
            }
            series.newest.replace(row.position).and_then(|former| self.deciding.remove(&former));
        }
        self.deciding.insert(row.position, name);
        series.firing_since = meets.then(|| series.firing_since.or(time).unwrap_or(row.stored_at));
        if meets { Verdict::Holds } else { Verdict::Clear }
    }
}

//! Which windows have changed since they were judged. One that changes again, as by a late record, is judged again.

mod judging;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use self::judging::{ALL_REJECTIONS, Judging};
use crate::baseline::Baseline;

/// A longer stretch with no records is a break in the stream, and not so many windows that lack theirs.
const MOST_EMPTY: i64 = 200;
const MINUTE: i64 = 60_000_000;
/// Times further ahead than this say nothing of how far the stream has come.
const AHEAD: i64 = 5 * MINUTE;
/// The years 1 to 9999, in which a window's start can be written down.
const WRITABLE: std::ops::Range<i64> = -62_100_000_000_000_000..253_300_000_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Stage {
    Filling,
    /// Its time is up, and nothing has come for a while.
    Lapsed,
    /// Later records have come.
    Passed,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Windows {
    pub length: i64,
    /// By start, the stage at which each was judged, if it has not changed since. A passed one leaves once it is judged.
    pending: BTreeMap<i64, Option<Stage>>,
    /// The window of the first record, which is only a part of one.
    first: Option<i64>,
    pub watermark: Option<i64>,
    /// The latest window that was judged. Earlier ones get new scores, and no new incidents.
    latest: Option<i64>,
    /// Those in which some machine was at rest.
    rested: BTreeSet<i64>,
    baseline: Baseline,
}

impl Windows {
    pub fn new(length: i64) -> Self {
        Self { length, ..Self::default() }
    }

    pub fn start_of(&self, time: i64) -> i64 {
        time.div_euclid(self.length).saturating_mul(self.length)
    }

    pub fn touch(&mut self, times: impl IntoIterator<Item = i64>) {
        let mut last = 0..0;
        for time in times {
            if !last.contains(&time) && WRITABLE.contains(&time) {
                last = self.start_of(time)..self.start_of(time) + self.length;
                self.pending.insert(last.start, None);
            }
        }
    }

    /// For records that have just come, all by `arrival`.
    pub fn add(&mut self, times: impl Iterator<Item = i64> + Clone, arrival: i64) {
        self.touch(times.clone());
        let real = times.filter(|time| *time <= arrival + AHEAD && WRITABLE.contains(time));
        let Some(newest) = real.clone().max() else { return };
        let from = self.watermark.or_else(|| real.min()).map_or(0, |time| self.start_of(time));
        self.first.get_or_insert(from);
        self.watermark = self.watermark.max(Some(newest));
        let filled: Vec<_> =
            [from].into_iter().chain(self.pending.range(from..=newest.max(from)).map(|(start, _)| *start)).collect();
        let length = self.length;
        for pair in filled.windows(2).filter(|pair| pair[1] - pair[0] <= MOST_EMPTY * length) {
            self.touch((pair[0] + length..pair[1]).step_by(length as usize));
        }
    }

    pub fn note_rest(&mut self, time: i64) {
        self.rested.insert(self.start_of(time));
    }

    fn stage(&self, start: i64, now: i64, last_arrival: i64) -> Stage {
        let end = start + self.length;
        match self.watermark {
            // Devices that take turns do not all cross into the next window at once.
            Some(watermark) if watermark >= end + (self.length / 20).min(5 * MINUTE) => Stage::Passed,
            _ if now >= end.max(last_arrival) + self.length.min(MINUTE) => Stage::Lapsed,
            _ => Stage::Filling,
        }
    }

    /// The earliest that need judging, as many as lie close enough together for one query.
    pub fn due(&self, most: usize, now: i64, last_arrival: i64) -> Vec<(i64, Stage)> {
        let staged =
            self.pending.iter().map(|(start, judged)| (*start, *judged, self.stage(*start, now, last_arrival)));
        let mut due: Vec<_> =
            staged.filter(|(_, judged, stage)| *judged < Some(*stage)).map(|it| (it.0, it.2)).take(most).collect();
        due.truncate(1 + due.windows(2).take_while(|pair| pair[1].0 - pair[0].0 <= 64 * self.length).count());
        due
    }

    fn note_judged(&mut self, start: i64, stage: Stage) {
        match stage {
            Stage::Passed => _ = (self.pending.remove(&start), self.rested.remove(&start)),
            _ => _ = self.pending.insert(start, Some(stage)),
        }
        if self.watermark.is_some_and(|watermark| start <= watermark) {
            self.latest = self.latest.max(Some(start));
        }
    }
}

//! How far a window function looks from a row, in one direction.

use super::origin::Offset;

/// The furthest of all that is set.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Reach {
    pub rows: usize,
    /// `i64::MAX` for the whole partition.
    pub micros: i64,
    /// For sessions: through all rows that follow each other within this time.
    pub gap: i64,
}

impl Reach {
    pub const ALL: Self = Self { rows: 0, micros: i64::MAX, gap: 0 };

    pub fn and(self, other: Self) -> Self {
        Self { rows: self.rows.max(other.rows), micros: self.micros.max(other.micros), gap: self.gap.max(other.gap) }
    }

    pub fn is_unbounded(self) -> bool {
        self.micros == i64::MAX
    }

    /// The span with all that is in reach of it. Where `times`, which are sorted, run out, that side has no bound.
    pub fn extend(times: &[i64], (first, last): (i64, i64), before: Self, after: Self) -> (i64, i64) {
        let earlier = times[..times.partition_point(|time| *time < first)].iter().rev().map(|time| !*time);
        let later = times[times.partition_point(|time| *time <= last)..].iter().copied();
        // Flipping the bits mirrors time, and its ends with it.
        (!before.furthest(!first, earlier), after.furthest(last, later))
    }

    fn furthest(self, from: i64, beyond: impl Iterator<Item = i64> + Clone) -> i64 {
        let by_rows = self.rows.checked_sub(1).map_or(from, |skip| beyond.clone().nth(skip).unwrap_or(i64::MAX));
        let mut chain_end = from;
        for time in beyond.take_while(|_| self.gap > 0) {
            if time > chain_end.saturating_add(self.gap) {
                break;
            }
            chain_end = time;
        }
        by_rows.max(chain_end.saturating_add(self.gap)).max(Offset(0, self.micros).widen((from, from)).1)
    }
}

/// How far to look beyond a span, when how far is enough depends on what is found there.
#[derive(Debug, Clone, Copy)]
pub(super) struct Margin(pub i64);

impl Margin {
    pub const FIRST: Self = Self(1_000_000);
    const YEARS: i64 = 1 << 46;

    pub fn wider(self) -> Self {
        Self(if self.0 > Self::YEARS { i64::MAX } else { self.0 * 16 })
    }
}

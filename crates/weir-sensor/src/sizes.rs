//! How large something usually is, in a fixed few bytes, whatever its unit.

use serde::{Deserialize, Serialize};

const BUCKETS: usize = 64;
/// A float's exponent and the first bit of its fraction: two buckets for each doubling.
const SHIFT: u32 = 51;

/// A histogram on a logarithmic scale. Old counts fade: all are halved whenever one is full.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sizes {
    /// The first bucket's place among all floats' buckets. 0 until a size is seen.
    base: i32,
    zeros: u32,
    counts: [[u16; BUCKETS / 2]; 2],
}

impl Sizes {
    #[inline]
    pub fn add(&mut self, size: f64, weight: u16) {
        if size <= 0.0 {
            self.zeros = self.zeros.saturating_add(weight.into());
            return;
        }
        let place = (size.to_bits() >> SHIFT) as i32;
        if self.base == 0 {
            self.base = (place - BUCKETS as i32 / 2).max(1);
        }
        let bucket = (place - self.base).clamp(0, BUCKETS as i32 - 1) as usize;
        while self.counts.as_flattened()[bucket].checked_add(weight).is_none() {
            self.counts.as_flattened_mut().iter_mut().for_each(|count| *count /= 2);
            self.zeros /= 2;
        }
        self.counts.as_flattened_mut()[bucket] += weight;
    }

    /// The sizes above zero.
    pub fn count(&self) -> u32 {
        self.count_below(BUCKETS)
    }

    fn count_below(&self, bucket: usize) -> u32 {
        self.counts.as_flattened()[..bucket].iter().map(|count| u32::from(*count)).sum()
    }

    /// Starts again if the first size was so unlike the rest that they lie off the scale.
    pub(crate) fn keep_centred(&mut self) {
        let counts = self.counts.as_flattened();
        if u32::from(counts[0].max(counts[BUCKETS - 1])) > self.count() / 2 + 4 {
            *self = Self::default();
        }
    }

    /// The size that this share of those above zero stay within.
    pub fn quantile(&self, share: f64) -> f64 {
        self.at_rank(f64::from(self.count()) * share).1
    }

    fn at_rank(&self, rank: f64) -> (usize, f64) {
        let mut before = 0.0;
        for (bucket, count) in self.counts.as_flattened().iter().enumerate().filter(|(_, count)| **count > 0) {
            if before + f64::from(*count) >= rank {
                let [low, high] =
                    [bucket, bucket + 1].map(|it| f64::from_bits((self.base as u64 + it as u64) << SHIFT));
                return (bucket, low + (high - low) * (rank - before).max(0.0) / f64::from(*count));
            }
            before += f64::from(*count);
        }
        (BUCKETS - 1, f64::NAN)
    }

    /// The size that all but one in 200 stay within. The largest few never count, since they may be the fault.
    pub(crate) fn usual_most(&self) -> f64 {
        self.usual_most_of(self.count())
    }

    fn usual_most_of(&self, count: u32) -> f64 {
        self.at_rank(f64::from(count) - (f64::from(count + self.zeros) / 200.0).max(4.0)).1
    }

    /// As `usual_most`, without sizes that stand well apart from the rest, unless those are too many to be faults.
    pub(crate) fn usual_most_of_bulk(&self) -> f64 {
        let (counts, all) = (self.counts.as_flattened(), self.count());
        let start = self.at_rank(f64::from(all) * 0.9).0;
        let end = (start..BUCKETS - 1).find(|at| counts[*at] == 0 && counts[at + 1] == 0).unwrap_or(BUCKETS);
        let apart = all - self.count_below(end);
        self.usual_most_of(if apart > 60.max((all + self.zeros) / 50) { all } else { all - apart })
    }
}

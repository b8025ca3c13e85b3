//! How often each value occurs: exactly while there are few, and then by sketches.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

/// 16,384 registers give a standard error of 0.8%.
const REGISTER_BITS: u32 = 14;
/// What a kept value costs beyond its own bytes.
const ENTRY_BYTES: usize = 48;

pub(super) struct Counts {
    counts: HashMap<Box<[u8]>, u64>,
    bytes: usize,
    most_bytes: usize,
    /// HyperLogLog: for each share of the hashes, the longest run of zeros seen, plus one.
    registers: Vec<u8>,
    pub is_exact: bool,
}

impl Counts {
    pub fn new(most_values: usize) -> Self {
        let (counts, registers) = (HashMap::default(), vec![0; 1 << REGISTER_BITS]);
        Self { counts, bytes: 0, most_bytes: most_values * 2 * ENTRY_BYTES, registers, is_exact: true }
    }

    pub fn add(&mut self, value: &[u8]) {
        if let Some(count) = self.counts.get_mut(value) {
            *count += 1;
            return;
        }
        let hash = FixedState::default().hash_one(value);
        let register = &mut self.registers[(hash >> (64 - REGISTER_BITS)) as usize];
        *register = (*register).max(hash.trailing_zeros() as u8 + 1);
        self.counts.insert(value.into(), 1);
        self.bytes += ENTRY_BYTES + value.len();
        if self.bytes > self.most_bytes {
            self.forget_rare();
        }
    }

    /// Drops at least half of the values. One that returns counts from nothing, so counts become lower bounds.
    fn forget_rare(&mut self) {
        let mut counts: Vec<_> = self.counts.values().copied().collect();
        let middle = counts.len() / 2;
        let median = *counts.select_nth_unstable(middle).1;
        self.counts.retain(|_, count| *count > median);
        self.bytes = self.counts.keys().map(|value| ENTRY_BYTES + value.len()).sum();
        self.is_exact = false;
    }

    pub fn distinct(&self) -> u64 {
        if self.is_exact {
            return self.counts.len() as u64;
        }
        let size = self.registers.len() as f64;
        let sum: f64 = self.registers.iter().map(|run| 0.5_f64.powi((*run).into())).sum();
        let (estimate, unused) = (0.7213 * size * size / sum, self.registers.iter().filter(|run| **run == 0).count());
        // While registers are unused, their number is the better guide.
        let estimate = if estimate < 2.5 * size && unused > 0 { size * (size / unused as f64).ln() } else { estimate };
        estimate.round() as u64
    }

    /// Those that occur more than once.
    pub fn commonest(&self, most: usize) -> Vec<(&[u8], u64)> {
        let mut repeated: Vec<_> =
            self.counts.iter().map(|(value, count)| (&**value, *count)).filter(|it| it.1 > 1).collect();
        repeated.sort_unstable_by_key(|(value, count)| (Reverse(*count), *value));
        repeated.truncate(most);
        repeated
    }
}

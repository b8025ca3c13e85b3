//! Keys in memory. A series' records mostly come in order, so most keys are appended with no search.

use foldhash::HashMap;

use super::Key;

/// A key like (UUID, time) has a series for each record, and a list for each would only waste memory.
const MOST_SERIES: usize = 1 << 20;

#[derive(Debug, Clone)]
pub struct KeyMap<V> {
    /// In rising time. Whatever came out of order is in `scattered`, and is older than the run's last.
    runs: HashMap<u128, Vec<(i64, V)>>,
    scattered: HashMap<[u64; 2], V>,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { runs: HashMap::default(), scattered: HashMap::default() }
    }
}

/// Half the alignment of a `u128`, which saves padding in each entry.
fn halves(key: Key) -> [u64; 2] {
    let digest = key.digest();
    [digest as u64, (digest >> 64) as u64]
}

impl<V: Copy> KeyMap<V> {
    #[inline]
    pub fn get(&self, key: Key) -> Option<V> {
        if key.is_timed() {
            match self.runs.get(&key.series) {
                Some(run) if run.last().is_some_and(|(last, _)| *last < key.time) => return None,
                Some(run) if let Ok(found) = run.binary_search_by_key(&key.time, |(time, _)| *time) => {
                    return Some(run[found].1);
                }
                None if self.runs.len() < MOST_SERIES => return None,
                _ => {}
            }
        }
        self.scattered.get(&halves(key)).copied()
    }

    /// Gives back the value that the key had.
    #[inline]
    pub fn insert(&mut self, key: Key, value: V) -> Option<V> {
        if key.is_timed() && (self.runs.len() < MOST_SERIES || self.runs.contains_key(&key.series)) {
            let run = self.runs.entry(key.series).or_default();
            if run.last().is_none_or(|(last, _)| *last < key.time) {
                run.push((key.time, value));
                return None;
            }
            if let Ok(found) = run.binary_search_by_key(&key.time, |(time, _)| *time) {
                return Some(std::mem::replace(&mut run[found].1, value));
            }
        }
        self.scattered.insert(halves(key), value)
    }

    /// Takes back the latest `insert` not yet taken back, given what that returned.
    pub fn undo(&mut self, key: Key, previous: Option<V>) {
        match (previous, self.runs.get_mut(&key.series)) {
            (Some(previous), _) => _ = self.insert(key, previous),
            (None, Some(run)) if run.last().is_some_and(|(last, _)| *last == key.time) => _ = run.pop(),
            (None, _) => _ = self.scattered.remove(&halves(key)),
        }
    }

    /// The latest time of each series, if every timed key is in one of them.
    pub fn latest(&self) -> Option<impl Iterator<Item = (u128, i64)>> {
        let latest = self.runs.iter().filter_map(|(series, run)| Some((*series, run.last()?.0)));
        (self.runs.len() < MOST_SERIES).then_some(latest)
    }
}

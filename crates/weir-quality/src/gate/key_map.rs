//! Keys and their values. A series' records mostly come in order, so most keys are appended with no search, and
//! touch no memory but their series' head and the end of the arena.

use foldhash::HashMap;
use hashbrown::HashTable;
use weir_core::{Error, Result};

use super::Key;
use super::arena::Arena;

/// A key like (UUID, time) has a series for each record, and a head for each would only waste memory.
const MOST_SERIES: usize = 1 << 18;
/// A search in a series starts at a signpost, and follows at most this many links.
const SIGNPOST_EVERY: u32 = 16;
const NONE: u32 = u32::MAX;

#[derive(Debug)]
pub struct KeyMap<const WORDS: usize> {
    /// An entry of a series has its time and the index of the one before. Any other has its key's digest.
    arena: Arena<WORDS>,
    heads: HashMap<[u64; 2], Head>,
    /// For each series, the time and index of some of its entries, in order.
    signposts: Vec<Vec<(i64, u32)>>,
    /// The index and part of the digest of each key that has no time, or came out of order.
    scattered: HashTable<(u32, u32)>,
    /// No key of any series is later.
    latest: i64,
    /// The key that a search last failed to find. It is usually the next to be inserted.
    absent: Option<Key>,
}

#[derive(Debug, Clone, Copy)]
struct Head {
    /// Every scattered key of the series is earlier.
    latest: i64,
    last: u32,
    count: u32,
    signposts: u32,
    /// Two bits for each time in the series. When records come in no order, the series is short and is seldom searched.
    times: u64,
}

fn time_bits(time: i64) -> u64 {
    let mixed = (time as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    1 << (mixed >> 58) | 1 << (mixed >> 52 & 63)
}

pub(super) fn halves(wide: u128) -> [u64; 2] {
    [wide as u64, (wide >> 64) as u64]
}

/// The table takes bits from both ends of a hash.
fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl<const WORDS: usize> Default for KeyMap<WORDS> {
    fn default() -> Self {
        Self::spilling_past(usize::MAX)
    }
}

impl<const WORDS: usize> KeyMap<WORDS> {
    /// The owner must ask `health` before it trusts what it was told.
    pub fn spilling_past(most_bytes: usize) -> Self {
        Self {
            arena: Arena::new(most_bytes),
            heads: HashMap::default(),
            signposts: Vec::new(),
            scattered: HashTable::new(),
            latest: i64::MIN,
            absent: None,
        }
    }

    pub fn health(&self) -> Result<()> {
        self.arena
            .failure
            .get()
            .map_or(Ok(()), |cause| Err(Error::internal(format!("keeping keys in a temporary file: {cause}"))))
    }

    /// Brings into the cache what searches for these keys will read. Here the misses overlap; in `get` each is waited for.
    pub fn warm(&self, keys: impl Iterator<Item = Key>) {
        let is_scattered = |key: &Key| {
            !key.is_timed() || self.heads.get(&halves(key.series)).is_some_and(|head| head.latest >= key.time)
        };
        let hashes: Vec<_> = keys.filter(is_scattered).map(|key| spread(key.digest() as u32)).collect();
        std::hint::black_box(hashes.iter().filter(|hash| self.scattered.find(**hash, |_| true).is_some()).count());
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> Option<[u64; WORDS]> {
        if key.time > self.latest {
            return None;
        }
        let head = if key.is_timed() { self.heads.get(&halves(key.series)) } else { None };
        match head {
            Some(head) if head.latest < key.time => None,
            None if key.is_timed() && self.heads.len() < MOST_SERIES => None,
            _ => {
                let found = self.find(key, head.copied());
                self.absent = found.is_none().then_some(key);
                found.map(|index| self.arena.get(index).1)
            }
        }
    }

    fn find(&self, key: Key, head: Option<Head>) -> Option<u32> {
        if let Some(head) = head.filter(|head| !head.times & time_bits(key.time) == 0) {
            let signposts = &self.signposts[head.signposts as usize];
            let mut index =
                signposts.get(signposts.partition_point(|(time, _)| *time < key.time)).map_or(head.last, |it| it.1);
            for _ in 0..SIGNPOST_EVERY {
                let Some([time, before]) = (index != NONE).then(|| self.arena.get(index).0) else { break };
                match (time as i64).cmp(&key.time) {
                    std::cmp::Ordering::Equal => return Some(index),
                    std::cmp::Ordering::Less => break,
                    std::cmp::Ordering::Greater => index = before as u32,
                }
            }
        }
        let digest = halves(key.digest());
        let is_key = |&(index, tag): &(u32, u32)| tag == digest[0] as u32 && self.arena.get(index).0 == digest;
        self.scattered.find(spread(digest[0] as u32), is_key).map(|(index, _)| *index)
    }

    /// Gives back the value that the key had.
    #[inline]
    pub fn insert(&mut self, key: Key, value: [u64; WORDS]) -> Option<[u64; WORDS]> {
        self.latest = self.latest.max(key.time);
        let head = if key.is_timed() { self.heads.get_mut(&halves(key.series)) } else { None };
        match head {
            Some(head) if head.latest < key.time => {
                head.last = self.arena.push(([key.time as u64, head.last.into()], value));
                (head.latest, head.count, head.times) = (key.time, head.count + 1, head.times | time_bits(key.time));
                self.absent = None;
                if head.count % SIGNPOST_EVERY == 0 {
                    self.signposts[head.signposts as usize].push((key.time, head.last));
                }
                None
            }
            head => {
                let head = head.copied();
                self.insert_unordered(key, value, head)
            }
        }
    }

    fn insert_unordered(&mut self, key: Key, value: [u64; WORDS], head: Option<Head>) -> Option<[u64; WORDS]> {
        let is_absent = self.absent.take() == Some(key);
        if head.is_none() && key.is_timed() && self.heads.len() < MOST_SERIES {
            let last = self.arena.push(([key.time as u64, NONE.into()], value));
            self.heads.insert(
                halves(key.series),
                Head {
                    latest: key.time,
                    last,
                    count: 1,
                    signposts: self.signposts.len() as u32,
                    times: time_bits(key.time),
                },
            );
            self.signposts.push(Vec::new());
        } else if !is_absent && let Some(index) = self.find(key, head) {
            let (owner, previous) = self.arena.get(index);
            self.arena.set(index, (owner, value));
            return Some(previous);
        } else {
            let digest = halves(key.digest());
            let entry = (self.arena.push((digest, value)), digest[0] as u32);
            self.scattered.insert_unique(spread(entry.1), entry, |(_, tag)| spread(*tag));
        }
        None
    }

    /// Takes back the latest `insert` not yet taken back, given what that returned.
    pub fn undo(&mut self, key: Key, previous: Option<[u64; WORDS]>) {
        if let Some(previous) = previous {
            self.insert(key, previous);
            return;
        }
        let series = halves(key.series);
        match self.heads.get_mut(&series).filter(|head| key.is_timed() && head.latest == key.time) {
            Some(Head { count: 1, .. }) => {
                self.heads.remove(&series);
                self.signposts.pop();
            }
            Some(head) => {
                self.signposts[head.signposts as usize].pop_if(|(_, index)| *index == head.last);
                head.last = self.arena.get(head.last).0[1] as u32;
                (head.latest, head.count) = (self.arena.get(head.last).0[0] as i64, head.count - 1);
            }
            None => {
                let (index, tag) = (self.find(key, None), key.digest() as u32);
                let _ =
                    self.scattered.find_entry(spread(tag), |(other, _)| Some(*other) == index).map(|it| it.remove());
            }
        }
        self.arena.pop();
    }

    /// The latest time of each series, if every timed key is in one of them.
    pub fn latest(&self) -> Option<impl Iterator<Item = (u128, i64)>> {
        let latest =
            self.heads.iter().map(|([low, high], head)| (u128::from(*high) << 64 | u128::from(*low), head.latest));
        (self.heads.len() < MOST_SERIES).then_some(latest)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Mostly in order, with repeats, stragglers and keys with no time.
    fn any_key(random: &mut StdRng, step: i64) -> Key {
        match random.random_range(0..10) {
            0 => Key::untimed(xxhash_rust::xxh3::xxh3_128(&random.random_range(0..5000_u32).to_le_bytes())),
            1..3 => Key { series: random.random_range(0..9), time: random.random_range(-5..=step / 4) },
            _ => Key { series: random.random_range(0..9), time: step / 4 },
        }
    }

    #[test]
    fn agrees_with_a_plain_map_through_undoing_and_spilling() {
        for most_bytes in [usize::MAX, 0] {
            let (mut keys, mut plain) = (KeyMap::<1>::spilling_past(most_bytes), std::collections::HashMap::new());
            let mut random = StdRng::seed_from_u64(3);
            for round in 0..1000 {
                let mut inserted = Vec::new();
                for step in round * 40..(round + 1) * 40 {
                    let (key, value) = (any_key(&mut random, step), [random.random()]);
                    assert_eq!(keys.get(key), plain.get(&key).copied());
                    assert_eq!(inserted.push_mut((key, keys.insert(key, value))).1, plain.insert(key, value));
                }
                for (key, previous) in inserted.into_iter().rev().filter(|_| most_bytes > 0 && round % 3 == 0) {
                    keys.undo(key, previous);
                    plain.remove(&key);
                    plain.extend(previous.map(|previous| (key, previous)));
                }
            }
            assert!(plain.len() > 20_000 && plain.iter().all(|(key, value)| keys.get(*key) == Some(*value)));
            keys.health().unwrap();
        }
    }
}

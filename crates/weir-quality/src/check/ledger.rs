//! The keys that a check has seen.

use roaring::RoaringTreemap;
use weir_contract::Mode;
use weir_core::{Position, Result};

use crate::{Holder, Key, KeyMap, Ledger};

/// Older keys go to a temporary file.
const MOST_KEY_BYTES: usize = 224 << 20;

pub(super) struct CheckLedger {
    holders: Holders,
    rows: u64,
    dead: RoaringTreemap,
    /// Keys just claimed that a row which was not accepted had before. The owner empties it.
    pub claimed_after_refusal: Vec<Key>,
}

/// A value of all zeros stands for a key that only rows which were not accepted have had.
enum Holders {
    /// Nothing is ever superseded in a check of an append stream, so the content is all there is to keep.
    Contents(KeyMap<2>),
    Whole(KeyMap<{ Holder::WORDS }>),
}

impl CheckLedger {
    pub fn new(mode: Mode) -> Self {
        let holders = match mode {
            Mode::Append => Holders::Contents(KeyMap::spilling_past(MOST_KEY_BYTES)),
            Mode::Upsert => Holders::Whole(KeyMap::spilling_past(MOST_KEY_BYTES)),
        };
        Self { holders, rows: 0, dead: RoaringTreemap::new(), claimed_after_refusal: Vec::new() }
    }

    pub fn health(&self) -> Result<()> {
        match &self.holders {
            Holders::Contents(contents) => contents.health(),
            Holders::Whole(holders) => holders.health(),
        }
    }

    pub fn warm(&self, keys: impl Iterator<Item = Key>) {
        match &self.holders {
            Holders::Contents(contents) => contents.warm(keys),
            Holders::Whole(holders) => holders.warm(keys),
        }
    }

    /// Notes the key of a row that was not accepted, and says whether any row had it before.
    pub fn see(&mut self, key: Key) -> bool {
        self.get(key).is_some() || self.insert(key, Holder::default()).is_some()
    }

    #[inline(always)]
    fn get(&mut self, key: Key) -> Option<Holder> {
        match &mut self.holders {
            Holders::Contents(contents) => contents.get(key).map(|[low, high]| Holder::from([low, high, 0, 0, 0])),
            Holders::Whole(holders) => holders.get(key).map(Holder::from),
        }
    }

    /// Says whether the key was known, and if so, whether an accepted row held it.
    #[inline(always)]
    fn insert(&mut self, key: Key, holder: Holder) -> Option<bool> {
        let words = holder.words();
        match &mut self.holders {
            Holders::Contents(contents) => {
                contents.insert(key, [words[0], words[1]]).map(|previous| previous != [0; 2])
            }
            Holders::Whole(holders) => holders.insert(key, words).map(|previous| previous != [0; Holder::WORDS]),
        }
    }
}

impl Ledger for CheckLedger {
    #[inline(always)]
    fn holder(&mut self, key: Key) -> Result<Option<Holder>> {
        Ok(self.get(key).filter(|holder| *holder != Holder::default()))
    }

    #[inline(always)]
    fn claim(&mut self, key: Key, holder: Holder) {
        if self.insert(key, holder) == Some(false) {
            self.claimed_after_refusal.push(key);
        }
    }

    fn place(&mut self, _: usize) -> Position {
        self.rows += 1;
        Position(self.rows)
    }

    fn is_live(&self, position: Position) -> bool {
        !self.dead.contains(position.0)
    }

    fn retire(&mut self, position: Position) {
        self.dead.insert(position.0);
    }
}

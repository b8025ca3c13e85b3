//! The accepted keys of a check, in memory.

use roaring::RoaringTreemap;
use weir_contract::Mode;
use weir_core::{Position, Result};

use crate::{Holder, Key, KeyMap, Ledger};

pub(super) struct MemoryLedger {
    holders: Holders,
    rows: u64,
    dead: RoaringTreemap,
}

enum Holders {
    /// Nothing is ever superseded in a check of an append stream, so the content is all there is to keep.
    Contents(KeyMap<[u64; 2]>),
    Whole(KeyMap<Holder>),
}

impl MemoryLedger {
    pub fn new(mode: Mode) -> Self {
        let holders = match mode {
            Mode::Append => Holders::Contents(KeyMap::default()),
            Mode::Upsert => Holders::Whole(KeyMap::default()),
        };
        Self { holders, rows: 0, dead: RoaringTreemap::new() }
    }
}

impl Ledger for MemoryLedger {
    #[inline]
    fn holder(&mut self, key: Key) -> Result<Option<Holder>> {
        let whole =
            |[low, high]: [u64; 2]| Holder { content: u128::from(high) << 64 | u128::from(low), ..Holder::default() };
        Ok(match &self.holders {
            Holders::Contents(contents) => contents.get(key).map(whole),
            Holders::Whole(holders) => holders.get(key),
        })
    }

    #[inline]
    fn claim(&mut self, key: Key, holder: Holder) {
        match &mut self.holders {
            Holders::Contents(contents) => {
                _ = contents.insert(key, [holder.content as u64, (holder.content >> 64) as u64])
            }
            Holders::Whole(holders) => _ = holders.insert(key, holder),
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

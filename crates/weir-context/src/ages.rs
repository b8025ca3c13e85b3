//! When things last changed, for those who keep copies. Names share a fixed number of slots, so that no client can make
//! this grow.

use xxhash_rust::xxh3::xxh3_64;

use crate::{Change, Entity, Fate, Op};

const SLOTS: usize = 512;

/// Short names: of attributes, for their values, and of types, for which entities have them.
#[derive(Debug, Clone)]
pub struct Concerns(Vec<usize>);

impl Concerns {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(slot).collect())
    }
}

fn slot(short_name: &str) -> usize {
    xxh3_64(short_name.as_bytes()) as usize % SLOTS
}

/// For each slot, the journal's end after its last change.
pub(crate) struct Ages(Box<[u64; SLOTS]>);

impl Default for Ages {
    fn default() -> Self {
        Self(Box::new([0; SLOTS]))
    }
}

impl Ages {
    /// A new entity counts as a change to its types alone. So a deletion counts for all: its id may come back with more.
    pub fn note(&mut self, change: &Change, before: Option<&Entity>, end: u64) {
        if change.op == Op::Delete {
            return self.0.fill(end);
        }
        if before.is_none_or(|before| before.types != change.types) {
            let former = before.iter().flat_map(|before| before.types.iter());
            change.types.iter().chain(former).for_each(|name| self.0[slot(name.local())] = end);
        }
        let Some(before) = before else { return };
        for new in change.attributes.iter().filter(|it| it.fate != Fate::Late) {
            if new.is_deleted() || before.in_place_of(new).is_none_or(|old| !old.value.is_identical(&new.value)) {
                self.0[slot(new.name.local())] = end;
            }
        }
    }

    pub fn newest(&self, concerns: &Concerns) -> u64 {
        concerns.0.iter().map(|slot| self.0[*slot]).max().unwrap_or(0)
    }
}

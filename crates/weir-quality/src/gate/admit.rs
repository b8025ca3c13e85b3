//! The second stage: whether a record's keys let it in. Only an accepted record claims a key.

use weir_contract::Mode;
use weir_core::{Position, Result};

use super::{Gate, Judged, Key};

/// The record that last claimed a key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Holder {
    pub content: u128,
    pub position: Position,
    /// The value of the contract's version column, or `NO_VERSION`.
    pub version: i64,
    /// When the record first reached Weir. A replayed record keeps its own, so it never passes a newer one.
    pub arrival: i64,
}

impl Holder {
    pub const NO_VERSION: i64 = i64::MIN;
    pub const WORDS: usize = 5;

    /// As maps and indexes keep it.
    #[inline]
    pub fn words(self) -> [u64; Self::WORDS] {
        let [low, high] = super::key_map::halves(self.content);
        [low, high, self.position.0, self.version as u64, self.arrival as u64]
    }
}

impl From<[u64; Holder::WORDS]> for Holder {
    #[inline]
    fn from([low, high, position, version, arrival]: [u64; Holder::WORDS]) -> Self {
        let content = u128::from(high) << 64 | u128::from(low);
        Self { content, position: Position(position), version: version as i64, arrival: arrival as i64 }
    }
}

/// What the gate needs to know of the records accepted so far.
pub trait Ledger {
    fn holder(&mut self, key: Key) -> Result<Option<Holder>>;

    fn claim(&mut self, key: Key, holder: Holder);

    /// Where the row will be stored. Called once for each accepted row, in order.
    fn place(&mut self, row: usize) -> Position;

    /// Whether a stored row is still part of the current view.
    fn is_live(&self, position: Position) -> bool;

    fn retire(&mut self, position: Position);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Insert,
    Update,
    Delete,
    /// Older than the version already held: kept in history, and never current.
    Stale,
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Stale => "stale",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Change {
    pub op: Op,
    pub position: Position,
    pub supersedes: Option<Position>,
}

/// `unique` is the index of the constraint that decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Accepted(Change),
    Duplicate {
        unique: usize,
    },
    Conflict {
        unique: usize,
    },
    /// By a rule of the first stage.
    Rejected,
}

impl Gate {
    /// With `replace`, a record takes over its primary key in an append stream too, and from any version.
    #[inline(always)]
    pub fn admit(
        &self,
        judged: &Judged,
        row: usize,
        arrival: i64,
        replace: bool,
        ledger: &mut impl Ledger,
    ) -> Result<Outcome> {
        if judged.rejected[row] {
            return Ok(Outcome::Rejected);
        }
        let (keys, uniques) = (&judged.keys, self.keyer.uniques.len());
        let is_delete = judged.decoded.deletes.as_ref().is_some_and(|deletes| deletes.value(row));
        let content = keys.content.get(row).copied().unwrap_or(0);
        let version = keys.version(row);
        let (mut op, mut supersedes) = (if is_delete { Op::Delete } else { Op::Insert }, None);

        let takes_over = (replace || self.keyer.mode == Mode::Upsert) && !self.object.key.is_empty();
        if takes_over
            && let Some(key) = keys.get(0, row)
            && let Some(held) = ledger.holder(key)?
        {
            let is_live = ledger.is_live(held.position);
            let is_older = match version.map(|version| version.cmp(&held.version)) {
                _ if replace => false,
                Some(order) if order.is_ne() => order.is_lt(),
                _ => arrival < held.arrival,
            };
            let seen_before = match version.filter(|_| !replace) {
                Some(version) => ledger.holder(key.at_version(version))?.is_some_and(|it| it.content == content),
                None => false,
            };
            let changes_nothing =
                if is_delete { !is_live && version.is_none() } else { is_live && held.content == content };
            if changes_nothing || (seen_before && (is_older || (is_delete && !is_live))) {
                return Ok(Outcome::Duplicate { unique: 0 });
            }
            (op, supersedes) = match (is_older, is_live) {
                (true, _) => (Op::Stale, None),
                (false, true) => (if is_delete { Op::Delete } else { Op::Update }, Some(held.position)),
                (false, false) => (op, None),
            };
        }

        let is_current = matches!(op, Op::Insert | Op::Update);
        for unique in (usize::from(takes_over)..uniques).filter(|_| is_current) {
            let Some(key) = keys.get(unique, row) else { continue };
            if let Some(held) = ledger.holder(key)?
                && ledger.is_live(held.position)
                && Some(held.position) != supersedes
            {
                return Ok(if held.content == content {
                    Outcome::Duplicate { unique }
                } else {
                    Outcome::Conflict { unique }
                });
            }
        }

        let position = ledger.place(row);
        let holder = Holder { content, position, version: version.unwrap_or(Holder::NO_VERSION), arrival };
        self.keyer.claims(keys, row, op, |key| ledger.claim(key, holder));
        supersedes.into_iter().chain((!is_current).then_some(position)).for_each(|dead| ledger.retire(dead));
        Ok(Outcome::Accepted(Change { op, position, supersedes }))
    }
}

impl super::Keyer {
    /// The keys that a stored row holds. An index is rebuilt from stored rows by this alone.
    #[inline(always)]
    pub fn claims(&self, keys: &super::Keys, row: usize, op: Op, mut claim: impl FnMut(Key)) {
        let held = match op {
            Op::Insert | Op::Update => self.uniques.len(),
            Op::Delete => self.uniques.len().min(1),
            Op::Stale => 0,
        };
        for key in (0..held).filter_map(|unique| keys.get(unique, row)) {
            claim(key);
        }
        if let Some(version) = keys.version(row)
            && let Some(key) = keys.get(0, row)
        {
            claim(key.at_version(version));
        }
    }
}

//! A stream at one moment. It holds only what is durable, and each record exactly once.

use std::borrow::Cow;
use std::sync::Arc;

use roaring::RoaringTreemap;
use weir_store::log::{Counts, Lane, Part};
use weir_store::table::{Manifest, Stretch, Table};

use crate::shape::Shape;
use crate::tail::Entry;
use crate::{Cursor, Definition};

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub definition: Arc<Definition>,
    pub(crate) table: Table,
    pub(crate) shape: Arc<Shape>,
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) tail: Vec<Arc<Entry>>,
    /// The last commits that the files hold, if they are still in memory.
    pub(crate) flushed: Vec<Arc<Entry>>,
}

impl Snapshot {
    pub fn counts(&self) -> Counts {
        let mut counts = self.manifest.counts;
        self.tail.iter().for_each(|entry| counts += entry.commit.header.counts);
        counts
    }

    /// Rows in the current view.
    pub fn rows(&self) -> u64 {
        self.alive(Lane::Records)
    }

    /// Records that wait in quarantine.
    pub fn pending(&self) -> u64 {
        self.alive(Lane::Quarantine)
    }

    /// Changes that outside readers of the Delta table cannot see yet.
    pub fn unflushed(&self) -> u64 {
        self.parts(Lane::Records).map(|part| part.rows.num_rows() as u64).sum()
    }

    /// Changes that retention has removed from history.
    pub fn expired(&self) -> u64 {
        let stored: u64 = self.stretches(Lane::Records).iter().map(|stretch| stretch.history.rows).sum();
        self.manifest.ends(Lane::Records).iter().sum::<u64>() - stored
    }

    pub fn generation(&self) -> u32 {
        self.shape.layout.generation
    }

    pub fn location(&self) -> &str {
        self.table.location()
    }

    /// Just past the last change.
    pub fn end(&self) -> Cursor {
        Cursor(self.ends(Lane::Records))
    }

    /// Every column that stored rows have in `_extra`.
    pub fn undeclared(&self) -> std::collections::BTreeSet<String> {
        let recent = self.tail.iter().flat_map(|entry| &entry.commit.header.undeclared);
        self.manifest.undeclared.iter().chain(recent).cloned().collect()
    }

    /// What the consumer of this name last committed to the stream.
    pub fn mark(&self, consumer: &str) -> Option<&str> {
        let recent = self.tail.iter().rev().map(|entry| &entry.commit.header.marks);
        recent.chain([&self.manifest.marks]).find_map(|marks| marks.get(consumer)).map(String::as_str)
    }

    /// Whether it has rows, and no consumer has ever written to it.
    pub fn holds_pushed_rows(&self) -> bool {
        let marks = self.tail.iter().map(|entry| &entry.commit.header.marks).chain([&self.manifest.marks]);
        marks.flat_map(|marks| marks.keys()).all(|name| name.starts_with(crate::SOURCE_MARK)) && self.rows() > 0
    }

    fn alive(&self, lane: Lane) -> u64 {
        self.ends(lane).iter().sum::<u64>() - self.dead(lane).len()
    }

    pub(crate) fn stretches(&self, lane: Lane) -> &[Stretch] {
        &self.manifest.lanes[lane as usize].stretches
    }

    pub(crate) fn parts(&self, lane: Lane) -> impl Iterator<Item = &Part> {
        self.tail.iter().flat_map(move |entry| entry.parts(lane))
    }

    /// Each partition's next offset.
    pub(crate) fn ends(&self, lane: Lane) -> Vec<u64> {
        let last = self.parts(lane).last();
        last.map_or_else(|| self.manifest.ends(lane), |part| part.offsets.iter().map(|range| range.end).collect())
    }

    pub(crate) fn dead(&self, lane: Lane) -> Cow<'_, RoaringTreemap> {
        let mut dead = Cow::Borrowed(&self.manifest.lanes[lane as usize].dead);
        for position in self.tail.iter().flat_map(|entry| &entry.ended[lane as usize]) {
            dead.to_mut().insert(position.0);
        }
        dead
    }
}

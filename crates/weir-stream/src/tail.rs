//! The commits that are in the log and not yet in files.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::concat_batches;
use weir_core::{Context, Lsn, Position, Result};
use weir_store::log::{Commit, CommitHeader, Lane, Part};

use crate::columns::{Rows, batch_of, ended_by};
use crate::shape::Shape;

/// A record at a time makes batches of one row, which cost far more to keep and scan than their rows.
const SMALL_ROWS: usize = 256;
const MERGE_AFTER: usize = 256;
/// What a commit with no rows is reckoned to take.
const ENTRY_BYTES: usize = 512;
/// Longer than any consumer that keeps up waits between its steps.
const KEEP_FLUSHED: Duration = Duration::from_secs(3);
const MOST_FLUSHED_BYTES: usize = 32 << 20;

/// One commit, or several small ones in a row.
#[derive(Debug)]
pub(crate) struct Entry {
    pub first_lsn: Lsn,
    pub lsn: Lsn,
    pub commit: Commit,
    /// By lane, the rows that the commit takes out of the current view.
    pub ended: [Vec<Position>; 3],
    pub bytes: usize,
    pub since: Instant,
    until: Instant,
}

impl Entry {
    pub fn new(lsn: Lsn, commit: Commit) -> Self {
        let ended = Lane::ALL.map(|lane| parts(&commit, lane).flat_map(|part| ended_by(&part.rows)).collect());
        let bytes = ENTRY_BYTES + commit.parts.iter().map(|part| part.rows.get_array_memory_size()).sum::<usize>();
        let now = Instant::now();
        Self { first_lsn: lsn, lsn, commit, ended, bytes, since: now, until: now }
    }

    pub fn parts(&self, lane: Lane) -> impl Iterator<Item = &Part> {
        parts(&self.commit, lane)
    }

    fn is_small(&self) -> bool {
        self.first_lsn == self.lsn
            && self.commit.parts.iter().map(|part| part.rows.num_rows()).sum::<usize>() < SMALL_ROWS
    }
}

fn parts(commit: &Commit, lane: Lane) -> impl Iterator<Item = &Part> {
    commit.parts.iter().filter(move |part| part.lane == lane)
}

#[derive(Debug, Default)]
pub(crate) struct Tail {
    pub entries: VecDeque<Arc<Entry>>,
    pub bytes: usize,
    /// Entries up to here are being written to files, and must stay as they are.
    pub frozen: Lsn,
    /// The entries just before `entries`. Without them, a consumer would read a whole file for its last few rows.
    pub flushed: VecDeque<Arc<Entry>>,
    pub is_followed: bool,
    added_since_merge: usize,
}

impl Tail {
    pub fn push(&mut self, entry: Entry, durable: Lsn, shape: &Shape) {
        self.bytes += entry.bytes;
        self.entries.push_back(Arc::new(entry));
        self.added_since_merge += 1;
        if self.added_since_merge >= MERGE_AFTER {
            self.added_since_merge = 0;
            if let Err(error) = self.merge_small(durable, shape) {
                tracing::warn!(%error, "cannot merge small commits in memory");
            }
        }
    }

    pub fn drop_through(&mut self, lsn: Lsn) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.lsn <= lsn) {
            self.bytes -= entry.bytes;
            self.flushed.push_back(entry);
        }
        self.forget_flushed();
    }

    pub fn forget_flushed(&mut self) {
        let mut bytes = 0;
        let is_kept = |entry: &&Arc<Entry>| {
            bytes += entry.bytes;
            self.is_followed && bytes <= MOST_FLUSHED_BYTES && entry.until.elapsed() < KEEP_FLUSHED
        };
        let kept = self.flushed.iter().rev().take_while(is_kept).count();
        self.flushed.drain(..self.flushed.len() - kept);
    }

    /// Only durable commits are merged, since a reader takes an entry whole.
    fn merge_small(&mut self, durable: Lsn, shape: &Shape) -> Result<()> {
        let end = self.entries.partition_point(|entry| entry.lsn <= durable);
        let count =
            self.entries.range(..end).rev().take_while(|entry| entry.is_small() && entry.lsn > self.frozen).count();
        if count < 2 {
            return Ok(());
        }
        let small: Vec<_> = self.entries.range(end - count..end).cloned().collect();
        let mut commit = Commit {
            header: CommitHeader { stream: small[0].commit.header.stream, ..Default::default() },
            parts: vec![],
        };
        let headers = small.iter().map(|entry| &entry.commit.header);
        for CommitHeader { counts, arrival, folds, undeclared, marks, .. } in headers {
            commit.header.marks.extend(marks.clone());
            commit.header.counts += *counts;
            commit.header.arrival = *arrival;
            commit.header.folds.extend(folds);
            commit.header.undeclared.extend(undeclared.iter().cloned());
        }
        for lane in Lane::ALL {
            commit.parts.extend(joined(&small.iter().flat_map(|entry| entry.parts(lane)).collect::<Vec<_>>(), shape)?);
        }
        let merged =
            Entry { first_lsn: small[0].first_lsn, since: small[0].since, ..Entry::new(small[count - 1].lsn, commit) };
        self.bytes = self.bytes + merged.bytes - small.iter().map(|entry| entry.bytes).sum::<usize>();
        self.entries.drain(end - count + 1..end);
        self.entries[end - count] = Arc::new(merged);
        Ok(())
    }
}

/// The offsets that consecutive runs of rows take together.
pub(crate) fn spanning(first: &[std::ops::Range<u64>], last: &[std::ops::Range<u64>]) -> Vec<std::ops::Range<u64>> {
    first.iter().zip(last).map(|(first, last)| first.start..last.end).collect()
}

fn joined(parts: &[&Part], shape: &Shape) -> Result<Option<Part>> {
    let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return Ok(None) };
    let rows = if parts.iter().all(|part| part.rows.schema_ref() == first.rows.schema_ref()) {
        concat_batches(first.rows.schema_ref(), parts.iter().map(|part| &part.rows))
    } else {
        let filled = parts.iter().map(|part| shape.filled(first.lane, &part.rows)).collect::<Result<Vec<_>>>()?;
        concat_batches(shape.logical(first.lane), &filled)
    };
    let rows = rows.context("merging commits")?;
    // Each small batch brought its own, mostly empty, block of string bytes.
    let compacted =
        |column: &ArrayRef| column.as_string_view_opt().map_or(column.clone(), |strings| Arc::new(strings.gc()));
    let rows = batch_of(rows.schema(), rows.columns().iter().map(compacted).collect(), rows.num_rows())?;
    let mut sparse = Rows::default();
    rows.schema_ref()
        .fields()
        .iter()
        .zip(rows.columns())
        .for_each(|(field, it)| sparse.set_shared(field.name(), it.clone()));
    Ok(Some(Part {
        lane: first.lane,
        offsets: spanning(&first.offsets, &last.offsets),
        rows: sparse.finish(rows.num_rows())?,
    }))
}

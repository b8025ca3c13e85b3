//! The atomic unit: all that one request changed in one stream.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, ErrorKind, Lsn, Result, StreamId};

/// A stream keeps three sequences of rows, each with its own offsets, files and keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    Records,
    Quarantine,
    /// The replies given to requests that had an idempotency key.
    Receipts,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Records, Self::Quarantine, Self::Receipts];
}

/// What became of the records that were sent. The first three add up to all received.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    /// Let in later, by a replay.
    pub released: u64,
    pub retracted: u64,
}

impl Counts {
    pub fn received(&self) -> u64 {
        self.accepted + self.quarantined + self.duplicates
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.quarantined += other.quarantined;
        self.duplicates += other.duplicates;
        self.released += other.released;
        self.retracted += other.retracted;
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommitHeader {
    pub stream: StreamId,
    pub counts: Counts,
    /// The highest arrival number given out so far.
    pub arrival: i64,
    /// What settles local times that occur twice, for each series that this commit moved on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folds: BTreeMap<u64, i64>,
    /// Columns that the records have and the contract lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undeclared: Vec<String>,
    /// How far the consumers that wrote these rows have come, by their names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub marks: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    pub lane: Lane,
    /// For each of the lane's partitions, the offsets that these rows take.
    pub offsets: Vec<Range<u64>>,
    pub rows: RecordBatch,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Commit {
    pub header: CommitHeader,
    pub parts: Vec<Part>,
}

type Contents<H> = (H, Vec<(Lane, Vec<Range<u64>>)>);

impl Commit {
    /// Moves each lane's next offsets past this commit. False if it does not start at them.
    pub fn continues(&self, ends: &mut [Vec<u64>; 3]) -> bool {
        self.parts.iter().all(|part| {
            let next = part.offsets.iter().map(|offsets| offsets.end).collect();
            part.offsets.iter().map(|offsets| offsets.start).eq(std::mem::replace(&mut ends[part.lane as usize], next))
        })
    }

    /// A line of JSON, then one Arrow IPC stream for each part.
    pub(super) fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        out.reserve(self.parts.iter().map(|part| part.rows.get_array_memory_size()).sum());
        let contents: Contents<_> = (&self.header, self.parts.iter().map(|it| (it.lane, it.offsets.clone())).collect());
        serde_json::to_writer(&mut *out, &contents).context("encoding a commit")?;
        out.push(b'\n');
        for part in &self.parts {
            let mut writer = StreamWriter::try_new(&mut *out, part.rows.schema_ref()).context("encoding a commit")?;
            writer.write(&part.rows).and_then(|()| writer.finish()).context("encoding a commit")?;
        }
        Ok(())
    }
}

/// A commit read back from the log. Its rows are decoded only if they are wanted.
pub struct StoredCommit<'a> {
    pub lsn: Lsn,
    pub header: CommitHeader,
    parts: Vec<(Lane, Vec<Range<u64>>)>,
    rows: &'a [u8],
}

impl<'a> StoredCommit<'a> {
    pub(super) fn new(lsn: Lsn, payload: &'a [u8]) -> Result<Self> {
        let (line, rows) = payload.split_at(memchr::memchr(b'\n', payload).map_or(0, |end| end + 1));
        let contents: Contents<_> = serde_json::from_slice(line).or_kind(ErrorKind::Damaged, "reading a commit")?;
        Ok(Self { lsn, header: contents.0, parts: contents.1, rows })
    }

    pub fn decode(mut self) -> Result<Commit> {
        let mut parts = Vec::new();
        for (lane, offsets) in self.parts {
            let batches = StreamReader::try_new(&mut self.rows, None).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let rows = batches.or_kind(ErrorKind::Damaged, "reading a commit")?.pop();
            parts.push(Part {
                lane,
                offsets,
                rows: rows.ok_or_else(|| Error::new(ErrorKind::Damaged, "a commit lacks rows"))?,
            });
        }
        Ok(Commit { header: self.header, parts })
    }
}

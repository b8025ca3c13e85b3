//! What decoding a chunk gives: one row for each record, readable or not.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringViewArray};
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use weir_core::Result;

use crate::csv::Dialect;
use crate::{Framing, Renderer};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The record cannot be cut into cells.
    Malformed,
    TooDeep,
    /// One value is not of its property's type.
    Type,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    /// Within the chunk, from 0.
    pub row: u32,
    /// The property's path; `None` if the whole record is at fault.
    pub path: Option<Arc<str>>,
    pub kind: FaultKind,
    /// As it was written, clipped.
    pub value: Option<String>,
    pub message: String,
}

/// A local time that occurs twice. The batch holds the first occurrence, and the order of rows decides.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fold {
    pub row: u32,
    pub column: usize,
    pub later: i64,
}

#[derive(Debug, Clone)]
pub struct Decoded {
    /// A column for each property, with nulls where `faults` says so.
    pub batch: RecordBatch,
    pub faults: Vec<Fault>,
    /// Each row's undeclared values as a JSON object, if any row has some.
    pub extra: Option<StringViewArray>,
    /// The names of undeclared columns and members.
    pub undeclared: Vec<String>,
    /// The data's own column names.
    pub columns: Vec<String>,
    /// For each property, whether the data has it at all.
    pub present: Vec<bool>,
    /// In an upsert stream, the records that say `_op: delete`.
    pub deletes: Option<BooleanBuffer>,
    /// The digits that key times have beyond microseconds, so that they still tell keys apart.
    pub nanos: Option<Int64Array>,
    pub folds: Vec<Fold>,
    /// How many records the data had. A wide table gives several rows for each.
    pub source_rows: usize,
    /// For a wide table, each row's record, and its place in `columns` if it came from one.
    pub(crate) unpivoted: Option<Vec<(u32, Option<u32>)>>,
    pub(crate) originals: Originals,
}

#[derive(Debug, Clone)]
pub(crate) enum Originals {
    Text { bytes: Bytes, records: Vec<Range<u32>>, dialect: Option<Arc<Dialect>> },
    Batch(RecordBatch),
}

impl Decoded {
    pub fn rows(&self) -> usize {
        self.batch.num_rows()
    }

    /// Which of the chunk's records a row came from, from 0.
    pub fn source_row(&self, row: usize) -> usize {
        self.unpivoted.as_ref().map_or(row, |origins| origins[row].0 as usize)
    }

    /// The bytes that each of the rows came as, and how to read them again.
    pub fn originals(&self, rows: impl IntoIterator<Item = usize>) -> Result<Vec<(Bytes, Framing)>> {
        let column = |row: usize| Some(self.columns[self.unpivoted.as_ref()?[row].1? as usize].clone());
        let rows = rows.into_iter().map(|row| (self.source_row(row), column(row)));
        Ok(match &self.originals {
            Originals::Text { bytes, records, dialect } => rows
                .map(|(record, column)| {
                    let Range { start, end } = records[record];
                    (bytes.slice(start as usize..end as usize), Framing { csv: dialect.clone(), column })
                })
                .collect(),
            Originals::Batch(batch) => {
                let renderer = Renderer::of_rows(batch)?;
                rows.map(|(record, column)| (renderer.json(record).into(), Framing { csv: None, column })).collect()
            }
        })
    }
}

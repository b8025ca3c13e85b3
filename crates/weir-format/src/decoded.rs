//! What decoding a chunk gives: one row for each record, readable or not.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::TimestampMicrosecondType;
use bytes::Bytes;
use weir_core::{Context, Result};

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
    /// By column, then by row.
    pub folds: Vec<Fold>,
    /// The rows that `settle_folds` moved to the second occurrence, in order.
    pub(crate) later_rows: Vec<u32>,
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

    /// Takes the second occurrence for those of its folds, and the first for the rest.
    pub fn settle_folds(&mut self, later: &[Fold]) -> Result<()> {
        let mut columns = self.batch.columns().to_vec();
        for folds in later.chunk_by(|a, b| a.column == b.column) {
            let (_, times, nulls) =
                columns[folds[0].column].as_primitive::<TimestampMicrosecondType>().clone().into_parts();
            let mut times = times.to_vec();
            folds.iter().for_each(|fold| times[fold.row as usize] = fold.later);
            columns[folds[0].column] =
                Arc::new(TimestampMicrosecondArray::new(times.into(), nulls).with_timezone("UTC"));
        }
        if !later.is_empty() {
            self.batch = RecordBatch::try_new(self.batch.schema(), columns).context("settling local times")?;
        }
        (self.folds, self.later_rows) = (Vec::new(), later.iter().map(|fold| fold.row).collect());
        self.later_rows.sort_unstable();
        Ok(())
    }

    /// Which of the chunk's records a row came from, from 0.
    pub fn source_row(&self, row: usize) -> usize {
        self.unpivoted.as_ref().map_or(row, |origins| origins[row].0 as usize)
    }

    /// The bytes that each of the rows came as, and how to read them again.
    pub fn originals(&self, rows: impl IntoIterator<Item = usize>) -> Result<Vec<(Bytes, Framing)>> {
        let column = |row: usize| Some(self.columns[self.unpivoted.as_ref()?[row].1? as usize].clone());
        let rows = rows.into_iter().map(|row| {
            let is_later = self.later_rows.binary_search(&(row as u32)).is_ok();
            (self.source_row(row), Framing { column: column(row), is_later, ..Framing::default() })
        });
        Ok(match &self.originals {
            Originals::Text { bytes, records, dialect } => rows
                .map(|(record, framing)| {
                    let Range { start, end } = records[record];
                    (bytes.slice(start as usize..end as usize), Framing { csv: dialect.clone(), ..framing })
                })
                .collect(),
            Originals::Batch(batch) => {
                let renderer = Renderer::of_rows(batch)?;
                rows.map(|(record, framing)| (renderer.json(record).into(), framing)).collect()
            }
        })
    }
}

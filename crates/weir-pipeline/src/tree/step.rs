//! The inputs at one moment, and a step from one moment to the next.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::Session;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use weir_format::Renderer;
use weir_stream::{Cursor, Failure, Snapshot, Stride};

use super::rows;

/// A step that needs more rows than this at once gives way to computing the whole answer, which goes in slices.
const MOST_STEP_ROWS: usize = 2 << 20;
const MOST_SLICE_ROWS: usize = 16 << 20;

/// What scans of the inputs run on.
pub(crate) struct Reader {
    pub state: Box<dyn Session>,
    pub task: Arc<TaskContext>,
}

pub(crate) struct Version {
    pub(super) reader: Arc<Reader>,
    pub(super) sources: Vec<Source>,
    pub(super) most_rows: usize,
    /// Only where the whole answer is computed. In a step, a fetched row has had its turn to fail already.
    pub failures: Option<Failures>,
}

pub(super) struct Source {
    pub snapshot: Snapshot,
    pub cursor: Cursor,
    pub ended_since: OnceCell<Vec<RecordBatch>>,
}

pub(crate) struct Step {
    pub(super) old: Version,
    pub(super) new: Version,
    pub strides: Vec<Stride>,
    pub failures: Failures,
}

#[derive(Default)]
pub(crate) struct Failures(Mutex<Vec<Failure>>);

impl Version {
    fn at(reader: &Arc<Reader>, snapshots: &[Snapshot], cursors: impl Iterator<Item = Cursor>) -> Self {
        let source = |(snapshot, cursor)| Source { snapshot, cursor, ended_since: OnceCell::new() };
        let sources = snapshots.iter().cloned().zip(cursors).map(source).collect();
        Self { reader: reader.clone(), sources, most_rows: MOST_STEP_ROWS, failures: None }
    }

    /// For computing the whole answer.
    pub fn whole(reader: &Arc<Reader>, snapshots: &[Snapshot], cursors: &[Cursor]) -> Self {
        let version = Self::at(reader, snapshots, cursors.iter().cloned());
        Self { most_rows: MOST_SLICE_ROWS, failures: Some(Failures::default()), ..version }
    }
}

impl Step {
    pub fn new(reader: &Arc<Reader>, snapshots: &[Snapshot], from: &[Cursor], strides: Vec<Stride>) -> Self {
        Self {
            old: Version::at(reader, snapshots, from.iter().cloned()),
            new: Version::at(reader, snapshots, strides.iter().map(|stride| stride.to.clone())),
            strides,
            failures: Failures::default(),
        }
    }
}

impl Failures {
    pub fn take(&self) -> Vec<Failure> {
        std::mem::take(&mut self.0.lock())
    }

    fn add(&self, row: &RecordBatch, error: &DataFusionError) -> Result<()> {
        let plain = |(name, data_type): (String, _)| (super::build::plain_name(&name).to_owned(), data_type);
        let row =
            rows::batch(&rows::schema_of(rows::columns_of(row.schema_ref()).map(plain)), row.columns().into(), 1)?;
        let (json, message) = (Renderer::of_rows(&row).map_err(rows::own)?.json(0), error.find_root().message().into());
        self.0.lock().push(Failure { json, message });
        Ok(())
    }
}

/// What `work` gives for runs of the rows, in order, each with where it starts. A row that fails alone is left out.
pub(super) fn sift<T>(
    rows: &RecordBatch,
    failures: Option<&Failures>,
    work: impl Fn(&RecordBatch) -> Result<T>,
) -> Result<Vec<(usize, T)>> {
    let (mut done, mut runs) = (Vec::new(), vec![(0, rows.num_rows())]);
    while let Some((start, count)) = runs.pop().filter(|(_, count)| *count > 0) {
        let run = rows.slice(start, count);
        match work(&run) {
            Ok(outcome) => done.push((start, outcome)),
            Err(error) if count == 1 => failures.map_or(Ok(()), |failures| failures.add(&run, &error))?,
            Err(_) => runs.extend([(start + count / 2, count - count / 2), (start, count / 2)]),
        }
    }
    Ok(done)
}

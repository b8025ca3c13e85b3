//! The one reader: any range of offsets, from files and then from the tail. No reader holds the log back.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use weir_core::{Error, Position, Result};
use weir_store::log::{Lane, Part};
use weir_store::table::{DataFile, read_file};

use crate::columns::{OP, keep, positions, repeated};
use crate::{Snapshot, compute};

const SMALL_FILE_ROWS: u64 = 512;

/// The next offset to read in each partition, written `12` or `12,0,7,3`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cursor(pub(crate) Vec<u64>);

impl Cursor {
    /// The start of the stream that this is a place in.
    pub fn start(&self) -> Self {
        Self(vec![0; self.0.len()])
    }

    pub fn has_passed(&self, position: Position) -> bool {
        position.offset() < self.0[usize::from(position.partition())]
    }

    /// How many changes lie between here and a later place.
    pub fn distance_to(&self, later: &Self) -> u64 {
        self.0.iter().zip(&later.0).map(|(from, to)| to.saturating_sub(*from)).sum()
    }

    pub fn pass(&mut self, position: Position) {
        let next = &mut self.0[usize::from(position.partition())];
        *next = (position.offset() + 1).max(*next);
    }

    /// Moves on to the other place, in each partition where that is further.
    pub fn catch_up(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other));
    }

    /// About `rows` changes earlier, spread over the partitions.
    pub fn back(&self, rows: u64) -> Self {
        Self(self.0.iter().map(|offset| offset.saturating_sub(rows.div_ceil(self.0.len() as u64))).collect())
    }

    /// Checked against the stream's end. A lone 0 is the start of every partition.
    pub fn within(self, end: &Self) -> Result<Self> {
        let cursor = if self.0 == [0] { Self(vec![0; end.0.len()]) } else { self };
        if cursor.0.len() != end.0.len() || cursor.0.iter().zip(&end.0).any(|(offset, end)| offset > end) {
            return Err(Error::invalid(format!("`{cursor}` is not a place in this stream, which ends at `{end}`")));
        }
        Ok(cursor)
    }

    pub(crate) fn wants(&self, offsets: &[Range<u64>]) -> bool {
        offsets.iter().zip(&self.0).any(|(offsets, from)| offsets.end > *from)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u64::to_string).collect::<Vec<_>>().join(","))
    }
}

/// In a stream of one partition.
impl From<u64> for Cursor {
    fn from(offset: u64) -> Self {
        Self(vec![offset])
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let offsets = text.split(',').map(|offset| offset.trim().parse()).collect::<Result<_, _>>();
        offsets
            .map(Self)
            .map_err(|_| Error::invalid("an offset is a number, or one for each partition with commas between"))
    }
}

impl Snapshot {
    /// Every change from `from` on, in the order it was made, as `history.NAME` shows it, with each row's position.
    pub fn changes(&self, from: &Cursor) -> BoxStream<'static, Result<(RecordBatch, Vec<Position>)>> {
        let shown: Vec<_> = (0..self.shape.shown(Lane::Records, true)).collect();
        let show = move |batch: RecordBatch| {
            let (schema, mut columns, rows) = batch.project(&shown)?.into_parts();
            let op = &mut columns[schema.index_of(OP)?];
            *op =
                arrow::compute::kernels::zip::zip(&arrow::compute::is_null(op)?, &repeated(Some("insert"), rows), op)?;
            Ok((RecordBatch::try_new(schema, columns)?, positions(&batch)))
        };
        let failed = |error: arrow::error::ArrowError| Error::internal(format!("reading changes: {error}"));
        self.read(Lane::Records, from).map(move |batch| show(batch?).map_err(failed)).boxed()
    }

    /// A lane's rows from `from` on, with every column.
    pub(crate) fn read(&self, lane: Lane, from: &Cursor) -> BoxStream<'static, Result<RecordBatch>> {
        let (files, recent) = self.holding(lane, |offsets| from.wants(offsets));
        let snapshot = Snapshot { tail: Vec::new(), flushed: Vec::new(), ..self.clone() };
        let (shape, from) = (self.shape.clone(), from.clone());
        let open = move |file: DataFile| {
            let snapshot = snapshot.clone();
            async move {
                let mut batches = snapshot.open(lane, &file).await?;
                let is_large = file.rows > SMALL_FILE_ROWS;
                Ok::<_, Error>(stream::iter(std::iter::from_fn(move || compute(is_large, || batches.next()))))
            }
        };

        (stream::iter(files).then(open).try_flatten())
            .chain(stream::iter(recent).map(move |rows| shape.filled(lane, &rows)))
            .map(move |batch| from.rows_after(&batch?))
            .try_filter(|batch| std::future::ready(batch.num_rows() > 0))
            .boxed()
    }

    /// The files, and then the batches in memory, that have the wanted offsets. No row is in both.
    pub(crate) fn holding(
        &self,
        lane: Lane,
        is_wanted: impl Fn(&[Range<u64>]) -> bool,
    ) -> (Vec<DataFile>, Vec<RecordBatch>) {
        let flushed = || self.flushed.iter().flat_map(|entry| entry.parts(lane));
        let before_flushed = |first: &Part| first.offsets.iter().map(|it| 0..it.start).collect::<Vec<_>>();
        let needs_files = flushed().next().is_none_or(|first| is_wanted(&before_flushed(first)));
        let files = self.stretches(lane).iter().filter(|it| needs_files && is_wanted(&it.offsets));
        let parts = flushed().filter(|_| !needs_files).chain(self.parts(lane)).filter(|part| is_wanted(&part.offsets));
        (files.map(|it| it.history.clone()).collect(), parts.map(|part| part.rows.clone()).collect())
    }

    /// The rows of the lane's current view, oldest first, with every column.
    pub(crate) fn read_alive(&self, lane: Lane, from: Option<&Cursor>) -> BoxStream<'static, Result<RecordBatch>> {
        let (start, dead) = (Cursor(vec![0; self.ends(lane).len()]), self.dead(lane).into_owned());
        let alive =
            move |batch: RecordBatch| keep(&batch, positions(&batch).into_iter().map(|it| !dead.contains(it.0)));
        self.read(lane, from.unwrap_or(&start)).map(move |batch| alive(batch?)).boxed()
    }

    /// One file's rows, with every column.
    pub(crate) async fn open(
        &self,
        lane: Lane,
        file: &DataFile,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let shape = self.shape.clone();
        let mut batches: Box<dyn Iterator<Item = _> + Send> = Box::new(read_file(self.table.get_file(file).await?)?);
        if file.is_clustered {
            // Only once the first row is asked for, which callers do off the async threads.
            let restore = |batches: Box<dyn Iterator<Item = _> + Send>| match batches.collect() {
                Ok(batches) => Box::new(crate::cluster::by_offset(batches)) as Box<dyn Iterator<Item = _> + Send>,
                Err(error) => Box::new(std::iter::once(Err(error))),
            };
            batches = Box::new(std::iter::once(batches).flat_map(restore));
        }
        Ok(batches.map(move |batch| shape.to_logical(lane, &batch?)))
    }
}

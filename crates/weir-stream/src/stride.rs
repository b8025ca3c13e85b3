//! The current view as it was at an earlier cursor, and how it changed from one cursor to the next.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use roaring::RoaringTreemap;
use weir_core::{Error, ErrorKind, Result};
use weir_sql::SqlEngine;
use weir_store::log::Lane;
use weir_store::table::{Manifest, TableStorage, positions_of, read_columns};

use crate::columns::*;
use crate::shape::Shape;
use crate::{BACKFILL, Cursor, Definition, Snapshot, compute};

/// What some changes in a row did to the current view. Its rows have the columns of that view, and more after them.
#[derive(Debug)]
pub struct Stride {
    pub to: Cursor,
    /// Either all of the changes were made by a backfill, or none.
    pub is_backfill: bool,
    pub added: Vec<RecordBatch>,
    pub removed: Vec<RecordBatch>,
}

impl Cursor {
    /// The furthest offset in any partition.
    pub fn highest(&self) -> u64 {
        self.0.iter().copied().max().unwrap_or(0)
    }

    /// Those of the rows, which have `_partition` and `_offset`, that were stored before this place.
    pub fn rows_before(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        keep(rows, positions(rows).into_iter().map(|position| self.has_passed(position)))
    }
}

impl Snapshot {
    /// A stream that is not made yet, to plan queries against.
    pub fn empty(definition: Definition) -> Result<Self> {
        let layout = crate::layout::derive(&definition.gate, None, &Default::default())?;
        Ok(Self {
            table: TableStorage::in_memory()?.table(&definition.location),
            definition: definition.into(),
            shape: Shape::new(layout.clone()).into(),
            manifest: Manifest { layout, ..Manifest::default() }.into(),
            tail: Vec::new(),
            flushed: Vec::new(),
        })
    }

    /// The current rows that meet an SQL condition, with every column.
    pub async fn current(&self, engine: &SqlEngine, condition: &str) -> Result<weir_sql::Rows> {
        self.select(engine, Lane::Records, Some(condition), "").await
    }

    /// The first and last time and the number of rows of each file that has times.
    pub fn file_times(&self) -> Vec<(i64, i64, u64)> {
        let files = self.stretches(Lane::Records).iter().filter_map(|it| it.times.zip(it.live_file()));
        files.map(|((first, last), file)| (first, last, file.rows)).collect()
    }

    /// Takes up to `most_rows` changes. Fails with `Conflict` if retention has removed a row that they end.
    pub async fn stride(&self, from: &Cursor, most_rows: usize) -> Result<Stride> {
        let mut stride = Stride { to: self.end(), is_backfill: false, added: Vec::new(), removed: Vec::new() };
        let (mut batches, mut to) = (self.read(Lane::Records, from), from.clone());
        let (mut rows, mut ended) = (0, RoaringTreemap::new());
        while let Some(mut batch) = batches.try_next().await? {
            let is_backfill = |batch: &RecordBatch, row| text_at(batch, REASON, row) == Some(BACKFILL);
            stride.is_backfill |= rows == 0 && is_backfill(&batch, 0);
            let has_reasons = batch.column_by_name(REASON).is_some_and(|it| it.null_count() < it.len());
            let alike = match has_reasons || stride.is_backfill {
                true => (0..batch.num_rows()).take_while(|row| is_backfill(&batch, *row) == stride.is_backfill).count(),
                false => batch.num_rows(),
            };
            let alike = alike.min(most_rows - rows);
            let is_last = alike < batch.num_rows() || rows + alike == most_rows;
            (batch, rows) = (batch.slice(0, alike), rows + alike);
            positions(&batch).into_iter().for_each(|position| to.pass(position));
            ended.extend(ended_by(&batch).into_iter().map(|position| position.0));
            stride.added.push(batch);
            if is_last {
                stride.to = to;
                break;
            }
        }
        for batch in stride.added.iter_mut().filter(|_| !ended.is_empty()) {
            *batch = keep(batch, positions(batch).into_iter().map(|position| !ended.contains(position.0)))?;
        }
        stride.removed = self.rows_at(ended, from).await?;
        Ok(stride)
    }

    /// The rows that were current at `cursor`, and no longer are. Fails as `stride` does.
    pub async fn ended_since(&self, cursor: &Cursor) -> Result<Vec<RecordBatch>> {
        let (files, recent) = self.holding(Lane::Records, |offsets| cursor.wants(offsets));
        let mut ended = RoaringTreemap::new();
        let mut note = |batch: &RecordBatch| {
            if batch.column_by_name(OP).is_some_and(|ops| ops.null_count() < ops.len()) {
                let later = keep(batch, positions(batch).into_iter().map(|position| !cursor.has_passed(position)))?;
                ended.extend(ended_by(&later).into_iter().map(|position| position.0));
            }
            Ok::<_, Error>(())
        };
        let has_dead_in_files = !self.manifest.lanes[Lane::Records as usize].dead.is_empty();
        for file in files.iter().filter(|_| has_dead_in_files) {
            let (bytes, names) = (self.table.get_file(file).await?, [PARTITION, OFFSET, OP, SUPERSEDES]);
            compute(true, || read_columns(bytes, Some(&names.map(str::to_owned)))?.try_for_each(|it| note(&it?)))?;
        }
        recent.iter().try_for_each(note)?;
        self.rows_at(ended, cursor).await
    }

    async fn rows_at(&self, wanted: RoaringTreemap, before: &Cursor) -> Result<Vec<RecordBatch>> {
        let wanted: RoaringTreemap =
            wanted.into_iter().filter(|it| before.has_passed(weir_core::Position(*it))).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (files, recent) =
            self.holding(Lane::Records, |offsets| positions_of(offsets).any(|it| wanted.range_cardinality(it) > 0));
        let chosen = |batch: &RecordBatch| keep(batch, positions(batch).into_iter().map(|it| wanted.contains(it.0)));
        let mut found = Vec::new();
        for file in &files {
            let mut batches = self.open(Lane::Records, file).await?;
            compute(true, || batches.try_for_each(|batch| chosen(&batch?).map(|rows| found.push(rows))))?;
        }
        for rows in &recent {
            found.push(self.shape.filled(Lane::Records, &chosen(rows)?)?);
        }
        match found.iter().map(|batch| batch.num_rows() as u64).sum::<u64>() == wanted.len() {
            true => Ok(found),
            false => Err(Error::new(ErrorKind::Conflict, "retention has removed rows that have since been replaced")),
        }
    }
}

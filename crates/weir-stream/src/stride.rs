//! The current view as it was at an earlier cursor, and how it changed from one cursor to the next.

use std::sync::Arc;

use arrow::array::RecordBatch;
use roaring::RoaringTreemap;
use weir_core::{Context, Error, ErrorKind, Position, Result};
use weir_sql::SqlEngine;
use weir_store::log::Lane;
use weir_store::table::{Manifest, TableStorage, positions_of, read_columns};

use crate::columns::*;
use crate::shape::{Shape, convert};
use crate::{BACKFILL, Cursor, Definition, Snapshot, compute};

/// What some changes in a row did to the current view.
#[derive(Debug)]
pub struct Stride {
    pub to: Cursor,
    /// Either all of the changes were made by a backfill, or none.
    pub is_backfill: bool,
    pub added: Vec<RecordBatch>,
    pub removed: Vec<RecordBatch>,
}

/// A stride in the making.
#[derive(Default)]
struct Taking {
    to: Cursor,
    room: usize,
    is_backfill: bool,
    added: Vec<(RecordBatch, Vec<Position>)>,
    ended: RoaringTreemap,
}

fn has_values(batch: &RecordBatch, name: &str) -> bool {
    batch.column_by_name(name).is_some_and(|column| column.null_count() < column.len())
}

impl Taking {
    /// As many of the first rows as there is room for, and as are of one kind with those before.
    fn take(&mut self, batch: &RecordBatch, shown: impl Fn(&RecordBatch) -> Result<RecordBatch>) -> Result<()> {
        let (count, is_backfill) =
            (batch.num_rows().min(self.room), |row| text_at(batch, REASON, row) == Some(BACKFILL));
        if count == 0 {
            return Ok(());
        }
        self.is_backfill |= self.added.is_empty() && is_backfill(0);
        let alike = match self.is_backfill || has_values(batch, REASON) {
            true => (0..count).take_while(|row| is_backfill(*row) == self.is_backfill).count(),
            false => count,
        };
        self.room = if alike < count { 0 } else { self.room - count };
        let batch = batch.slice(0, alike);
        let positions = positions(&batch);
        positions.iter().for_each(|position| self.to.pass(*position));
        if has_values(&batch, OP) {
            self.ended.extend(ended_by(&batch).into_iter().map(|position| position.0));
        }
        self.added.push((shown(&batch)?, positions));
        Ok(())
    }
}

impl Cursor {
    pub(crate) fn rows_after(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        keep(rows, positions(rows).into_iter().map(|position| !self.has_passed(position)))
    }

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

    /// As `current`, in the order in which they were stored.
    pub async fn current_in_order(&self, engine: &SqlEngine, condition: &str) -> Result<weir_sql::Rows> {
        self.select(engine, Lane::Records, Some(condition), &format!("order by {INGESTED_AT}, {OFFSET}")).await
    }

    /// The first and last time and the number of rows of each file that has times.
    pub fn file_times(&self) -> Vec<(i64, i64, u64)> {
        let files = self.stretches(Lane::Records).iter().filter_map(|it| it.times.zip(it.live_file()));
        files.map(|((first, last), file)| (first, last, file.rows)).collect()
    }

    /// Takes up to `most_rows` changes, or one file of up to twice that. Added rows have just `columns`, and are in
    /// order within each series. Fails with `Conflict` if retention has removed a row that the changes end.
    pub async fn stride(&self, from: &Cursor, most_rows: usize, columns: &[String]) -> Result<Stride> {
        let (logical, stored) = (self.shape.logical(Lane::Records), self.shape.stored(Lane::Records));
        let place = |name: &str| logical.index_of(name).context("following a stream");
        let places = columns.iter().map(|name| place(name)).collect::<Result<Vec<_>>>()?;
        let [logical, stored] =
            [logical, stored].map(|it| it.project(&places).map(Arc::new).context("following a stream"));
        let (logical, stored) = (logical?, stored?);
        let own = [PARTITION, OFFSET, OP, SUPERSEDES, REASON].map(str::to_owned);
        let wanted: Vec<_> = stored.fields().iter().map(|field| field.name().clone()).chain(own).collect();

        let mut taking = Taking { to: from.clone(), room: most_rows, ..Taking::default() };
        let (files, recent) = self.holding(Lane::Records, |offsets| from.wants(offsets));
        for file in &files {
            let fits = file.rows as usize <= 2 * most_rows;
            if taking.room == 0 || (fits && !taking.added.is_empty() && file.rows as usize > taking.room) {
                taking.room = 0;
                break;
            }
            let bytes = self.table.get_file(file).await?;
            compute(true, || {
                let batches = read_columns(bytes, Some(&wanted))?.map(|batch| from.rows_after(&batch?));
                let mut batches = batches.collect::<Result<Vec<_>>>()?;
                // Putting a file back in order costs more than reading it, and is needed only to take a part.
                let takes_all = fits && !taking.is_backfill && !batches.iter().any(|it| has_values(it, REASON));
                if takes_all {
                    taking.room = taking.room.max(batches.iter().map(RecordBatch::num_rows).sum());
                } else if file.is_clustered {
                    batches = crate::cluster::by_offset(batches).collect::<Result<_>>()?;
                }
                batches.iter().try_for_each(|batch| taking.take(batch, |it| convert(it, &stored, &logical)))
            })?;
        }
        for rows in recent {
            if taking.room > 0 {
                taking.take(&from.rows_after(&rows)?, |it| convert(it, &logical, &logical))?;
            }
        }
        let Taking { to, room, is_backfill, added, ended } = taking;
        let alive = |(rows, positions): (RecordBatch, Vec<Position>)| match ended.is_empty() {
            true => Ok(rows),
            false => keep(&rows, positions.into_iter().map(|position| !ended.contains(position.0))),
        };
        let added = added.into_iter().map(alive).collect::<Result<_>>()?;
        // Retention may have left no row between the last one taken and the end.
        let to = if room > 0 { self.end() } else { to };
        Ok(Stride { to, is_backfill, added, removed: self.rows_at(ended, from).await? })
    }

    /// The rows that were current at `cursor`, and no longer are. Fails as `stride` does.
    pub async fn ended_since(&self, cursor: &Cursor) -> Result<Vec<RecordBatch>> {
        let (files, recent) = self.holding(Lane::Records, |offsets| cursor.wants(offsets));
        let mut ended = RoaringTreemap::new();
        let mut note = |batch: &RecordBatch| {
            if has_values(batch, OP) {
                ended.extend(ended_by(&cursor.rows_after(batch)?).into_iter().map(|position| position.0));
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
        let wanted: RoaringTreemap = wanted.into_iter().filter(|it| before.has_passed(Position(*it))).collect();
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

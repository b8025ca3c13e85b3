//! Moves a stream's tail to files.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{max, min};
use arrow::datatypes::TimestampMicrosecondType;
use weir_core::{Lsn, Result};
use weir_store::log::Lane;
use weir_store::table::{FileWriter, Live, Manifest, Stretch, Table};

use crate::columns::INGESTED_AT;
use crate::shape::Shape;
use crate::stream::Writer;
use crate::tail::spanning;
use crate::{Snapshot, Stream, cluster, compute};

impl Stream {
    pub(crate) async fn flush(&self) -> Result<()> {
        let _maintenance = self.maintenance.lock().await;
        let lsn = {
            let mut writer = self.writer.lock().await;
            if writer.indexes.is_empty() {
                return Ok(());
            }
            self.freeze(&mut writer)
        };
        self.change_table(self.write_tail(lsn)).await?;
        self.thaw(&mut *self.writer.lock().await);
        Ok(())
    }

    /// Sets apart all commits so far, and says which is the last.
    pub(crate) fn freeze(&self, writer: &mut Writer) -> Lsn {
        writer.indexes.iter_mut().for_each(|index| index.freeze());
        let lsn = *self.appended.borrow();
        self.state.lock().tail.frozen = lsn;
        lsn
    }

    pub(crate) fn thaw(&self, writer: &mut Writer) {
        let manifest = self.state.lock().manifest.clone();
        writer.indexes.iter_mut().zip(&manifest.lanes).for_each(|(index, lane)| index.thaw(&lane.stretches));
    }

    pub(crate) async fn write_tail(&self, through: Lsn) -> Result<()> {
        self.shared.log.wait(through).await?;
        let snapshot = self.state.lock().snapshot(&self.table, through);
        if snapshot.tail.is_empty() {
            return Ok(());
        }
        let manifest = snapshot.commit_to(&self.table).await?;

        // A reader sees the old manifest with the whole tail, or the new one with the rest.
        let mut state = self.state.lock();
        let before = state.tail.bytes;
        state.tail.drop_through(through);
        state.manifest = Arc::new(manifest);
        self.shared.tail_changed(before, state.tail.bytes);
        Ok(())
    }
}

impl Snapshot {
    /// Writes the tail as files, and then the manifest that adds them to those already stored.
    pub(crate) async fn commit_to(&self, table: &Table) -> Result<Manifest> {
        let mut manifest = self.manifest_without_files();
        for lane in Lane::ALL {
            let state = &mut manifest.lanes[lane as usize];
            (state.stretches, state.dead) = (self.stretches(lane).to_vec(), self.dead(lane).into_owned());
            state.ends_at_expiry.clone_from(&self.manifest.lanes[lane as usize].ends_at_expiry);
            if let Some((first, last)) = self.parts(lane).next().zip(self.parts(lane).last()) {
                let batches: Vec<_> = self.parts(lane).map(|part| Ok(part.rows.clone())).collect();
                let offsets = spanning(&first.offsets, &last.offsets);
                state.stretches.push(write_stretch(table, &self.shape, lane, offsets, batches.into_iter()).await?);
            }
        }
        table.commit(&manifest).await.map(|()| manifest)
    }

    /// The manifest as it would be with the tail in it, but for its lanes.
    pub(crate) fn manifest_without_files(&self) -> Manifest {
        let (stored, headers) = (&self.manifest, self.tail.iter().map(|entry| &entry.commit.header));
        Manifest {
            layout: stored.layout.clone(),
            lsn: self.tail.last().map_or(stored.lsn, |entry| entry.lsn),
            counts: self.counts(),
            arrival: headers.clone().map(|header| header.arrival).fold(stored.arrival, i64::max),
            folds: stored
                .folds
                .iter()
                .chain(headers.clone().flat_map(|header| &header.folds))
                .map(|(series, time)| (*series, *time))
                .collect(),
            undeclared: self.undeclared(),
            marks: stored.marks.clone().into_iter().chain(headers.flat_map(|header| header.marks.clone())).collect(),
            lanes: Default::default(),
            archive: stored.archive.clone(),
        }
    }
}

/// Writes rows, which have their logical names, as one file.
pub(crate) async fn write_stretch(
    table: &Table,
    shape: &Shape,
    lane: Lane,
    offsets: Vec<Range<u64>>,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Stretch> {
    let time = shape.layout.time.filter(|_| lane == Lane::Records).and_then(|id| shape.layout.column(id));
    let (mut times, mut ingested) = (None, None);
    let (history, bytes) = compute(true, || {
        let mut batches = batches.peekable();
        let sample = batches.peek().and_then(|first| shape.to_stored(lane, first.as_ref().ok()?).ok());
        let rows = offsets.iter().map(|offsets| (offsets.end - offsets.start) as usize).sum();
        let mut writer = FileWriter::new(lane, shape.stored(lane).clone(), sample.as_ref(), rows)?;
        let (series, mut held, mut held_bytes) = (shape.clustered_by(lane), Vec::new(), 0);
        let mut is_clustered = !series.is_empty();
        for batch in batches {
            let batch = batch?;
            widen(&mut times, time.and_then(|time| batch.column_by_name(&time.name)));
            widen(&mut ingested, batch.column_by_name(INGESTED_AT));
            held.push(shape.to_stored(lane, &batch)?);
            held_bytes += batch.get_array_memory_size();
            is_clustered &= held_bytes <= cluster::MOST_BYTES;
            if !is_clustered {
                held.drain(..).try_for_each(|batch| writer.write(&batch))?;
            }
        }
        cluster::write_by_series(&held, &series, &mut writer)?;
        writer.finish(is_clustered)
    })?;
    table.put_file(&history, bytes).await?;
    Ok(Stretch { offsets, times, ingested, history, live: Live::All })
}

fn widen(bounds: &mut Option<(i64, i64)>, times: Option<&ArrayRef>) {
    let times = times.map(|it| it.as_primitive::<TimestampMicrosecondType>());
    if let Some((first, last)) = times.and_then(|times| min(times).zip(max(times))) {
        *bounds = Some(bounds.map_or((first, last), |(least, most)| (least.min(first), most.max(last))));
    }
}

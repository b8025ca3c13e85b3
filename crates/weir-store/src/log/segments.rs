//! The log as local segment files. One thread writes whatever has queued up and syncs once for all of it.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use async_trait::async_trait;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;
use weir_core::{Context, Error, ErrorKind, Lsn, Result};

use super::frame::*;
use super::witness::Witness;
use super::{Commit, Log, StoredCommit, scan};
use crate::disk::{Disk, DiskFile, tolerate};

/// Frames up to this size are joined into one write.
const SMALL_FRAME_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy)]
pub struct LogOptions {
    pub segment_bytes: u64,
    /// Left free on the disk, so that what the log holds can still be moved to tables.
    pub reserve_bytes: u64,
}

impl Default for LogOptions {
    fn default() -> Self {
        Self { segment_bytes: 16 << 20, reserve_bytes: 32 << 20 }
    }
}

pub struct SegmentLog {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
}

struct Shared {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    options: LogOptions,
    state: Mutex<State>,
    has_work: Condvar,
    progress: watch::Sender<Progress>,
    /// Segments must go oldest first, or recovery would find a gap.
    trimming: Mutex<()>,
    witness: Mutex<Witness>,
}

#[derive(Clone)]
struct Progress {
    durable: Lsn,
    failure: Option<Error>,
}

struct State {
    /// Where each segment that takes no more frames starts and ends, oldest first.
    sealed: VecDeque<(u64, u64)>,
    active: Option<Arc<Segment>>,
    /// Where the next frame goes.
    end: u64,
    /// Where the frames of the newest segment stop. Behind `end` only until the first frame after a start.
    previous_end: u64,
    queue: Vec<Write>,
    is_closing: bool,
}

#[derive(Debug)]
struct Segment {
    file: Arc<dyn DiskFile>,
    base: u64,
    limit: u64,
}

struct Write {
    segment: Arc<Segment>,
    position: u64,
    bytes: Vec<u8>,
}

impl SegmentLog {
    /// Replays the log through `visit`. New commits come after `floor`, the latest that any table holds.
    pub fn open(
        disk: Arc<dyn Disk>,
        folder: &Path,
        options: LogOptions,
        floor: Lsn,
        visit: &mut dyn FnMut(StoredCommit) -> Result<()>,
    ) -> Result<Self> {
        disk.ensure_dir(folder).context("making the log's folder")?;
        let scan = scan(folder, visit)?;
        scan.settle(&*disk, folder).context("recovering the log")?;
        let previous_end = scan.kept.last().map_or(0, |(_, end)| *end);
        let end = previous_end.max(floor.0);
        let state =
            State { sealed: scan.kept.into(), active: None, end, previous_end, queue: Vec::new(), is_closing: false };
        let shared = Arc::new(Shared {
            disk,
            folder: folder.to_owned(),
            options,
            state: Mutex::new(state),
            has_work: Condvar::new(),
            progress: watch::Sender::new(Progress { durable: Lsn(end), failure: None }),
            trimming: Mutex::new(()),
            witness: Mutex::new(Witness(scan.witnessed.last().copied())),
        });
        let for_writer = shared.clone();
        let writer = std::thread::Builder::new().name("weir-log".into()).spawn(move || for_writer.write_until_closed());
        Ok(Self { shared, writer: Some(writer.context("starting the log's writer")?) })
    }
}

impl Shared {
    /// Space is claimed here, before the frame is queued, so that a full disk refuses the request and no more.
    fn start_segment(&self, state: &mut State, frame_bytes: u64) -> Result<Arc<Segment>> {
        let size = self.options.segment_bytes.max(frame_bytes + (SEGMENT_HEADER_BYTES + FRAME_HEADER_BYTES) as u64);
        let (base, path) = (state.end, segment_path(&self.folder, state.end));
        let allocate = || {
            if self.disk.free_bytes(&self.folder)? < size + self.options.reserve_bytes {
                return Err(io::Error::from(io::ErrorKind::StorageFull));
            }
            let file = self.disk.open(&path)?;
            file.allocate(size).inspect_err(|_| _ = self.disk.remove(&path)).map(|()| file)
        };
        let file = allocate().context("cannot extend the log");
        let file = file.map_err(|error| if error.kind == ErrorKind::DiskFull { crate::disk_full() } else { error })?;
        let segment = Arc::new(Segment { file, base, limit: base + size });
        state.queue.push(Write {
            segment: segment.clone(),
            position: base,
            bytes: segment_header(state.previous_end).into(),
        });
        state.sealed.extend(state.active.replace(segment.clone()).map(|full| (full.base, base)));
        state.end += SEGMENT_HEADER_BYTES as u64;
        Ok(segment)
    }

    fn write_until_closed(&self) {
        loop {
            let mut state = self.state.lock();
            self.has_work.wait_while(&mut state, |state| state.queue.is_empty() && !state.is_closing);
            let group = std::mem::take(&mut state.queue);
            drop(state);
            if group.is_empty() {
                return;
            }
            if let Err(cause) = self.write(&group) {
                // Never `DiskFull`, whatever the cause: that promises the sender that nothing was stored.
                let error = Error::internal(format!("the log cannot be written: {cause}"));
                tracing::error!(%error, "no more records can be taken until Weir starts again");
                self.progress.send_modify(|progress| progress.failure = Some(error));
                return;
            }
        }
    }

    fn write(&self, group: &[Write]) -> io::Result<()> {
        for writes in group.chunk_by(|a, b| Arc::ptr_eq(&a.segment, &b.segment)) {
            let (segment, last) = (&writes[0].segment, &writes[writes.len() - 1]);
            writes.iter().try_for_each(|write| segment.file.write_at(&write.bytes, write.position - segment.base))?;
            segment.file.sync()?;
            if writes[0].position == segment.base {
                self.disk.sync_dir(&self.folder)?;
                self.witness.lock().follow(&*self.disk, &self.folder, segment.base);
            }
            // Without this, damage to the last commit would look like a write that never finished.
            let end = last.position + last.bytes.len() as u64;
            let marker = FrameHeader { position: end, synced: end, ..FrameHeader::default() };
            segment.file.write_at(&marker.encode(), end - segment.base)?;
            self.progress.send_modify(|progress| progress.durable = Lsn(end));
        }
        Ok(())
    }
}

#[async_trait]
impl Log for SegmentLog {
    fn append(&self, commit: &Commit) -> Result<Lsn> {
        let mut bytes = vec![0; FRAME_HEADER_BYTES];
        commit.encode(&mut bytes)?;
        let payload = &bytes[FRAME_HEADER_BYTES..];
        let length =
            u32::try_from(payload.len()).or_kind(ErrorKind::TooLarge, "the request decodes to more than 4 GiB")?;
        let checksum = crc32fast::hash(payload);
        let Progress { durable: Lsn(synced), failure } = self.shared.progress.borrow().clone();
        failure.map_or(Ok(()), Err)?;

        let mut state = self.shared.state.lock();
        let needed = (bytes.len() + FRAME_HEADER_BYTES) as u64;
        let segment = match state.active.clone().filter(|segment| state.end + needed <= segment.limit) {
            Some(segment) => segment,
            None => self.shared.start_segment(&mut state, bytes.len() as u64)?,
        };
        let position = state.end;
        bytes[..FRAME_HEADER_BYTES].copy_from_slice(&FrameHeader { position, synced, length, checksum }.encode());
        state.end += bytes.len() as u64;
        state.previous_end = state.end;
        match state.queue.last_mut() {
            Some(last) if bytes.len().max(last.bytes.len() / 16) <= SMALL_FRAME_BYTES => last.bytes.extend(bytes),
            _ => state.queue.push(Write { segment, position, bytes }),
        }
        self.shared.has_work.notify_one();
        Ok(Lsn(state.end))
    }

    async fn wait(&self, lsn: Lsn) -> Result<()> {
        let mut progress = self.shared.progress.subscribe();
        let reached = progress.wait_for(|it| it.durable >= lsn || it.failure.is_some()).await;
        let Progress { durable, failure } = reached.context("the log is closed")?.clone();
        failure.filter(|_| durable < lsn).map_or(Ok(()), Err)
    }

    fn durable(&self) -> Lsn {
        self.shared.progress.borrow().durable
    }

    fn seal(&self) {
        let State { sealed, active, end, .. } = &mut *self.shared.state.lock();
        sealed.extend(active.take().map(|segment| (segment.base, *end)));
    }

    fn trim(&self, lsn: Lsn) -> Result<()> {
        let Shared { disk, folder, state, trimming, witness, .. } = &*self.shared;
        let _alone = trimming.lock();
        while let Some((base, _)) = { state.lock().sealed.front().copied() }.filter(|(_, end)| *end <= lsn.0) {
            witness.lock().release(&**disk, folder, base).context("trimming the log")?;
            let removed = tolerate(io::ErrorKind::NotFound, disk.remove(&segment_path(folder, base)));
            removed.and_then(|()| disk.sync_dir(folder)).context("trimming the log")?;
            state.lock().sealed.pop_front();
        }
        Ok(())
    }

    async fn failure(&self) -> Error {
        self.wait(Lsn(u64::MAX))
            .await
            .err()
            .unwrap_or_else(|| Error::internal("the log has no room for more positions"))
    }
}

impl Drop for SegmentLog {
    fn drop(&mut self) {
        self.shared.state.lock().is_closing = true;
        self.shared.has_work.notify_one();
        if self.writer.take().is_some_and(|writer| writer.join().is_err()) {
            tracing::error!("the log's writer failed");
        }
    }
}

//! Every stream of every tenant, on one log.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;
use weir_core::{Error, ErrorKind, Lsn, Result, StreamId};
use weir_sql::SqlEngine;
use weir_store::disk::Disk;
use weir_store::log::{Lane, Log, LogOptions, SegmentLog, StoredCommit};
use weir_store::table::TableStorage;
use weir_store::{LOG_FOLDER, TABLES_FOLDER};

use crate::stream::State;
use crate::tail::Entry;
use crate::{Definition, Stream, view};

/// How long a write waits for room before its sender is told to come back.
const MOST_WAIT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy)]
pub struct StreamOptions {
    /// How far behind outside readers of the Delta tables may be.
    pub flush_every: Duration,
    /// A stream's tail goes to a file early at this size.
    pub flush_bytes: usize,
    /// Writes wait while all tails together take more than this.
    pub most_tail_bytes: usize,
    /// How long a file stays after the last manifest that named it, for queries that are still reading it.
    pub keep_old_files: Duration,
    pub log: LogOptions,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            flush_every: Duration::from_secs(10),
            flush_bytes: 48 << 20,
            most_tail_bytes: 120 << 20,
            keep_old_files: Duration::from_secs(3600),
            log: LogOptions::default(),
        }
    }
}

pub(crate) struct Shared {
    pub log: Box<dyn Log>,
    pub disk: Arc<dyn Disk>,
    pub index_folder: PathBuf,
    pub options: StreamOptions,
    pub tail_bytes: AtomicUsize,
    pub wants_flush: Notify,
    has_room: Notify,
    /// Why the last flush failed, until one succeeds.
    pub flush_failure: RwLock<Option<Error>>,
    /// Each backup that is running holds a clone.
    pub backups: Arc<()>,
    open_ids: RwLock<std::collections::BTreeSet<StreamId>>,
}

impl Shared {
    pub fn tail_changed(&self, before: usize, after: usize) {
        let total = self
            .tail_bytes
            .fetch_add(after.wrapping_sub(before), Ordering::Relaxed)
            .wrapping_add(after.wrapping_sub(before));
        if after < before {
            self.has_room.notify_waiters();
        } else if after >= self.options.flush_bytes || total >= self.options.most_tail_bytes / 2 {
            self.wants_flush.notify_one();
        }
    }

    /// Overload slows senders down here.
    pub async fn room(&self) -> Result<()> {
        let has_room = || self.tail_bytes.load(Ordering::Relaxed) < self.options.most_tail_bytes;
        let deadline = tokio::time::Instant::now() + MOST_WAIT;
        loop {
            let freed = self.has_room.notified();
            if has_room() {
                return Ok(());
            }
            if self.flush_failure.read().as_ref().is_some_and(|failure| failure.kind == ErrorKind::DiskFull) {
                return Err(weir_store::disk_full());
            }
            if tokio::time::timeout_at(deadline, freed).await.is_err() {
                return Err(Error::new(
                    ErrorKind::Overloaded,
                    "records are arriving faster than tables can be written",
                ));
            }
        }
    }

    pub fn is_open(&self, stream: StreamId) -> bool {
        self.open_ids.read().contains(&stream)
    }
}

pub struct Streams {
    pub(crate) shared: Arc<Shared>,
    storage: TableStorage,
    streams: RwLock<BTreeMap<StreamId, Arc<Stream>>>,
}

impl Streams {
    /// Brings each stream back from its manifest and the log.
    pub async fn open(
        disk: Arc<dyn Disk>,
        folder: &Path,
        options: StreamOptions,
        definitions: Vec<Definition>,
    ) -> Result<Self> {
        let storage = TableStorage::local(disk.clone(), &folder.join(TABLES_FOLDER))?;
        let mut states = BTreeMap::new();
        for definition in definitions {
            let (id, table) = (definition.id, storage.table(&definition.location));
            let state = State::load(Arc::new(definition), &table).await?;
            let ends = Lane::ALL.map(|lane| state.manifest.ends(lane));
            states.insert(id, (state, table, ends));
        }
        let floor = states.values().map(|(state, ..)| state.manifest.lsn).max().unwrap_or_default();
        let mut replay = |stored: StoredCommit| match states.get_mut(&stored.header.stream) {
            Some((state, _, ends)) if stored.lsn > state.manifest.lsn => recover(state, ends, stored),
            _ => Ok(()),
        };
        let log = SegmentLog::open(disk.clone(), &folder.join(LOG_FOLDER), options.log, floor, &mut replay)?;
        let shared = Arc::new(Shared {
            log: Box::new(log),
            disk,
            index_folder: folder.join("keys"),
            options,
            tail_bytes: AtomicUsize::new(0),
            wants_flush: Notify::new(),
            has_room: Notify::new(),
            flush_failure: RwLock::new(None),
            backups: Arc::default(),
            open_ids: RwLock::new(states.keys().copied().collect()),
        });
        let mut streams = BTreeMap::new();
        for (id, (state, table, _)) in states {
            streams.insert(id, Stream::start(shared.clone(), table, state).await?);
        }
        Ok(Self { shared, storage, streams: RwLock::new(streams) })
    }

    /// Lets the engine's queries read the streams' files.
    pub fn serve_files_to(&self, engine: &SqlEngine) -> Result<()> {
        view::register_storage(engine, &self.storage)
    }

    pub fn get(&self, id: StreamId) -> Option<Arc<Stream>> {
        self.streams.read().get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Stream>> {
        self.streams.read().values().cloned().collect()
    }

    /// Makes the stream, or has it follow the definition. Calls for one stream must not overlap.
    pub async fn define(&self, definition: Definition) -> Result<Arc<Stream>> {
        let (id, definition) = (definition.id, Arc::new(definition));
        if let Some(stream) = self.get(id) {
            return stream.follow(definition).await.map(|()| stream);
        }
        let table = self.storage.table(&definition.location);
        let state = State::load(definition, &table).await?;
        let stream = Stream::start(self.shared.clone(), table, state).await?;
        self.shared.open_ids.write().insert(id);
        self.streams.write().insert(id, stream.clone());
        Ok(stream)
    }

    /// Removes the stream and its files.
    pub async fn delete(&self, id: StreamId) -> Result<()> {
        let Some(stream) = self.streams.write().remove(&id) else { return Ok(()) };
        self.shared.open_ids.write().remove(&id);
        stream.erase().await
    }

    /// Returns if the log fails, after which no write can be taken.
    pub async fn failure(&self) -> Error {
        self.shared.log.failure().await
    }

    pub fn tail_bytes(&self) -> usize {
        self.shared.tail_bytes.load(Ordering::Relaxed)
    }
}

fn recover(state: &mut State, ends: &mut [Vec<u64>; 3], stored: StoredCommit) -> Result<()> {
    let entry = Entry::new(stored.lsn, stored.decode()?);
    if !entry.commit.continues(ends) {
        let message = format!("the log lacks records of {}: a segment is missing", state.definition.location);
        return Err(Error::new(ErrorKind::Damaged, message).hint("restore the data folder from a backup"));
    }
    state.tail.push(entry, Lsn(u64::MAX), &state.shape);
    Ok(())
}

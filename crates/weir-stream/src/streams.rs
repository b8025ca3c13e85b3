//! Every stream of every tenant, on one log.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use weir_contract::Period;
use weir_core::{Context, Error, ErrorKind, Lsn, Result, StreamId};
use weir_sql::SqlEngine;
use weir_store::disk::Disk;
use weir_store::log::{Lane, Log, LogOptions, SegmentLog, StoredCommit};
use weir_store::table::{Archive, Table, TableStorage};
use weir_store::{LOG_FOLDER, TABLES_FOLDER};

use crate::archive::check_archive;
use crate::stream::State;
use crate::tail::Entry;
use crate::{Definition, Stream, view};

/// How long a write waits for room before its sender is told to come back.
const MOST_WAIT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone)]
pub struct StreamOptions {
    /// How far behind outside readers of the Delta tables may be.
    pub flush_every: Duration,
    /// A stream's tail goes to a file early at this size.
    pub flush_bytes: usize,
    /// Writes wait while all tails together take more than this.
    pub most_tail_bytes: usize,
    /// How long a file stays after the last manifest that named it, for queries that are still reading it.
    pub keep_old_files: Duration,
    /// Where files go once they are older than their contract's `archiveAfter`.
    pub archive: Option<Arc<Archive>>,
    pub log: LogOptions,
}

impl StreamOptions {
    /// How often to look for files that have been unused for long enough, or have become older than `period`.
    pub(crate) fn between_chores(&self, period: Option<Period>) -> Duration {
        self.keep_old_files.min(period.map_or(Duration::MAX, |period| period.0)).min(Duration::from_secs(3600)) / 6
    }
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            flush_every: Duration::from_secs(10),
            flush_bytes: 48 << 20,
            most_tail_bytes: 100 << 20,
            keep_old_files: Duration::from_secs(3600),
            archive: None,
            log: LogOptions::default(),
        }
    }
}

pub(crate) struct Shared {
    pub log: Box<dyn Log>,
    pub disk: Arc<dyn Disk>,
    index_folder: PathBuf,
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

    pub fn runs_folder(&self, stream: StreamId) -> PathBuf {
        self.index_folder.join(stream.to_string())
    }

    /// Says whether any remain.
    pub fn remove_runs(&self, stream: StreamId, is_unwanted: impl Fn(&PathBuf) -> bool) -> Result<bool> {
        let entries = std::fs::read_dir(self.runs_folder(stream)).into_iter().flatten().flatten();
        let (unwanted, kept): (Vec<_>, Vec<_>) = entries.map(|entry| entry.path()).partition(is_unwanted);
        unwanted.iter().try_for_each(|path| self.disk.remove(path)).context("removing a key index")?;
        Ok(!kept.is_empty())
    }

    pub fn is_open(&self, stream: StreamId) -> bool {
        self.open_ids.read().contains(&stream)
    }
}

pub struct Streams {
    pub(crate) shared: Arc<Shared>,
    storage: TableStorage,
    streams: RwLock<BTreeMap<StreamId, Arc<Stream>>>,
    /// The tables of deleted streams that the archive still has files of.
    pub(crate) left_in_archive: Mutex<Vec<Table>>,
}

impl Streams {
    /// Brings each stream back from its manifest and the log.
    pub async fn open(
        disk: Arc<dyn Disk>,
        folder: &Path,
        options: StreamOptions,
        definitions: Vec<Definition>,
    ) -> Result<Self> {
        let storage = TableStorage::local(disk.clone(), &folder.join(TABLES_FOLDER), options.archive.clone())?;
        let mut states = BTreeMap::new();
        for definition in definitions {
            let (id, table) = (definition.id, storage.table(&definition.location));
            let state = State::load(Arc::new(definition), &table).await?;
            check_archive(storage.archive(), &table, &state.manifest).await?;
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
            let stream = Stream::new(shared.clone(), table, state);
            match stream.follow(stream.definition()).await {
                Err(error) if matches!(error.kind, ErrorKind::DiskFull | ErrorKind::Unavailable) => {
                    let name = &stream.definition().gate.object.name;
                    let error = error.within(format_args!("`{name}` takes no writes until it can follow its contract"));
                    tracing::warn!("{error}");
                    stream.state.lock().behind = Some(error);
                }
                outcome => outcome?,
            }
            streams.insert(id, stream);
        }
        Ok(Self { shared, storage, streams: RwLock::new(streams), left_in_archive: Mutex::default() })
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
        let state = State::load(definition.clone(), &table).await?;
        let stream = Stream::new(self.shared.clone(), table, state);
        stream.follow(definition).await?;
        self.shared.open_ids.write().insert(id);
        self.streams.write().insert(id, stream.clone());
        Ok(stream)
    }

    /// Removes the stream and its files.
    pub async fn delete(&self, id: StreamId) -> Result<()> {
        let Some(stream) = self.streams.write().remove(&id) else { return Ok(()) };
        self.shared.open_ids.write().remove(&id);
        stream.close().await;
        self.erase(id, stream.table.location()).await
    }

    /// Removes whatever files a deleted stream still has, as after a crash. Those in the archive go in the background.
    pub async fn erase(&self, id: StreamId, location: &str) -> Result<()> {
        let table = self.storage.table(location);
        self.shared.remove_runs(id, |_| true)?;
        let _ = std::fs::remove_dir(self.shared.runs_folder(id));
        match table.erase().await? {
            Some(address) if table.archive().is_some_and(|archive| archive.address() == address) => {
                self.left_in_archive.lock().push(table);
            }
            Some(address) => {
                tracing::warn!("the deleted {location} keeps its files in {address}, which is not --archive")
            }
            None => {}
        }
        Ok(())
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

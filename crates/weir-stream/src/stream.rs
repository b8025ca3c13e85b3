//! One stream: its state, its writer, and the contract that it follows.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use weir_contract::Contract;
use weir_core::{Error, ErrorKind, Lsn, Result, StreamId};
use weir_quality::{Folds, Gate};
use weir_store::log::Lane;
use weir_store::table::{Manifest, Table};

use crate::index::Index;
use crate::references::ReferenceCache;
use crate::shape::Shape;
use crate::streams::Shared;
use crate::tail::{Entry, Tail};
use crate::tidy::Tidiness;
use crate::{Cursor, Snapshot, layout};

#[derive(Debug)]
pub struct Definition {
    pub id: StreamId,
    pub location: String,
    pub contract: Arc<Contract>,
    pub gate: Arc<Gate>,
}

pub struct Stream {
    pub(crate) shared: Arc<Shared>,
    pub(crate) table: Table,
    pub(crate) state: Mutex<State>,
    /// The owner of all the stream's partitions: keys are checked and commits are ordered under this lock.
    pub(crate) writer: tokio::sync::Mutex<Writer>,
    /// Held by whoever is about to commit a new manifest.
    pub(crate) maintenance: tokio::sync::Mutex<Tidiness>,
    /// The latest commit, durable or not.
    pub(crate) appended: watch::Sender<Lsn>,
    pub(crate) references: ReferenceCache,
    pub(crate) gathering: crate::gather::Gathering,
}

pub(crate) struct State {
    pub definition: Arc<Definition>,
    pub shape: Arc<Shape>,
    pub manifest: Arc<Manifest>,
    pub tail: Tail,
    /// A new stream has no manifest in storage until it first follows its contract.
    is_stored: bool,
    /// Why the stream could not follow its contract at start. It is read as it was, and takes no writes until it has.
    pub behind: Option<Error>,
}

/// Ahead of every snapshot: it counts commits that are not durable yet.
#[derive(Default)]
pub(crate) struct Writer {
    /// By lane. Empty while the stream takes no writes: before it follows its contract, and once it is deleted.
    pub indexes: Vec<Index>,
    pub arrival: i64,
    /// No record in quarantine arrived later than this.
    pub last_refusal: i64,
    pub folds: Folds,
    pub undeclared: BTreeSet<String>,
}

impl State {
    /// Reads the stream's manifest, or makes its first.
    pub async fn load(definition: Arc<Definition>, table: &Table) -> Result<Self> {
        let stored = table.recover().await?;
        let is_stored = stored.is_some();
        let manifest = match stored {
            Some(manifest) => manifest,
            None if table.list().await?.is_empty() => {
                Manifest { layout: layout::derive(&definition.gate, None, &BTreeSet::new())?, ..Manifest::default() }
            }
            None => {
                return Err(Error::new(ErrorKind::Damaged, format!("{} has files but no manifest", table.location())));
            }
        };
        Ok(Self {
            definition,
            shape: Arc::new(Shape::new(manifest.layout.clone())),
            manifest: Arc::new(manifest),
            tail: Tail::default(),
            is_stored,
            behind: None,
        })
    }

    pub fn snapshot(&self, table: &Table, through: Lsn) -> Snapshot {
        Snapshot {
            definition: self.definition.clone(),
            table: table.clone(),
            shape: self.shape.clone(),
            manifest: self.manifest.clone(),
            flushed: self.tail.flushed.iter().cloned().collect(),
            tail: self.tail.entries.iter().take_while(|entry| entry.lsn <= through).cloned().collect(),
        }
    }
}

impl Stream {
    /// It takes no writes until it follows a definition.
    pub(crate) fn new(shared: Arc<Shared>, table: Table, state: State) -> Arc<Self> {
        shared.tail_changed(0, state.tail.bytes);
        Arc::new(Self {
            appended: watch::Sender::new(state.tail.entries.back().map_or(Lsn(0), |entry| entry.lsn)),
            shared,
            table,
            state: Mutex::new(state),
            writer: Default::default(),
            maintenance: Default::default(),
            references: Default::default(),
            gathering: Default::default(),
        })
    }

    pub fn definition(&self) -> Arc<Definition> {
        self.state.lock().definition.clone()
    }

    /// Holds every record that has been acknowledged.
    pub fn snapshot(&self) -> Snapshot {
        // Asked under the lock, or acknowledged commits could be merged with later ones, and be left out with them.
        let state = self.state.lock();
        state.snapshot(&self.table, self.shared.log.durable())
    }

    /// Refuses a contract that the stream could not follow.
    pub fn could_follow(&self, gate: &Gate) -> Result<()> {
        layout::derive(gate, Some(&self.state.lock().shape.layout), &BTreeSet::new()).map(drop)
    }

    /// Holds new records to another contract. Writes wait if stored rows have to be rewritten; reads do not.
    pub async fn follow(&self, definition: Arc<Definition>) -> Result<()> {
        self.follow_under(&mut *self.maintenance.lock().await, definition).await
    }

    pub(crate) async fn follow_under(&self, tidiness: &mut Tidiness, definition: Arc<Definition>) -> Result<()> {
        if definition.gate.object.settings.archive_after.is_some() && self.table.archive().is_none() {
            tracing::warn!(stream = self.table.location(), "`archiveAfter` moves nothing without `serve --archive`");
        }
        tidiness.contract_changed();
        let mut writer = self.writer.lock().await;
        let latest = *self.appended.borrow();
        self.shared.log.wait(latest).await?;
        let before = self.snapshot();
        let layout = layout::derive(&definition.gate, Some(&before.shape.layout), &before.undeclared())?;
        let change = async {
            if layout == before.shape.layout && self.state.lock().is_stored {
                return Ok(None);
            }
            // The log holds rows in the old layout, so they go to files first.
            let lsn = self.freeze(&mut writer);
            self.write_tail(lsn).await?;
            self.thaw(&mut writer);
            let manifest = self.snapshot().migrated(layout, &definition.gate).await?;
            self.table.commit(&manifest).await.map(|()| Some(manifest))
        };
        let changed = self.change_table(change).await;
        // A start could then find either layout, and would not know which one later commits have.
        let changed = changed.inspect_err(|_| writer.indexes.retain(|_| !self.table.is_in_doubt()))?;
        {
            let mut state = self.state.lock();
            (state.definition, state.is_stored, state.behind) = (definition, true, None);
            if let Some(manifest) = changed {
                state.tail.flushed.clear();
                (state.shape, state.manifest) = (Arc::new(Shape::new(manifest.layout.clone())), Arc::new(manifest));
            }
        }
        let snapshot = self.snapshot();
        *writer = Writer::default();
        let folder = self.shared.runs_folder(snapshot.definition.id);
        let index = |lane| Index::new(lane, &snapshot, self.shared.disk.clone(), &folder);
        let indexes =
            crate::compute(!snapshot.tail.is_empty(), || Lane::ALL.into_iter().map(index).collect::<Result<_>>())?;
        let Manifest { arrival, folds, undeclared, .. } = snapshot.manifest_without_files();
        *writer = Writer {
            indexes,
            arrival,
            last_refusal: if snapshot.pending() > 0 { arrival } else { 0 },
            folds,
            undeclared,
        };
        self.appended.send_modify(|_| {});
        Ok(())
    }

    /// Every change to the table runs in this, under `maintenance`, so that one that fails leaves nothing behind.
    pub(crate) async fn change_table<T>(&self, change: impl Future<Output = Result<T>>) -> Result<T> {
        let roll_back = || async {
            let committed = self.state.lock().manifest.clone();
            self.table.roll_back(&committed).await
        };
        // If the last one could not be undone at the time, it is now.
        roll_back().await?;
        let outcome = change.await;
        if outcome.is_err() {
            let _ = roll_back().await;
        }
        outcome
    }

    /// Once this returns, nothing more is written to a deleted stream's files.
    pub(crate) async fn close(&self) {
        let _maintenance = self.maintenance.lock().await;
        self.writer.lock().await.indexes.clear();
        let tail = std::mem::take(&mut self.state.lock().tail);
        self.shared.tail_changed(tail.bytes, 0);
        self.appended.send_modify(|_| {});
    }

    /// Returns a snapshot once the stream has a durable change at or past `cursor`. `None` if it is deleted.
    pub async fn wait_past(&self, cursor: &Cursor) -> Result<Option<Snapshot>> {
        let mut appended = self.appended.subscribe();
        self.state.lock().tail.is_followed = true;
        loop {
            let lsn = *appended.borrow_and_update();
            self.shared.log.wait(lsn).await?;
            let snapshot = self.snapshot();
            if snapshot.end() != *cursor {
                return Ok(Some(snapshot));
            }
            if !self.shared.is_open(snapshot.definition.id) || appended.changed().await.is_err() {
                return Ok(None);
            }
        }
    }

    /// Appends to the log and the tail as one step, so that the log is never trimmed past a commit that the tail lacks.
    pub(crate) fn append(&self, commit: weir_store::log::Commit) -> Result<Lsn> {
        let mut state = self.state.lock();
        let lsn = self.shared.log.append(&commit)?;
        let State { tail, shape, .. } = &mut *state;
        let before = tail.bytes;
        tail.push(Entry::new(lsn, commit), self.shared.log.durable(), shape);
        self.shared.tail_changed(before, tail.bytes);
        self.appended.send_replace(lsn);
        Ok(lsn)
    }
}

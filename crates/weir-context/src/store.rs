//! Writers see what is on its way to disk, and readers only what has arrived. Locks are taken in this order: `queue`,
//! `projection`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use futures::TryStreamExt;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{oneshot, watch};
use weir_core::{Context, Result, clock};

use crate::checkpoint::Checkpoint;
use crate::projection::Projection;
use crate::transaction::{Step, Transaction};
use crate::{Concerns, Entity, Interest, Journal, Mark, Name, Watch};

/// A checkpoint is written after this many changes, or twice as many as there are entities if that is more.
const CHANGES_PER_CHECKPOINT: u64 = 200_000;

pub struct Store {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) projection: RwLock<Projection>,
    queue: Mutex<Queue>,
    is_committing: watch::Sender<bool>,
    checkpoint: PathBuf,
    /// How far the last checkpoint reaches. It is locked while one is written.
    saved: Arc<tokio::sync::Mutex<u64>>,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// For each id with changes that are not durable yet: the last commit that has one, and its entities after it.
    pub ahead: HashMap<Arc<str>, (u64, Vec<Arc<Entity>>)>,
    pub watches: BTreeMap<Arc<str>, Arc<Watch>>,
    pub last_serial: u64,
    last_at: i64,
    last_durable_at: i64,
    /// The commit that is being gathered.
    next: Commit,
}

#[derive(Default)]
struct Commit {
    number: u64,
    steps: Vec<Step>,
    marks: Vec<Mark>,
    waiting: Vec<oneshot::Sender<Result<()>>>,
}

impl Queue {
    fn close_commit(&mut self) -> Commit {
        let next = Commit { number: self.next.number + 1, ..Commit::default() };
        std::mem::replace(&mut self.next, next)
    }
}

impl Store {
    pub async fn open(journal: Arc<dyn Journal>, checkpoint: PathBuf) -> Result<Arc<Self>> {
        let (mut projection, mut last_at) = (Projection::default(), 0);
        if let Some((head, saved)) = Checkpoint::read(&checkpoint)
            && (1..=journal.end()).contains(&head.end)
            && let Some(records) = journal.read(head.end - 1, None).await?.0.try_next().await?
            && records.first().is_some_and(|last| last.at == head.last_at)
        {
            (projection, last_at) = (saved, head.last_at);
        }
        let saved = Arc::new(projection.end.into());
        let (mut changes, _) = journal.read(projection.end, None).await?;
        while let Some(records) = changes.try_next().await? {
            for record in records {
                let change = record.change()?;
                let after = change.apply(projection.entities.get(&change.serial).map(Arc::as_ref));
                projection.take(&change, after.map(Arc::new));
                last_at = change.at;
            }
        }
        let last_serial = projection.entities.keys().next_back().copied().unwrap_or(0);
        let queue = Mutex::new(Queue { last_serial, last_at, last_durable_at: last_at, ..Queue::default() });
        let (projection, is_committing) = (projection.into(), watch::Sender::new(false));
        Ok(Arc::new(Self { journal, projection, queue, is_committing, checkpoint, saved }))
    }

    /// The oldest with this id.
    pub fn get(&self, id: &str) -> Option<Arc<Entity>> {
        self.projection.read().with_id(id).next().cloned()
    }

    pub fn with_id(&self, id: &str) -> Vec<Arc<Entity>> {
        self.projection.read().with_id(id).cloned().collect()
    }

    /// Those that entities have, or had when they were deleted.
    pub fn types(&self) -> BTreeSet<Name> {
        self.projection.read().types.keys().cloned().collect()
    }

    /// The offset after the last change that readers can see.
    pub fn end(&self) -> u64 {
        self.projection.read().end
    }

    /// A number that rises whenever one of these changes, and now and then when none does.
    pub fn version_of(&self, concerns: &Concerns) -> u64 {
        self.projection.read().ages.newest(concerns)
    }

    /// What a transaction last committed under this name.
    pub fn mark(&self, name: &str) -> Option<String> {
        self.journal.mark(name)
    }

    /// From now on, each change that is of interest names `subscriber`. This ends an earlier watch of that name.
    pub fn watch(&self, subscriber: &str, interest: Interest) -> Arc<Watch> {
        let mut queue = self.queue.lock();
        let watch = match queue.watches.get(subscriber) {
            Some(earlier) => earlier.with_interest(interest),
            None => Watch::new(interest, self.end()),
        };
        let watch = Arc::new(watch);
        queue.watches.insert(subscriber.into(), watch.clone());
        watch
    }

    pub fn unwatch(&self, subscriber: &str) {
        self.queue.lock().watches.remove(subscriber);
    }

    /// Makes all of the changes or, if `work` fails, none. Returns once they are durable, and so is all that `work` saw.
    /// No other write runs during `work`.
    pub async fn write<T>(
        self: &Arc<Self>,
        producer: &Arc<str>,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let (outcome, durable) = {
            let mut queue = self.queue.lock();
            queue.last_at = clock::now_micros().max(queue.last_at + 1);
            let at = queue.last_at;
            let mut transaction = Transaction::new(self, &mut queue, producer, at);
            let outcome = work(&mut transaction);
            let (steps, touched, mark) = if outcome.is_ok() { transaction.finish() } else { Default::default() };
            if steps.is_empty() && mark.is_none() && queue.ahead.is_empty() {
                return outcome;
            }
            let (number, (sender, durable)) = (queue.next.number, oneshot::channel());
            queue.ahead.extend(touched.into_iter().map(|(id, entities)| (id, (number, entities))));
            queue.next.steps.extend(steps);
            queue.next.marks.extend(mark);
            queue.next.waiting.push(sender);
            if !*self.is_committing.borrow() {
                self.is_committing.send_replace(true);
                tokio::spawn(self.clone().commit_all());
            }
            (outcome, durable)
        };
        durable.await.context("writing entities")??;
        outcome
    }

    async fn commit_all(self: Arc<Self>) {
        loop {
            // Requests that have arrived get into this commit.
            tokio::task::yield_now().await;
            let mut commit = {
                let mut queue = self.queue.lock();
                if queue.next.waiting.is_empty() {
                    self.is_committing.send_replace(false);
                    return;
                }
                queue.close_commit()
            };
            let records: Vec<_> = commit.steps.iter_mut().map(|step| std::mem::take(&mut step.record)).collect();
            let is_void = records.is_empty() && commit.marks.is_empty();
            let outcome = if is_void { Ok(()) } else { self.journal.append(&records, commit.marks).await };
            if outcome.is_ok() {
                self.publish(commit.number, commit.steps);
            } else {
                // What was gathered meanwhile builds on changes that did not happen.
                let mut queue = self.queue.lock();
                commit.waiting.extend(queue.close_commit().waiting);
                queue.ahead.clear();
            }
            commit.waiting.into_iter().for_each(|waiting| _ = waiting.send(outcome.clone()));
        }
    }

    fn publish(&self, number: u64, steps: Vec<Step>) {
        let Some(last_at) = steps.last().map(|step| step.change.at) else { return };
        let mut projection = self.projection.write();
        for Step { change, after, watches, .. } in steps {
            projection.take(&change, after);
            watches.iter().for_each(|watch| watch.announce(projection.end));
        }
        let (end, period) = (projection.end, CHANGES_PER_CHECKPOINT.max(2 * projection.entities.len() as u64));
        drop(projection);
        let mut queue = self.queue.lock();
        queue.ahead.retain(|_, (commit, _)| *commit > number);
        queue.last_durable_at = last_at;
        drop(queue);
        if let Some(saved) = self.saved.clone().try_lock_owned().ok().filter(|saved| end - **saved >= period) {
            self.save(saved, last_at);
        }
    }

    fn save(&self, mut saved: tokio::sync::OwnedMutexGuard<u64>, last_at: i64) {
        let projection = self.projection.read();
        let (checkpoint, path) = (Checkpoint::of(&projection, last_at), self.checkpoint.clone());
        *saved = projection.end;
        tokio::task::spawn_blocking(move || {
            if let Err(error) = checkpoint.write(&path) {
                tracing::warn!(%error, "cannot save the entities' checkpoint, so the next start will take longer");
            }
            drop(saved);
        });
    }

    /// Waits for writes in flight, and saves a checkpoint.
    pub async fn close(&self) {
        let _ = self.is_committing.subscribe().wait_for(|is_committing| !is_committing).await;
        let saved = self.saved.clone().lock_owned().await;
        if *saved != self.end() {
            let last_at = self.queue.lock().last_durable_at;
            self.save(saved, last_at);
            drop(self.saved.lock().await);
        }
    }
}

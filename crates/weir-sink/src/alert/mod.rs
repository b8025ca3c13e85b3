//! Turns a stream's changes into episodes, each of which fires once and resolves once.
//!
//! The open episodes in `system.alerts` are what people have been told. The tracker is what the stream says, and is
//! rebuilt from it. Where the two differ for any reason but a live row, they are brought together without a page.

mod episode;
mod herald;
mod rule;
mod tracker;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use foldhash::HashMap;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use weir_core::{Result, StreamId, clock};
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Stream};

pub use self::episode::ALERTS_CONTRACT;
pub(crate) use self::episode::Episode;
pub use self::herald::Herald;
use self::rule::Rule;
pub use self::rule::check_alert;
pub(crate) use self::rule::column_named;
use self::tracker::{Tracker, Verdict};
use crate::Alert;
use crate::follower::{Changes, Follower};
use crate::records::{self, cursor_text};

const MOST_CHANGES: usize = 8192;
/// With no episode to write, a commit only saves reading the same changes again after a crash.
const MARK_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Watch {
    pub pipeline: String,
    pub alert: Alert,
    pub source: Arc<Stream>,
    pub alerts: Arc<Stream>,
    /// A file that shortens the next start, and may be lost.
    pub checkpoint: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    /// New whenever the stream or the condition is.
    id: String,
    watches: (StreamId, Option<String>, Option<Vec<String>>),
    #[serde(with = "cursor_text")]
    cursor: Cursor,
}

pub struct Watcher {
    watch: Watch,
    follower: Follower,
    memory: Option<Memory>,
    lag: u64,
}

struct Memory {
    progress: Progress,
    rule: Rule,
    tracker: Tracker,
    /// By series.
    open: HashMap<String, Episode>,
    /// Series to look at when the commit ends, which may delete a row and add its successor.
    unsettled: IndexSet<String>,
    commit_time: i64,
    unwritten: Vec<Episode>,
    marked_at: Instant,
}

impl Watch {
    fn mark(&self) -> String {
        format!("alert {}", self.pipeline)
    }

    /// Fixes which changes are history, unless that is done. Those stored from now on are live.
    pub async fn open(&self) -> Result<()> {
        self.begin().await.map(drop)
    }

    async fn begin(&self) -> Result<Progress> {
        let watches = (self.source.definition().id, self.alert.when.clone(), self.alert.by.clone());
        let marked: Option<Progress> = records::marked(&self.alerts.snapshot(), &self.mark())?;
        if let Some(progress) = marked.filter(|progress| progress.watches == watches) {
            return Ok(progress);
        }
        let progress = Progress { id: uuid::Uuid::new_v4().to_string(), watches, cursor: self.source.snapshot().end() };
        self.commit(&[], &progress).await.map(|()| progress)
    }

    /// For an alert that is deleted: resolves its episodes, so that nobody waits for that in vain.
    pub async fn close(&self) -> Result<()> {
        let resolved: Vec<_> = self.open_episodes().await?.into_values().map(Episode::resolved).collect();
        let _ = std::fs::remove_file(&self.checkpoint);
        self.commit(&resolved, &()).await
    }

    async fn commit(&self, episodes: &[Episode], progress: &(impl Serialize + Sync)) -> Result<()> {
        records::commit(&self.alerts, episodes, records::mark_of(&self.mark(), progress)?).await
    }

    async fn open_episodes(&self) -> Result<HashMap<String, Episode>> {
        let mut open = HashMap::default();
        records::replay(&self.alerts, |episode: Episode, _| match episode.resolved_at {
            _ if episode.pipeline != self.pipeline => {}
            None => drop(open.insert(episode.series.clone(), episode)),
            Some(_) => drop(open.remove(&episode.series)),
        })
        .await?;
        Ok(open)
    }
}

impl Watcher {
    pub fn new(watch: Watch) -> Self {
        Self { follower: Follower::new(&watch.source), watch, memory: None, lag: 0 }
    }

    async fn recall(&mut self) -> Result<Memory> {
        let (watch, snapshot) = (&self.watch, self.watch.source.snapshot());
        let (progress, rule) =
            (watch.begin().await?, Rule::new(&watch.pipeline, &watch.alert, &snapshot.definition.gate.object)?);
        let identity = format!("{} {} {}", progress.id, snapshot.generation(), rule.identity());
        let mut tracker = Tracker::load(&watch.checkpoint, identity, rule.decider, &progress.cursor);
        while tracker.cursor != progress.cursor {
            let changes = self.follower.read(&tracker.cursor, Some(&progress.cursor), MOST_CHANGES).await?;
            rule.each_row(&changes, |_, row| drop(tracker.follow(row)))?;
            tracker.cursor = changes.to;
            tokio::task::yield_now().await;
        }
        let open = watch.open_episodes().await?;
        let unsettled = open.keys().cloned().chain(tracker.firing().map(str::to_owned)).collect();
        let mut memory = Memory {
            progress,
            rule,
            tracker,
            open,
            unsettled,
            commit_time: 0,
            unwritten: Vec::new(),
            marked_at: Instant::now(),
        };
        memory.settle(watch);
        Ok(memory)
    }
}

impl Memory {
    fn take(&mut self, changes: &Changes, watch: &Watch) -> Result<()> {
        let are_backfill = changes.are_backfill(&changes.from.start());
        let (rule, mut to_tell) = (self.rule.clone(), Ok(()));
        rule.each_row(changes, |at, row| {
            if std::mem::replace(&mut self.commit_time, row.stored_at) != row.stored_at {
                self.settle(watch);
            }
            let (vacated, verdict) = self.tracker.follow(row);
            self.unsettled.extend(vacated.map(|series| series.to_string()));
            let is_live = !are_backfill[at] && rule.is_timely(row);
            match (verdict, self.open.get(row.series)) {
                (Verdict::Unchanged, _) | (Verdict::Clear, None) => {}
                (Verdict::Holds, Some(episode)) if episode.notified => {}
                // A window of the backfill that only turns final is no news.
                (Verdict::Holds, Some(_)) if row.supersedes.is_some() && row.is_final == Some(true) => {}
                (Verdict::Holds, _) if is_live => {
                    let episode = self.open.remove(row.series).unwrap_or_else(|| self.episode(row.series, watch));
                    match rule.told(episode, changes, at) {
                        Ok(episode) => self.keep(episode),
                        Err(error) => to_tell = Err(error),
                    }
                }
                (Verdict::Clear, _) if is_live => {
                    self.unwritten.extend(self.open.remove(row.series).map(Episode::resolved))
                }
                _ => drop(self.unsettled.insert(row.series.to_owned())),
            }
        })?;
        self.progress.cursor = changes.to.clone();
        self.tracker.cursor = changes.to.clone();
        to_tell
    }

    /// Brings the episodes of the unsettled series in line with the tracker, and pages nobody.
    fn settle(&mut self, watch: &Watch) {
        for series in std::mem::take(&mut self.unsettled) {
            if self.tracker.firing_since(&series).is_none() {
                self.unwritten.extend(self.open.remove(&series).map(Episode::resolved));
            } else if !self.open.contains_key(&series) && !self.rule.is_per_row {
                self.keep(self.episode(&series, watch));
            }
        }
    }

    fn episode(&self, series: &str, watch: &Watch) -> Episode {
        let started_at = clock::to_rfc3339(self.tracker.firing_since(series).unwrap_or(self.commit_time));
        Episode::unannounced(&watch.pipeline, &watch.source.definition().gate.object.name, series, started_at)
    }

    fn keep(&mut self, episode: Episode) {
        self.unwritten.push(episode.clone());
        self.open.insert(episode.series.clone(), episode);
    }
}

#[async_trait]
impl Consumer for Watcher {
    async fn step(&mut self) -> Result<Wait> {
        let definition = self.watch.source.definition();
        let mut memory = match self.memory.take().filter(|memory| memory.rule.fits(&definition.gate.object)) {
            Some(memory) => memory,
            None => self.recall().await?,
        };
        let changes = self.follower.read(&memory.progress.cursor, None, MOST_CHANGES).await?;
        memory.take(&changes, &self.watch)?;
        self.lag = changes.to.distance_to(&self.watch.source.snapshot().end());
        if changes.len() < MOST_CHANGES || self.lag == 0 {
            memory.settle(&self.watch);
        }
        if !memory.unwritten.is_empty()
            || memory.marked_at.elapsed() >= MARK_EVERY
            || memory.tracker.is_due_a_checkpoint()
        {
            self.watch.commit(&std::mem::take(&mut memory.unwritten), &memory.progress).await?;
            memory.marked_at = Instant::now();
            memory.tracker.save_if_due(&self.watch.checkpoint);
        }
        self.memory = Some(memory);
        Ok(if self.lag > 0 { Wait::not_at_all() } else { Wait::past(&self.watch.source, &changes.to) })
    }

    fn lag(&self) -> u64 {
        self.lag
    }
}

//! Takes one subscription's notifications to its receiver: in order, and each until it is taken or refused. What counts
//! as which, when to try again and what to record are as for any sink.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use weir_context::{Record, Records, Store, Watch};
use weir_core::{Error, Result, clock};
use weir_sink::{Attempts, Delivery, Failure, State, Stretch};
use weir_stream::consumer::{Consumer, Wait};

use crate::fault::Fault;
use crate::host::{Document, Host};
use crate::subscriptions::{Ledger, News, Plan, Progress};

/// How often an idle courier moves its offset past changes that are not for it.
const SKIP_EVERY: Duration = Duration::from_secs(1);
const JOURNAL: &str = "system.entity_changes";

pub(crate) struct Courier {
    pub host: Arc<dyn Host>,
    pub store: Arc<Store>,
    pub ledger: Arc<Ledger>,
    pub watch: Arc<Watch>,
    pub plan: Plan,
    pub document: Arc<Document>,
    pub progress: Arc<Mutex<Progress>>,
    pub round: Round,
}

/// What a courier has in hand from one step to the next.
#[derive(Default)]
pub(crate) struct Round {
    attempts: Attempts,
    /// The changes of the notification that is being tried.
    group: Vec<Record>,
    outbox: Option<Outbox>,
}

struct Outbox {
    unread: Records,
    read: VecDeque<Record>,
    end: u64,
}

impl Outbox {
    /// One request's changes go together, so a notification holds the same ones after a restart.
    async fn next_group(&mut self, most: usize) -> Result<Vec<Record>> {
        let mut group: Vec<Record> = Vec::new();
        while group.len() < most {
            let Some(next) = self.read.front() else {
                let Some(records) = self.unread.try_next().await? else { break };
                self.read.extend(records);
                continue;
            };
            if group.iter().any(|other| other.at != next.at || other.id == next.id) {
                break;
            }
            group.extend(self.read.pop_front());
        }
        Ok(group)
    }
}

impl Courier {
    /// Takes the next notification in hand, or else waits a while for one.
    async fn pick_up(&mut self) -> Result<()> {
        // The end is read first: all news before it has been announced.
        let (end, offset) = (self.store.end(), self.progress.lock().offset);
        let mut outbox = match self.round.outbox.take() {
            Some(outbox) => outbox,
            None if self.watch.has_news_past(offset) => {
                let (unread, end) = self.store.outbox(&self.document.id, offset).await?;
                Outbox { unread: unread.fuse().boxed(), read: VecDeque::new(), end }
            }
            None => {
                self.progress.lock().offset = end.max(offset);
                let _ = tokio::time::timeout(SKIP_EVERY, self.watch.news_past(offset)).await;
                return Ok(());
            }
        };
        self.round.group = outbox.next_group(self.plan.most_per_notice).await?;
        match self.round.group.is_empty() {
            true => self.progress.lock().offset = outbox.end,
            false => self.round.outbox = Some(outbox),
        }
        Ok(())
    }

    /// Settles the notification in hand, or fails with why it must be tried again.
    async fn deliver(&mut self) -> Result<()> {
        let (Some(first), Some(last)) = (self.round.group.first(), self.round.group.last()) else { return Ok(()) };
        let (at, offsets) = (first.at, [first.offset, last.offset + 1]);
        if !self.plan.is_active {
            // What was owed when it was paused waits for the courier that an update will start.
            self.round.outbox = None;
            std::future::pending::<()>().await;
        }
        let progress = self.progress.lock().clone();
        let since_last = progress.last_change_at.map(|last| Duration::from_micros(at.abs_diff(last)));
        let is_throttled = since_last.is_some_and(|time| time < self.plan.throttling);
        if !(is_throttled || self.plan.is_oneshot && progress.is_spent(&self.document)) {
            let mut news = Vec::new();
            for record in &self.round.group {
                let (change, before) = (record.change()?, record.entity_before()?.map(Arc::new));
                let after = change.apply(before.as_deref()).map(Arc::new);
                news.extend(after.or(before.clone()).map(|entity| News { change: Some(change), before, entity }));
            }
            // An outage may be long, and the outbox holds a snapshot of the journal.
            let outbox = self.round.outbox.take();
            self.attempt(&offsets[0].to_string(), offsets, &news).await?;
            (self.round.outbox, self.progress.lock().last_change_at) = (outbox, Some(at));
        }
        self.progress.lock().offset = offsets[1];
        self.round.group.clear();
        Ok(())
    }

    /// A round that fails is not repeated, since the next has newer values.
    async fn send_all(&mut self, now: i64) -> Result<()> {
        let (store, selection) = (self.store.clone(), self.plan.interest.selection.clone());
        let (mut entities, end) = (store.select(&selection), store.end());
        self.progress.lock().offset = end;
        for part in 0.. {
            let some = entities.by_ref().take(self.plan.most_per_notice);
            match some.map(|entity| News { change: None, before: None, entity }).collect::<Vec<_>>() {
                news if news.is_empty() => break,
                news => self.attempt(&format!("{now}-{part}"), [end; 2], &news).await?,
            }
        }
        Ok(())
    }

    /// Fails unless the notification is taken, or refused for good.
    async fn attempt(&mut self, key: &str, [from, to]: [u64; 2], news: &[News]) -> Result<()> {
        {
            let mut progress = self.progress.lock();
            (progress.sent, progress.last_attempt) = (progress.sent + 1, Some(clock::now_micros()));
        }
        let (route, count) = (format!("{:x}", self.document.created_at), news.len() as u64);
        let stretch = Stretch { from: from.into(), to: to.into() };
        let mut row = Delivery {
            id: format!("{route}-{key}"),
            ..Delivery::new(&self.document.id, &route, JOURNAL, stretch, count)
        };
        let outcome = match self.plan.notices.request(&self.store, &row.id, news) {
            Err(fault) => Err(Failure { is_refusal: true, ..Error::invalid(fault.detail).into() }),
            Ok(request) => self.host.deliver(request, self.document.is_trusted, self.plan.timeout).await,
        };
        if self.round.attempts.note(&outcome, &mut row) {
            let is_given_up = row.state == State::Retrying && self.plan.interval.is_some();
            row.state = if is_given_up { State::Expired } else { row.state };
            self.ledger.unrecorded.lock().push(row);
        }
        let (mut progress, now) = (self.progress.lock(), clock::now_micros());
        let Failure { error, is_refusal, .. } = match outcome {
            Err(failure) => failure,
            Ok(status) => {
                (progress.last_success, progress.failed_in_a_row) = (Some((now, status.as_u16())), 0);
                progress.delivered += count;
                return Ok(());
            }
        };
        (progress.failed, progress.failed_in_a_row) = (progress.failed + 1, progress.failed_in_a_row + 1);
        progress.last_failure = Some((now, Fault::from(error.clone()).detail));
        if is_refusal {
            (progress.refused, progress.last_refusal) = (progress.refused + count, Some(error.message));
            return Ok(());
        }
        self.round.attempts.hold_for(self.plan.cooldown);
        Err(error)
    }
}

#[async_trait]
impl Consumer for Courier {
    async fn step(&mut self) -> Result<Wait> {
        if let Some(interval) = self.plan.interval.filter(|_| self.plan.is_active) {
            tokio::time::sleep(interval).await;
            self.round.attempts.wait().await;
            let now = clock::now_micros();
            if self.plan.interest.expires_at.is_some_and(|expiry| expiry <= now) {
                return Ok(Wait::default());
            }
            return self.send_all(now).await.map(|()| Wait::not_at_all());
        }
        self.round.attempts.wait().await;
        if self.round.group.is_empty() {
            self.pick_up().await?;
        }
        self.deliver().await.map(|()| Wait::not_at_all())
    }

    fn lag(&self) -> u64 {
        let progress = self.progress.lock().clone();
        progress.lag(&self.watch, &self.store)
    }
}

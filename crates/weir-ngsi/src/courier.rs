//! Takes one subscription's notifications to its receiver: in order, and each until it is taken or refused.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use parking_lot::Mutex;
use weir_context::{Record, Store, Watch};
use weir_core::{Result, clock};

use crate::fault::Fault;
use crate::host::{Document, Host};
use crate::subscriptions::{News, Plan, Progress};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// How often an idle courier moves its offset past changes that are not for it.
const SKIP_EVERY: Duration = Duration::from_secs(1);
/// These say that the notification is at fault, so it would never be taken.
const REFUSALS: [u16; 4] = [400, 409, 413, 422];

pub(crate) struct Courier {
    pub host: Arc<dyn Host>,
    pub store: Arc<Store>,
    pub watch: Arc<Watch>,
    pub plan: Plan,
    pub document: Arc<Document>,
    pub progress: Arc<Mutex<Progress>>,
}

impl Courier {
    pub async fn run(self) {
        if let Some(interval) = self.plan.interval.filter(|_| self.plan.is_active) {
            return self.send_periodically(interval).await;
        }
        loop {
            // The end is read first: all news before it has been announced.
            let (end, offset) = (self.store.end(), self.progress.lock().offset);
            if !self.watch.has_news_past(offset) {
                self.progress.lock().offset = end.max(offset);
                let _ = tokio::time::timeout(SKIP_EVERY, self.watch.news_past(offset)).await;
            } else if let Err(error) = self.catch_up(offset).await {
                tracing::warn!(subscription = self.document.id, %error, "cannot read its notifications");
                tokio::time::sleep(LAST_RETRY).await;
            }
        }
    }

    /// One request's changes go together, so a notification holds the same ones after a restart.
    async fn catch_up(&self, from: u64) -> Result<()> {
        let (mut outbox, end) = self.store.outbox(&self.document.id, from).await?;
        let mut group: Vec<Record> = Vec::new();
        while let Some(records) = outbox.try_next().await? {
            for record in records {
                let is_apart = |other: &Record| other.at != record.at || other.id == record.id;
                if group.len() == self.plan.most_per_notice || group.iter().any(is_apart) {
                    self.deliver(&std::mem::take(&mut group)).await?;
                }
                group.push(record);
            }
        }
        self.deliver(&group).await?;
        self.progress.lock().offset = end;
        Ok(())
    }

    async fn deliver(&self, group: &[Record]) -> Result<()> {
        let (Some(first), Some(last)) = (group.first(), group.last()) else { return Ok(()) };
        if !self.plan.is_active {
            // What was owed when it was paused waits for the courier that an update will start.
            std::future::pending::<()>().await;
        }
        let progress = self.progress.lock().clone();
        let since_last = progress.last_change_at.map(|last| Duration::from_micros(first.at.abs_diff(last)));
        let is_throttled = since_last.is_some_and(|time| time < self.plan.throttling);
        if !(is_throttled || self.plan.is_oneshot && progress.is_spent(&self.document)) {
            let mut news = Vec::new();
            for record in group {
                let (change, before) = (record.change()?, record.entity_before()?.map(Arc::new));
                let after = change.apply(before.as_deref()).map(Arc::new);
                news.extend(after.or(before.clone()).map(|entity| News { change: Some(change), before, entity }));
            }
            let mut pause = FIRST_RETRY;
            while !self.attempt(&first.offset.to_string(), &news).await {
                tokio::time::sleep(pause.max(self.plan.cooldown)).await;
                pause = LAST_RETRY.min(pause * 2);
            }
            self.progress.lock().last_change_at = Some(first.at);
        }
        self.progress.lock().offset = last.offset + 1;
        Ok(())
    }

    /// A round that fails is not repeated, since the next has newer values.
    async fn send_periodically(&self, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            let now = clock::now_micros();
            if self.plan.interest.expires_at.is_some_and(|expiry| expiry <= now) {
                return;
            }
            self.progress.lock().offset = self.store.end();
            let mut entities = self.store.select(&self.plan.interest.selection);
            for part in 0.. {
                let some = entities.by_ref().take(self.plan.most_per_notice);
                let news: Vec<_> = some.map(|entity| News { change: None, before: None, entity }).collect();
                if news.is_empty() || !self.attempt(&format!("{now}-{part}"), &news).await {
                    break;
                }
            }
        }
    }

    /// Whether that is the end of it.
    async fn attempt(&self, key: &str, news: &[News]) -> bool {
        {
            let mut progress = self.progress.lock();
            (progress.sent, progress.last_attempt) = (progress.sent + 1, Some(clock::now_micros()));
        }
        let key = format!("{:x}-{key}", self.document.created_at);
        let outcome = match self.plan.notices.request(&self.store, &key, news) {
            Err(fault) => Err((fault.detail, true)),
            Ok(request) => match self.host.call(request, self.document.is_trusted, self.plan.timeout).await {
                Err(error) => Err((Fault::from(error).detail, false)),
                Ok(reply) if reply.status().is_success() => Ok(reply.status().as_u16()),
                Ok(reply) => {
                    let status = reply.status();
                    Err((format!("the receiver answered {status}"), REFUSALS.contains(&status.as_u16())))
                }
            },
        };
        let (mut progress, now) = (self.progress.lock(), clock::now_micros());
        match outcome {
            Ok(status) => {
                (progress.last_success, progress.failed_in_a_row) = (Some((now, status)), 0);
                true
            }
            Err((reason, is_final)) => {
                if progress.failed_in_a_row == 0 {
                    tracing::warn!(subscription = self.document.id, reason, "a notification failed");
                }
                progress.failed += 1;
                progress.failed_in_a_row += 1;
                progress.last_failure = Some((now, reason));
                is_final
            }
        }
    }
}

//! A source's way into its stream.

use std::sync::Arc;

use parking_lot::Mutex;
use weir_core::{Error, Result, clock};
use weir_stream::{Definition, Intake, Receipt, SOURCE_MARK, Taking};

use crate::preview::Viewer;
use crate::{Batch, Device, Host, Message, Opened, Received};

#[derive(Clone)]
pub struct Inlet {
    pub(crate) source: Arc<Opened>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) viewer: Option<Arc<Viewer>>,
}

/// The counts are since the server started.
#[derive(Debug, Clone, Default)]
pub struct Status {
    pub is_connected: bool,
    /// Its last attempt ended, and it has not connected since.
    pub is_failing: bool,
    pub lag: u64,
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    pub last_received_at: Option<i64>,
    pub error: Option<Error>,
}

/// A batch on its way to disk.
#[must_use = "nothing may be acknowledged before `wait` returns"]
pub struct Durable {
    commit: weir_stream::Durable,
    status: Arc<Mutex<Status>>,
}

impl Durable {
    pub async fn wait(self) -> Result<Receipt> {
        self.taking().await.map(|taking| taking.receipt)
    }

    /// As `wait`, and says which items were refused.
    pub async fn taking(self) -> Result<Taking> {
        let taking = self.commit.wait().await?;
        let (mut status, receipt) = (self.status.lock(), &taking.receipt);
        status.accepted += receipt.accepted;
        status.quarantined += receipt.quarantined;
        status.duplicates += receipt.duplicates;
        if receipt.received() > 0 {
            status.last_received_at = Some(clock::now_micros());
        }
        if !status.is_connected && receipt.received() > 0 {
            (status.is_connected, status.is_failing, status.error) = (true, false, None);
        }
        Ok(taking)
    }
}

impl Inlet {
    /// The connector's.
    pub fn name(&self) -> &str {
        &self.source.connector.name
    }

    pub fn source(&self) -> &Opened {
        &self.source
    }

    pub fn tenant(&self) -> &str {
        self.host.tenant()
    }

    pub fn host(&self) -> &Arc<dyn Host> {
        &self.host
    }

    pub(crate) fn stream(&self) -> Result<Arc<weir_stream::Stream>> {
        self.host.stream(&self.source.connector.stream)
    }

    /// The stream's contract as it is now.
    pub fn definition(&self) -> Result<Arc<Definition>> {
        Ok(self.stream()?.definition())
    }

    /// If so, nothing is stored, and the source must acknowledge, commit and create nothing upstream.
    pub fn is_preview(&self) -> bool {
        self.viewer.is_some()
    }

    fn mark_name(&self, part: &str) -> String {
        format!("{SOURCE_MARK}{} {} {part}", self.name(), self.source.origin)
    }

    pub async fn cursor(&self) -> Result<Option<String>> {
        self.cursor_of("").await
    }

    pub async fn cursor_of(&self, part: &str) -> Result<Option<String>> {
        self.stream()?.settled_mark(&self.mark_name(part)).await
    }

    /// Whether each was among the digests of a batch that was taken. To a preview, all is new.
    pub async fn have_seen(&self, digests: &[u128]) -> Result<Vec<bool>> {
        if self.is_preview() {
            return Ok(vec![false; digests.len()]);
        }
        self.host.stream(&self.source.connector.stream)?.have_seen(digests).await
    }

    pub fn batch(&self) -> Batch {
        Batch::new(self.source.connector.mapping.clone(), self.definition().ok(), clock::now_micros(), &*self.host)
    }

    /// Returns once the batch and its cursors are on disk. Bad data is no error.
    pub async fn take(&self, batch: Batch) -> Result<Receipt> {
        self.queue(batch).await?.wait().await
    }

    /// As `take`, but returns once the batch has its place in the log.
    pub async fn queue(&self, batch: Batch) -> Result<Durable> {
        let marks = batch.cursors.into_iter().map(|(part, cursor)| (self.mark_name(&part), cursor)).collect();
        let mut intake = Intake {
            items: batch.items,
            connector: Some(self.name().to_owned()),
            marks,
            seen: batch.seen,
            dry_run: self.is_preview(),
        };
        self.viewer.iter().for_each(|viewer| intake.items.truncate(viewer.room()));
        let commit = self.host.take_in(&self.source.connector.stream, &intake).await?;
        if let Some(viewer) = &self.viewer {
            viewer.see(&intake.items, &commit.taking.verdicts, &self.source.vault);
        }
        Ok(Durable { commit, status: self.source.status.clone() })
    }

    /// Gives the source messages from Weir's own listener.
    pub async fn receive(&self, messages: Vec<Message>) -> Result<Received> {
        let subscriber = self.source.subscriber().ok_or_else(|| Error::internal("the source does not listen"))?;
        subscriber.receive(messages, self).await
    }

    /// Returns once their entities are on disk.
    pub async fn describe(&self, devices: Vec<Device>) -> Result<()> {
        match devices.is_empty() || self.is_preview() {
            true => Ok(()),
            false => self.host.describe(self.name(), &self.source.connector.stream, &devices).await,
        }
    }

    pub fn connected(&self) {
        let mut status = self.source.status.lock();
        (status.is_connected, status.is_failing, status.error) = (true, false, None);
    }

    /// As `connected` and `warn` in one step.
    pub fn carry_on(&self, error: Error) {
        self.warn(error);
        let mut status = self.source.status.lock();
        (status.is_connected, status.is_failing) = (true, false);
    }

    /// For a source that has shown all it has: a preview need not wait for more.
    pub async fn end_preview<T>(&self) -> T {
        self.viewer.iter().for_each(|viewer| viewer.ended.notify_one());
        std::future::pending().await
    }

    /// How much waits upstream.
    pub fn set_lag(&self, waiting: u64) {
        self.source.status.lock().lag = waiting;
    }

    /// Shows a fault that the source goes on with, until it next connects.
    pub fn warn(&self, error: Error) {
        let error = self.source.vault.redact_error(error);
        let mut status = self.source.status.lock();
        if status.error.as_ref().is_none_or(|before| before.message != error.message) {
            tracing::warn!(tenant = self.tenant(), connector = self.name(), %error, "a source goes on with a fault");
        }
        status.error = Some(error);
    }
}

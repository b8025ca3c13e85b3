//! The one runtime for all that follows a stream. A consumer takes steps, and commits its cursor with what each wrote.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{pending, select_all};
use parking_lot::Mutex;
use weir_core::{Error, Result};

use crate::{Cursor, Snapshot, Stream};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);

#[async_trait]
pub trait Consumer: Send {
    /// May be dropped at any await, as the process may die there. After an error, the next step must go on from what
    /// was committed, and not from what is in memory.
    async fn step(&mut self) -> Result<Wait>;

    /// Changes that it has yet to read.
    fn lag(&self) -> u64;
}

/// How much of a stream its pipelines may read.
#[derive(Debug, Clone, Default)]
pub enum Clearance {
    /// All: the stream does not hold them.
    Free,
    /// Its rules have not been judged yet.
    #[default]
    Pending,
    /// Why.
    Held(String),
    /// As far as its rules were judged.
    Through(Box<Snapshot>),
}

/// The next step comes when any of these happens.
#[derive(Default)]
pub struct Wait {
    pub for_changes: Vec<(Arc<Stream>, Cursor)>,
    pub at_most: Option<Duration>,
}

impl Wait {
    pub fn not_at_all() -> Self {
        Self::at_most(Duration::ZERO)
    }

    pub fn at_most(time: Duration) -> Self {
        Self { for_changes: Vec::new(), at_most: Some(time) }
    }

    pub fn past(stream: &Arc<Stream>, cursor: &Cursor) -> Self {
        Self { for_changes: vec![(stream.clone(), cursor.clone())], at_most: None }
    }

    async fn over(self) {
        let changed = self.for_changes.iter().map(|(stream, cursor)| {
            async move {
                // A stream that is deleted, or whose log has failed, never changes again.
                if !matches!(stream.wait_past(cursor).await, Ok(Some(_))) {
                    pending().await
                }
            }
            .boxed()
        });
        let time = match self.at_most {
            Some(Duration::ZERO) => tokio::task::yield_now().boxed(),
            Some(time) => tokio::time::sleep(time).boxed(),
            None => pending().boxed(),
        };
        select_all(changed.chain([time])).await;
    }
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    /// Whether a step has ended since the consumer started.
    pub has_stepped: bool,
    pub lag: u64,
    /// Why the last step failed.
    pub error: Option<Error>,
}

/// Runs until it is dropped. A step that fails is tried again, ever more slowly.
pub async fn drive(name: String, mut consumer: Box<dyn Consumer>, status: Arc<Mutex<Status>>) {
    let mut retry = FIRST_RETRY;
    loop {
        let outcome = AssertUnwindSafe(consumer.step()).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|_| Err(Error::internal("a step failed unexpectedly")));
        let now = Status { has_stepped: true, lag: consumer.lag(), error: outcome.as_ref().err().cloned() };
        let before = std::mem::replace(&mut *status.lock(), now);
        match outcome {
            Ok(wait) => {
                retry = FIRST_RETRY;
                wait.over().await;
            }
            Err(error) => {
                if before.error.is_none_or(|before| before.message != error.message) {
                    tracing::warn!(consumer = name, %error, "a step failed, and will be tried again");
                }
                tokio::time::sleep(retry).await;
                retry = LAST_RETRY.min(retry * 2);
            }
        }
    }
}

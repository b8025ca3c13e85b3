//! What runs by itself: flushing tails, trimming the log, tidying tables and archiving.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use weir_core::{Lsn, Result};

use crate::{Stream, Streams};

const AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Streams {
    /// Runs until `stop` is cancelled, and never leaves a step half done.
    pub async fn keep_up(self: Arc<Self>, stop: CancellationToken) {
        let tick = (self.shared.options.flush_every / 4).min(Duration::from_secs(1));
        let (streams, stop_flushing) = (self.clone(), stop.clone());
        // Tidying a large table takes a while, and must not hold up the flushes that writers wait for.
        let flushing = tokio::spawn(async move {
            let woken = || tokio::time::timeout(tick, streams.shared.wants_flush.notified());
            while stop_flushing.run_until_cancelled(woken()).await.is_some() {
                let outcome = streams.flush(false).await;
                *streams.shared.flush_failure.write() = outcome.clone().err();
                pause_if_failed(outcome).await;
            }
        });
        let streams = self.clone();
        let _archiving = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(archive) = &streams.shared.options.archive {
                tokio::time::sleep(tick).await;
                if let Err(error) = streams.archive(archive).await {
                    tracing::error!(%error, "cannot archive; the files stay where they are, and it will be tried again");
                    tokio::time::sleep(AFTER_FAILURE).await;
                }
            }
        }));
        while stop.run_until_cancelled(tokio::time::sleep(tick)).await.is_some() {
            pause_if_failed(self.tidy(false).await).await;
        }
        if let Err(error) = flushing.await {
            tracing::error!(%error, "flushing stopped");
        }
    }

    /// Brings every table up to date, and leaves the next start no log to read.
    pub async fn close(&self) -> Result<()> {
        self.shared.log.seal();
        self.flush(true).await.and(self.tidy(true).await)
    }

    /// Moves the tails that are due, or all, to files. One stream's failure does not stop the others.
    pub async fn flush(&self, everything: bool) -> Result<()> {
        let options = &self.shared.options;
        let tail_of = |stream: Arc<Stream>| {
            stream.state.lock().tail.forget_flushed();
            let (bytes, age) = {
                Some(&stream.state.lock().tail).and_then(|it| Some((it.bytes, it.entries.front()?.since.elapsed())))
            }?;
            Some((bytes, age, stream))
        };
        let mut tails: Vec<_> = self.all().into_iter().filter_map(tail_of).collect();
        tails.sort_by_key(|(bytes, ..)| std::cmp::Reverse(*bytes));
        let mut outcome = Ok(());
        for (bytes, age, stream) in tails {
            let is_pressed = self.shared.tail_bytes.load(Ordering::Relaxed) >= options.most_tail_bytes / 2;
            if everything || is_pressed || bytes >= options.flush_bytes || age >= options.flush_every {
                outcome = outcome.and(stream.flush().await.map_err(|error| error.within(stream.table.location())));
            }
        }
        outcome.and(self.trim())
    }

    /// Purges, merges and publishes the tables that are due, or all.
    pub async fn tidy(&self, everything: bool) -> Result<()> {
        let mut outcome = Ok(());
        for stream in self.all() {
            outcome = outcome.and(stream.tidy(everything).await.map_err(|error| error.within(stream.table.location())));
        }
        outcome
    }

    fn trim(&self) -> Result<()> {
        // Read first: a commit made while the tails are looked at comes after it.
        let durable = self.shared.log.durable();
        let needed =
            self.all().into_iter().filter_map(|stream| Some(stream.state.lock().tail.entries.front()?.first_lsn));
        let through = needed.map(|first| Lsn(first.0 - 1)).fold(durable, Lsn::min);
        self.shared.log.trim(through)
    }
}

async fn pause_if_failed(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::error!(%error, "cannot write a table; its records are safe, and it will be tried again");
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}

//! How far a consumer that writes entities has come in its stream. Its mark is committed with those writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use weir_context::{Mark, Store};
use weir_contract::Link;
use weir_core::Result;
use weir_stream::consumer::Wait;
use weir_stream::{Cursor, Stream};

/// Records that changed no entity are marked as read this often.
const MARK_EVERY: Duration = Duration::from_secs(2);

/// The place in a stream up to which entities show its records.
#[derive(Clone)]
pub struct Reached {
    pub(crate) stream: Arc<Stream>,
    cursor: watch::Sender<Cursor>,
}

impl Reached {
    pub(crate) fn cursor(&self) -> Cursor {
        self.cursor.borrow().clone()
    }

    pub(crate) fn advance(&self, to: &Cursor) {
        self.cursor.send_modify(|cursor| cursor.catch_up(to));
    }

    pub fn lag(&self) -> u64 {
        let end = self.stream.snapshot().end();
        self.cursor.borrow().distance_to(&end)
    }

    /// Returns once it is where the stream ends now.
    pub async fn end(&self) {
        let end = self.stream.snapshot().end();
        let _ = self.cursor.subscribe().wait_for(|cursor| cursor.distance_to(&end) == 0).await;
    }
}

pub(crate) struct Place {
    pub store: Arc<Store>,
    pub reached: Reached,
    pub producer: Arc<str>,
    pub cursor: Cursor,
    name: String,
    /// It starts again from the first record when this changes.
    settings: String,
    /// Since when the cursor has been ahead of the mark.
    unmarked: Option<Instant>,
}

impl Place {
    pub fn new(job: &str, link: &Link, stream: &Arc<Stream>, store: &Arc<Store>) -> Self {
        let (definition, end) = (stream.definition(), stream.snapshot().end());
        let (name, settings) = (format!("{job}:{}", definition.id), format!("{} {} ", link.entity_type, link.prefix));
        let marked = store.mark(&name).and_then(|mark| mark.strip_prefix(&settings)?.parse::<Cursor>().ok());
        let cursor = marked.and_then(|cursor| cursor.within(&end).ok()).unwrap_or_else(|| end.start());
        let reached = Reached { stream: stream.clone(), cursor: watch::Sender::new(cursor.clone()) };
        let producer = format!("stream:{}", definition.gate.object.name).into();
        Self { store: store.clone(), reached, producer, cursor, name, settings, unmarked: None }
    }

    pub fn mark(&self, cursor: &Cursor) -> Mark {
        (self.name.clone(), format!("{}{cursor}", self.settings))
    }

    pub fn move_to(&mut self, cursor: Cursor, is_marked: bool) {
        if cursor != self.cursor {
            self.unmarked = (!is_marked).then(|| self.unmarked.unwrap_or_else(Instant::now));
            self.reached.advance(&cursor);
            self.cursor = cursor;
        }
    }

    /// At the end of a step.
    pub async fn rest(&mut self) -> Result<Wait> {
        if self.unmarked.is_some_and(|since| since.elapsed() >= MARK_EVERY) {
            let mark = Some(self.mark(&self.cursor));
            let commit = |transaction: &mut weir_context::Transaction| {
                transaction.mark = mark;
                Ok(())
            };
            self.store.write(&self.producer, commit).await?;
            self.unmarked = None;
        }
        Ok(Wait { at_most: self.unmarked.map(|_| MARK_EVERY), ..Wait::past(&self.reached.stream, &self.cursor) })
    }
}

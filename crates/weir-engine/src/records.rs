//! Sending, following and correcting a stream's records.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use weir_core::{Error, Result};
use weir_format::Renderer;
use weir_quality::{Gate, Referenced};
use weir_stream::{Cursor, Push, Receipt, Replay, Replayed, Retract, Retracted};

use crate::{Role, Session};

/// One change to a stream.
pub struct Event {
    /// Where to go on from after this change.
    pub next: Cursor,
    pub json: String,
}

impl Session {
    /// Says whether a push could be taken, before its body is read.
    pub fn may_push(&self, stream: &str) -> Result<()> {
        self.may_send().and_then(|()| self.writable(stream)).map(drop)
    }

    pub(crate) fn writable(&self, stream: &str) -> Result<std::sync::Arc<weir_stream::Stream>> {
        let stream = self.own_stream(stream)?;
        self.refuse_if_exposed(&stream.definition())?;
        self.tenant.pipelines.refuse_if_written(&stream).map(|()| stream)
    }

    /// With all that was acknowledged before, as a foreign key has it.
    pub(crate) async fn referenced_now(&self, gate: &Gate) -> Result<Vec<Referenced>> {
        if gate.object.settings.context.is_some() {
            Box::pin(self.tenant.entities.links.catch_up_for(&gate.object)).await;
        }
        self.tenant.referenced(gate).await
    }

    pub async fn push(&self, stream: &str, push: &Push) -> Result<Receipt> {
        push.replace.as_ref().map_or_else(|| self.may_send(), |_| self.require(Role::Editor))?;
        let stream = self.writable(stream)?;
        loop {
            let definition = stream.definition();
            if push.replace.is_some() && definition.gate.object.key.is_empty() {
                return Err(Error::invalid("a stream with no key has nothing to replace a record by")
                    .hint("withdraw the wrong records with `weir retract`, then push the right ones"));
            }
            let referenced = self.referenced_now(&definition.gate).await?;
            if let Some(outcome) = stream.push_with_others(push, &self.name, &definition, &referenced).await {
                return outcome;
            }
            // Boxed, because every request would otherwise carry room for this large future.
            if let Some(receipt) = Box::pin(stream.push(push, &self.name, &definition, &referenced)).await? {
                return Ok(receipt);
            }
        }
    }

    pub async fn replay(&self, stream: &str, replay: Replay) -> Result<Replayed> {
        self.require(Role::Editor)?;
        let stream = if replay.discard { self.tenant.stream(stream)? } else { self.writable(stream)? };
        let session = self.clone();
        let work = async move {
            let definition = stream.definition();
            let referenced = session.referenced_now(&definition.gate).await?;
            let remap = crate::inbound::Replaying(&session, &stream);
            stream.replay(&replay, &session.name, &definition, &referenced, &session.engine.sql, Some(&remap)).await
        };
        self.engine.runner.run(work).await
    }

    pub async fn retract(&self, stream: &str, retract: Retract) -> Result<Retracted> {
        self.require(Role::Editor)?;
        let (stream, session) = (self.writable(stream)?, self.clone());
        self.engine.runner.run(async move { stream.retract(&retract, &session.name, &session.engine.sql).await }).await
    }

    /// Where the events start, and the events in batches. With no `from`, that is about `last` changes from the end.
    pub fn tail(
        &self,
        stream: &str,
        from: Option<Cursor>,
        last: u64,
        follow: bool,
    ) -> Result<(Cursor, BoxStream<'static, Result<Vec<Event>>>)> {
        self.require(Role::Viewer)?;
        let stream = self.tenant.stream(stream)?;
        let first = stream.snapshot();
        let start = from.map_or_else(|| Ok(first.end().back(last)), |from| from.within(&first.end()))?;
        let (so_far, end) = (first.changes(&start), first.end());
        let session = self.clone();
        let later = stream::try_unfold(end, move |cursor| {
            let (stream, session) = (stream.clone(), session.clone());
            async move {
                let snapshot = if follow { stream.wait_past(&cursor).await? } else { None };
                session.check_token()?;
                Ok::<_, Error>(snapshot.map(|snapshot| (snapshot.changes(&cursor), snapshot.end())))
            }
        });
        let mut cursor = start.clone();
        let events = so_far.chain(later.try_flatten()).map(move |changes| {
            let (rows, positions) = changes?;
            let renderer = Renderer::of_rows(&rows)?;
            let event = |(row, position)| {
                cursor.pass(position);
                Event { next: cursor.clone(), json: renderer.json(row) }
            };
            Ok(positions.into_iter().enumerate().map(event).collect())
        });
        Ok((start, events.boxed()))
    }
}

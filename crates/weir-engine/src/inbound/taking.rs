//! What sources need of a tenant.

use std::sync::Arc;

use async_trait::async_trait;
use weir_core::Result;
use weir_source::{Device, Host, as_pushed};
use weir_stream::{Durable, Intake, Item, Message, Remap, Stream};

use crate::Session;

impl Session {
    /// As `push`, for many messages. It returns before they are durable.
    pub async fn take_in(&self, stream: &str, intake: &Intake) -> Result<Durable> {
        self.may_send()?;
        let stream = self.writable(stream)?;
        let is_flagged = intake.items.iter().flat_map(|item| &item.message).any(|message| !message.flags.is_empty());
        loop {
            let definition = stream.definition();
            let flags = if is_flagged && !intake.dry_run { self.flags_if_any(&stream).await? } else { None };
            let referenced = self.referenced_now(&definition.gate).await?;
            let taken = stream.take_in(intake, &self.name, (&definition, &referenced), flags.as_deref());
            if let Some(durable) = Box::pin(taken).await? {
                return Ok(durable);
            }
        }
    }

    async fn flags_if_any(&self, stream: &Arc<Stream>) -> Result<Option<Arc<Stream>>> {
        match weir_sensor::reading_columns(&stream.definition().gate.object) {
            Some(_) => self.flags_stream(stream.clone()).await.map(Some),
            None => Ok(None),
        }
    }
}

#[async_trait]
impl Host for Session {
    fn tenant(&self) -> &str {
        &self.tenant.name
    }

    fn stream(&self, name: &str) -> Result<Arc<Stream>> {
        self.writable(name)
    }

    async fn take_in(&self, stream: &str, intake: &Intake) -> Result<Durable> {
        Session::take_in(self, stream, intake).await
    }

    async fn describe(&self, source: &str, stream: &str, devices: &[Device]) -> Result<()> {
        let definition = self.writable(stream)?.definition();
        // Made here, or the store's first write would wait for the lock on declaring, and hold up whoever has that.
        self.system_stream(crate::entities::CHANGES).await?;
        Device::announce(devices, (source, &definition.gate.object), &self.entities().await?, &self.name).await
    }

    fn listens_to_mqtt(&self) -> bool {
        self.engine.options.listens_to_mqtt
    }

    async fn current(&self, snapshot: &weir_stream::Snapshot, condition: &str) -> Result<weir_sql::Rows> {
        snapshot.current(&self.engine.sql, condition).await
    }

    fn registry(&self) -> Arc<dyn weir_registry::Endpoint> {
        Arc::new(self.clone())
    }
}

/// Has the sources map a stream's quarantined messages anew.
pub(crate) struct Replaying<'a>(pub &'a Session, pub &'a Arc<Stream>);

#[async_trait]
impl Remap for Replaying<'_> {
    async fn remap(&self, source: Option<&str>, message: Message, is_unreadable: bool, at: i64) -> Option<Vec<Item>> {
        let Self(session, stream) = self;
        let feeds_it = |name: &str| session.tenant.stream(name).is_ok_and(|own| Arc::ptr_eq(&own, stream));
        match source.and_then(|name| session.tenant.inbound.opened(name)).filter(|it| feeds_it(&it.connector.stream)) {
            Some(source) => Some(source.remap(*session, message, is_unreadable, at).await),
            None => is_unreadable.then(|| vec![as_pushed(message)]),
        }
    }

    async fn flags(&self) -> Result<Option<Arc<Stream>>> {
        self.0.flags_if_any(self.1).await
    }
}

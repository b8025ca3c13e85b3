//! Keeps a source connected.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use weir_core::{Error, ErrorKind, Result};
use weir_sink::{Permit, Vault};
use weir_stream::consumer::{Consumer, Wait, drive};
use weir_stream::{Content, Item, Message};

use crate::{Batch, Connector, Host, Inlet, Source, Status};

/// A connection that lasted this long, or brought something, was a good one, so the next is tried at once.
const GOOD_LIFE: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

/// A source whose settings and grants have been checked.
pub struct Opened {
    pub connector: Arc<Connector>,
    pub origin: String,
    pub(crate) source: Box<dyn Source>,
    pub(crate) vault: Vault,
    pub(crate) status: Arc<Mutex<Status>>,
}

impl Opened {
    /// Nothing is called.
    pub fn new(connector: Arc<Connector>, permit: &Permit, status: Arc<Mutex<Status>>) -> Result<Arc<Self>> {
        let mut vault = Vault::new(permit);
        let source = connector.settings.open(&mut vault).map_err(|error| vault.redact_error(error))?;
        Ok(Arc::new(Self { connector, origin: vault.redact(&source.origin()), source, vault, status }))
    }

    pub fn inlet(self: &Arc<Self>, host: Arc<dyn Host>) -> Inlet {
        Inlet { source: self.clone(), host, viewer: None }
    }

    pub fn subscriber(&self) -> Option<&dyn crate::Subscriber> {
        self.source.subscriber()
    }

    /// Runs until it is dropped.
    pub async fn run(self: Arc<Self>, host: Arc<dyn Host>) {
        let name = format!("{}/{}", host.tenant(), self.connector.name);
        drive(name, Box::new(Attempts(self.inlet(host))), Arc::default()).await
    }

    /// What becomes of a quarantined message now.
    pub async fn remap(&self, host: &dyn Host, message: Message, is_unreadable: bool, received_at: i64) -> Vec<Item> {
        let definition = host.stream(&self.connector.stream).ok().map(|stream| stream.definition());
        let mut batch = Batch::new(self.connector.mapping.clone(), definition, received_at, host);
        if !is_unreadable {
            batch.message(message);
        } else if let Err(error) = self.source.reread(message, &mut batch).await {
            return vec![Content::Unreadable(self.vault.redact(&error.message)).into()];
        }
        batch.items
    }

    pub async fn remove(self: &Arc<Self>, host: Arc<dyn Host>) -> Result<()> {
        self.source.remove(&self.inlet(host)).await.map_err(|error| self.vault.redact_error(error))
    }
}

impl Inlet {
    /// One connection, and why it ended.
    pub(crate) async fn attempt(&self) -> Error {
        let ended = match self.definition() {
            Ok(_) => self.source.source.run(self).await,
            Err(error) => Err(error),
        };
        let error = ended.err().unwrap_or_else(|| Error::new(ErrorKind::Unavailable, "the connection ended"));
        self.source.vault.redact_error(error)
    }
}

struct Attempts(Inlet);

#[async_trait]
impl Consumer for Attempts {
    async fn step(&mut self) -> Result<Wait> {
        let (start, status) = (Instant::now(), &self.0.source.status);
        let received_before = status.lock().last_received_at;
        let attempt = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(self.0.attempt()));
        let error = attempt.await.unwrap_or_else(|_| Error::internal("the source failed unexpectedly"));
        let mut status = status.lock();
        let was_good =
            status.last_received_at != received_before || (status.is_connected && start.elapsed() > GOOD_LIFE);
        (status.is_connected, status.is_failing, status.error) = (false, true, Some(error.clone()));
        if !was_good {
            return Err(error);
        }
        tracing::warn!(tenant = self.0.tenant(), connector = self.0.name(), %error, "a source will connect again");
        Ok(Wait::at_most(SHORTEST_PAUSE))
    }

    fn lag(&self) -> u64 {
        self.0.source.status.lock().lag
    }
}

//! A tenant's entities: its context broker, kept in two system streams.

mod columns;
mod feedback;
mod files;
mod history;
mod host;
mod journal;
mod links;
mod mirror;
mod tables;
mod writer;

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use parking_lot::RwLock;
use weir_context::{Guard, Store};
use weir_core::Result;
use weir_ngsi::{Broker, Caller, Need, Reply};

pub(crate) use self::feedback::Feedback;
pub(crate) use self::tables::{SCHEMAS, first_of_type, of_type};
pub(crate) use self::writer::Writer;
use crate::{Role, Session};

pub(crate) const CHANGES_CONTRACT: &str = include_str!("changes.odcs.yaml");
pub(crate) const DOCUMENTS_CONTRACT: &str = include_str!("documents.odcs.yaml");
pub(crate) const CHANGES: &str = "entity_changes";
/// Not a table in SQL, since subscriptions hold their receivers' credentials.
pub(crate) const DOCUMENTS: &str = "ngsi_documents";
const CHECKPOINTS_FOLDER: &str = "entities";

#[derive(Default)]
pub(crate) struct Entities {
    broker: RwLock<Option<Arc<Broker>>>,
    opening: tokio::sync::Mutex<()>,
    mirrors: mirror::Mirrors,
    pub links: links::Links,
}

impl Entities {
    pub async fn close(&self) {
        self.links.stop().await;
        self.mirrors.stop().await;
        let broker = self.broker.write().take();
        if let Some(broker) = broker {
            broker.close().await;
        }
    }
}

impl Session {
    /// A request in NGSI-LD or NGSIv2, which is checked against the session's role.
    pub async fn answer_ngsi(&self, head: &Parts, body: Bytes) -> Result<Reply> {
        // Entities have no owners, so a partner reaches them only by way of its streams.
        self.refuse_partner()?;
        let (broker, links) = (self.broker().await?, &self.tenant.entities.links);
        links.catch_up().await;
        if head.method == http::Method::GET || links.gates.is_empty() {
            return Ok(broker.answer(self, head, body).await);
        }
        links.gates.refresh().await?;
        let reply = broker.answer(self, head, body).await;
        Box::pin(links.gates.quarantine()).await.map(|()| reply)
    }

    async fn broker(&self) -> Result<Arc<Broker>> {
        let entities = &self.tenant.entities;
        if let Some(broker) = self.open_broker() {
            return Ok(broker);
        }
        let _alone = entities.opening.lock().await;
        if let Some(broker) = self.open_broker() {
            return Ok(broker);
        }
        let checkpoint = self.engine.folder().join(format!("{CHECKPOINTS_FOLDER}/{}.jsonl", self.tenant.id));
        let (journal, host) = (Arc::new(journal::Changes(self.clone())), Arc::new(host::TenantHost::new(self)));
        let broker = Broker::open(journal, host, checkpoint, self.engine.options.ngsi.clone()).await?;
        Ok(entities.broker.write().insert(broker.into()).clone())
    }

    /// `None` while the tenant has no entities or subscriptions.
    pub(crate) fn open_broker(&self) -> Option<Arc<Broker>> {
        self.tenant.entities.broker.read().clone()
    }

    /// For the engine's own use: it checks no role.
    pub(crate) async fn entities(&self) -> Result<Arc<Store>> {
        Ok(self.broker().await?.store.clone())
    }

    /// At start, so that notifications go on, and no request waits for the entities to be read.
    pub(crate) async fn resume_entities(&self) -> Result<()> {
        match [CHANGES, DOCUMENTS].into_iter().any(|name| self.made_stream(name).is_some()) {
            true => self.entities().await.map(drop),
            false => Ok(()),
        }
    }

    fn made_stream(&self, name: &str) -> Option<Arc<weir_stream::Stream>> {
        self.tenant.system_stream(&format!("{}{name}", crate::system_streams::SYSTEM))
    }
}

impl Caller for Session {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn may(&self, need: Need) -> Result<()> {
        self.require(match need {
            Need::Read => Role::Viewer,
            Need::Write => Role::Producer,
            Need::Manage => Role::Editor,
        })
    }

    fn is_trusted(&self) -> bool {
        self.role == Role::Admin
    }

    fn guard(&self) -> Option<Arc<dyn Guard>> {
        let gates = &self.tenant.entities.links.gates;
        (!gates.is_empty()).then(|| gates.clone() as _)
    }
}

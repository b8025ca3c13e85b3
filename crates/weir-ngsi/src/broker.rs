use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use serde_json::Value;
use weir_context::{Journal, Store};
use weir_core::{Context, ErrorKind, Result};

use crate::call::{Api, Call, Reply};
use crate::host::{Caller, Document, Host, Sort};
use crate::registrations::Registrations;
use crate::subscriptions::{Subscriber, Subscriptions};
use crate::{ld, v2};

#[derive(Debug, Clone)]
pub struct Options {
    /// `@context` documents by their URL, which is then never fetched.
    pub contexts: Arc<HashMap<String, Value>>,
    /// How many instances of one attribute a temporal answer holds. The rest are on further pages.
    pub temporal_page: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { contexts: Arc::default(), temporal_page: 10_000 }
    }
}

pub struct Broker {
    pub store: Arc<Store>,
    pub(crate) options: Options,
    pub(crate) contexts: ld::Library,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) registrations: Registrations,
    /// Changes to subscriptions and registrations go one at a time.
    pub(crate) managing: tokio::sync::Mutex<()>,
}

impl Broker {
    /// Recovers the entities, and goes on with the notifications that are owed.
    pub async fn open(
        journal: Arc<dyn Journal>,
        host: Arc<dyn Host>,
        checkpoint: PathBuf,
        options: Options,
    ) -> Result<Self> {
        let store = Store::open(journal, checkpoint).await?;
        let broker = Self {
            contexts: ld::Library::new(host.clone(), options.contexts.clone()),
            subscriptions: Subscriptions::new(host.clone(), store.clone())?,
            registrations: Registrations::new(host.clone()),
            managing: Default::default(),
            store,
            options,
        };
        for text in host.kept().await? {
            let document: Document = serde_json::from_str(&text).or_kind(ErrorKind::Damaged, "reading a document")?;
            match document.sort {
                Sort::LdSubscription | Sort::V2Subscription => broker.subscriptions.resume(document)?,
                Sort::LdRegistration | Sort::V2Registration => broker.registrations.resume(document)?,
                Sort::HostedContext | Sort::CachedContext | Sort::ImplicitContext => broker.contexts.resume(document),
            }
        }
        Ok(broker)
    }

    /// A change that is dropped halfway may be kept without being in force until the next start.
    pub async fn answer(&self, caller: &dyn Caller, head: &Parts, body: Bytes) -> Reply {
        let (call, api) = (Call::new(self, caller, head, body), Api::of(head.uri.path()));
        let answer = match api {
            Api::Ld => ld::answer(&call).await,
            Api::V2 => v2::answer(&call).await,
        };
        api.finish(answer, head)
    }

    /// How each subscription's notifications are going.
    pub fn subscribers(&self) -> Vec<Subscriber> {
        self.subscriptions.subscribers()
    }

    pub async fn close(&self) {
        self.subscriptions.stop().await;
        self.store.close().await;
    }
}

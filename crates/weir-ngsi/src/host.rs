//! What a broker needs from the server around it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_context::Guard;
use weir_core::{Context, Result, clock};
use weir_sink::{Delivery, Failure};

use crate::call::{Api, Call};
use crate::ld;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Read,
    /// Creating entities and setting attributes.
    Write,
    /// All other changes.
    Manage,
}

pub trait Caller: Send + Sync {
    fn name(&self) -> &Arc<str>;

    fn may(&self, need: Need) -> Result<()>;

    /// Whether its subscriptions and registrations may name addresses that are not granted.
    fn is_trusted(&self) -> bool;

    /// What its changes to entities must pass.
    fn guard(&self) -> Option<Arc<dyn Guard>>;
}

#[async_trait]
pub trait Host: Send + Sync {
    /// The text of all that `keep` has kept.
    async fn kept(&self) -> Result<Vec<String>>;

    /// Durable on return. `None` removes.
    async fn keep(&self, kind: &str, id: &str, text: Option<&str>) -> Result<()>;

    /// What `keep_progress` was last given.
    fn progress(&self) -> Option<String>;

    /// Both in one commit.
    async fn keep_progress(&self, text: String, deliveries: &[Delivery]) -> Result<()>;

    /// As `call`, for a notification.
    async fn deliver(
        &self,
        request: Request<Bytes>,
        is_trusted: bool,
        timeout: Duration,
    ) -> Result<StatusCode, Failure>;

    /// Fails with `Forbidden` if the address is not granted. It follows no redirect.
    async fn call(&self, request: Request<Bytes>, is_trusted: bool, timeout: Duration) -> Result<Response<Bytes>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sort {
    LdSubscription,
    V2Subscription,
    LdRegistration,
    V2Registration,
    HostedContext,
    CachedContext,
    ImplicitContext,
}

/// A subscription, a registration or an `@context`, as it is kept.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Document {
    pub sort: Sort,
    pub id: String,
    /// As the client wrote it, but with names as the store has them.
    pub body: Value,
    pub created_at: i64,
    pub modified_at: i64,
    pub is_trusted: bool,
    /// Where the journal ended when a subscription was made.
    pub since: u64,
    /// As its maker's request named it, which is how notifications do.
    pub tenant: Option<String>,
    /// NGSIv2's `Fiware-ServicePath`.
    pub service_path: Option<String>,
    /// What a subscription's `q` is read by, and what its notifications are written by. They are kept whole, so that
    /// a start needs no network.
    pub query_context: Option<Arc<ld::Context>>,
    pub notice_context: Option<Arc<ld::Context>>,
}

impl Document {
    pub fn new(sort: Sort, id: impl Into<String>, body: Value) -> Self {
        let now = clock::now_micros();
        Self {
            sort,
            id: id.into(),
            body,
            created_at: now,
            modified_at: now,
            is_trusted: false,
            since: 0,
            tenant: None,
            service_path: None,
            query_context: None,
            notice_context: None,
        }
    }

    pub fn by(call: &Call, sort: Sort, id: &str, body: Value) -> Self {
        let tenant = call.header(Api::of(call.head.uri.path()).tenant_header()).map(str::to_owned);
        Self { is_trusted: call.caller.is_trusted(), tenant, ..Self::new(sort, id, body) }
    }

    /// A change is trusted only as far as whoever made it.
    pub fn revised(&self, body: Value, caller: &dyn Caller) -> Self {
        Self { body, modified_at: clock::now_micros(), is_trusted: caller.is_trusted(), ..self.clone() }
    }

    pub async fn keep(&self, host: &dyn Host) -> Result<()> {
        host.keep(self.kind(), &self.id, Some(&serde_json::to_string(self).context("encoding a document")?)).await
    }

    pub async fn discard(&self, host: &dyn Host) -> Result<()> {
        host.keep(self.kind(), &self.id, None).await
    }

    fn kind(&self) -> &'static str {
        match self.sort {
            Sort::LdSubscription | Sort::V2Subscription => "subscription",
            Sort::LdRegistration | Sort::V2Registration => "registration",
            Sort::HostedContext | Sort::CachedContext | Sort::ImplicitContext => "context",
        }
    }
}

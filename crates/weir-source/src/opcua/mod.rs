//! An OPC UA subscription. The server keeps each notification until it is acknowledged, which is after its commit.

mod connection;
mod nodes;
mod server;
mod subscription;
mod values;

use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use opcua::types::{AttributeId, VariableId};

use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, ErrorKind, Result};
use weir_sink::{Secret, Span, Text, Vault};

use self::connection::{Connection, Ticket};
use self::nodes::NodeName;
use self::server::{Security, Server};
use self::subscription::{Past, Subscription};
use crate::{Inlet, Source};

const VISIT: &str = "session";

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    url: String,
    nodes: IndexMap<String, String>,
    #[serde(default)]
    security: Security,
    server_fingerprint: Option<String>,
    certificate: Option<Secret>,
    key: Option<Secret>,
    application_uri: Option<String>,
    user: Option<Text>,
    password: Option<Secret>,
    every: Option<Span>,
    queue: Option<u32>,
    keep: Option<Span>,
}

/// What is asked of the server. A subscription that was made for anything else is not taken up again.
#[derive(Debug)]
struct Wanted {
    nodes: Vec<(String, NodeName)>,
    every: Duration,
    queue: u32,
    keep: Duration,
}

struct OpcUa {
    server: Server,
    wanted: Wanted,
}

/// The cursor of the session.
#[derive(Serialize, Deserialize)]
struct Visit {
    /// A server that has restarted may have given the same token, or subscription id, to another client.
    server_start: String,
    ticket: Ticket,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        let named =
            |(name, id): (&String, &String)| Ok((name.clone(), NodeName::parse(id).map_err(|it| it.within(name))?));
        let nodes: Vec<_> = self.nodes.iter().map(named).collect::<Result<_>>()?;
        if nodes.is_empty() {
            return Err(Error::invalid("`nodes` is empty").hint("write `nodes: {pump1: \"ns=2;s=Pump1\"}`"));
        }
        let span = |span: Option<Span>, seconds| span.map_or(Duration::from_secs(seconds), |Span(span)| span);
        let wanted =
            Wanted { nodes, every: span(self.every, 1), queue: self.queue.unwrap_or(1000), keep: span(self.keep, 600) };
        Ok(Box::new(OpcUa { server: Server::new(self, vault)?, wanted }))
    }
}

impl Visit {
    async fn last(inlet: &Inlet) -> Result<Option<Self>> {
        let stored = inlet.cursor_of(VISIT).await?.filter(|_| !inlet.is_preview());
        Ok(stored.and_then(|text| serde_json::from_str(&text).ok()))
    }
}

impl OpcUa {
    /// Also gives the server's time of start.
    async fn connect(&self, last: Option<&Visit>) -> Result<(Connection, String, Past)> {
        let fresh = self.server.connect(None, self.wanted.keep).await?;
        let start =
            nodes::read(&fresh.session, VariableId::Server_ServerStatus_StartTime.into(), AttributeId::Value).await?;
        let start = format!("{start:?}");
        let Some(last) = last.filter(|last| last.server_start == start) else {
            return Ok((fresh, start, Past::Nothing));
        };
        Ok(match self.server.connect(Some(&last.ticket), self.wanted.keep).await {
            Ok(resumed) => (resumed, start, Past::Session),
            Err(_) => (fresh, start, Past::Server),
        })
    }
}

#[async_trait]
impl Source for OpcUa {
    fn origin(&self) -> String {
        self.server.url.to_string()
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        let last = Visit::last(inlet).await?;
        let (mut connection, server_start, past) = self.connect(last.as_ref()).await?;
        let session = connection.session.clone();
        let visit = Visit { server_start, ticket: connection.ticket.clone() };
        let mut batch = inlet.batch();
        batch.cursor_of(VISIT, serde_json::to_string(&visit).context("keeping a session")?);
        if matches!(past, Past::Nothing) {
            Subscription::forget(&mut batch);
        }
        inlet.take(batch).await?;
        connection.is_kept = !inlet.is_preview();
        let gap = last.map(|_| "it subscribed anew, so changes since its last record may be missing");
        Subscription::open(&session, (past, gap), &self.wanted, inlet).await?.follow().await
    }

    async fn remove(&self, inlet: &Inlet) -> Result<()> {
        let Some(last) = Visit::last(inlet).await? else { return Ok(()) };
        self.connect(Some(&last)).await?.0.close().await;
        Ok(())
    }
}

fn failed(doing: &str) -> impl Fn(opcua::types::Error) -> Error {
    move |error| Error::new(ErrorKind::Unavailable, format!("{doing}: {error}"))
}

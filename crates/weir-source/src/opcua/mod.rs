//! An OPC UA subscription. The server keeps each notification until it is acknowledged, which is after its commit.

mod connection;
mod nodes;
mod subscription;
mod values;

use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use serde::Deserialize;
use weir_core::{Error, ErrorKind, Result};
use weir_sink::{Secret, Span, Text, Vault};

use self::connection::{Security, Server};
use self::nodes::NodeName;
use self::subscription::Subscription;
use crate::{Inlet, Source};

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

#[async_trait]
impl Source for OpcUa {
    fn origin(&self) -> String {
        self.server.url.to_string()
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        let connection = self.server.connect(inlet.is_preview()).await?;
        Subscription::open(&connection.session, &self.wanted, inlet).await?.follow().await
    }
}

fn failed(doing: &str) -> impl Fn(opcua::types::Error) -> Error {
    move |error| Error::new(ErrorKind::Unavailable, format!("{doing}: {error}"))
}

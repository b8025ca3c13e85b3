//! What users ask of connectors. No answer has a connector's settings.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Error, ErrorKind, Result, text};
use weir_ngsi::Subscriber;
use weir_sink::{Connector, Tally};

use super::checking::uses;
use super::pause_name;
use super::running::{Job, Owner};
use crate::declared::Kind;
use crate::runner::to_completion;
use crate::{Role, Session};

const SUBSCRIPTION: &str = "subscription";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ConnectorState {
    Ok,
    /// A source that has yet to reach the other side.
    Connecting,
    /// Its connection, or something that it was given, failed, and will be tried again.
    Failing,
    Paused,
    /// No pipeline names it, and it has no `owners`.
    Unused,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConnectorInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub description: Option<String>,
    pub state: ConnectorState,
    /// Changes that it has yet to pass, and keys that it has yet to look up. For a source, what waits to be read.
    pub lag: u64,
    /// Notices and changes.
    pub delivered: u64,
    /// Those that were refused, and are set aside in `system.deliveries`.
    pub refused: u64,
    pub last_delivered_at: Option<String>,
    /// Why it is failing, or else why the last of those set aside was refused.
    pub last_error: Option<String>,
    pub pipelines: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<crate::SourceInfo>,
}

impl ConnectorInfo {
    pub fn is_subscription(&self) -> bool {
        self.type_name == SUBSCRIPTION
    }

    fn new(name: &str, type_name: &str, is_paused: bool, error: Option<String>, tallies: Vec<Tally>) -> Self {
        Self {
            name: name.to_owned(),
            type_name: type_name.to_owned(),
            description: None,
            state: match error {
                _ if is_paused => ConnectorState::Paused,
                Some(_) => ConnectorState::Failing,
                None => ConnectorState::Ok,
            },
            lag: tallies.iter().map(|it| it.lag).sum(),
            delivered: tallies.iter().map(|it| it.delivered).sum(),
            refused: tallies.iter().map(|it| it.refused).sum(),
            last_delivered_at: tallies.iter().filter_map(|it| it.last_delivered_at.clone()).max(),
            last_error: error.or_else(|| tallies.into_iter().find_map(|it| it.last_refusal)),
            pipelines: Vec::new(),
            source: None,
        }
    }

    fn of_subscription(Subscriber { id, is_paused, tally, status }: Subscriber) -> Self {
        Self::new(&id, SUBSCRIPTION, is_paused, status.error.map(with_hint), vec![tally])
    }
}

pub(crate) fn with_hint(Error { message, hint, .. }: Error) -> String {
    [message].into_iter().chain(hint).collect::<Vec<_>>().join("; ")
}

impl Session {
    /// Sources first, and last the NGSI subscriptions, each by its id.
    pub fn connectors(&self) -> Result<Vec<ConnectorInfo>> {
        self.require(Role::Viewer)?;
        let connectors = self.connectors_in(&self.tenant.declared.read())?;
        let subscribers = self.open_broker().map(|broker| broker.subscribers()).unwrap_or_default();
        let declared = connectors.values().map(|(connector, _)| self.connector_info(connector));
        Ok(self
            .source_infos()?
            .into_iter()
            .chain(declared)
            .chain(subscribers.into_iter().map(ConnectorInfo::of_subscription))
            .collect())
    }

    pub fn connector(&self, name: &str) -> Result<ConnectorInfo> {
        let all = self.connectors()?;
        all.iter().find(|it| it.name == name).cloned().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no connector `{}`", text::clipped(name)))
                .hint(text::suggest(name, all.iter().map(|it| it.name.as_str())))
        })
    }

    fn connector_info(&self, Connector { name, type_name, description, owners, .. }: &Connector) -> ConnectorInfo {
        let (mut tallies, mut error) = (Vec::new(), None);
        for (_, task) in self.tenant.outbound.0.lock().iter().filter(|(it, _)| it.connector.as_ref() == Some(name)) {
            let status = task.status.lock().clone();
            error = error.or(status.error.map(with_hint));
            match &task.job {
                Job::Route(route) => tallies.push(route.tally()),
                Job::Fetch(fetch) => {
                    let failing = fetch.failing.lock().clone();
                    error = error.or(failing.last_error.filter(|_| failing.keys > 0));
                    tallies.push(Tally { lag: status.lag + failing.keys, ..Tally::default() });
                }
                Job::Watch(_) | Job::Herald(_) => {}
            }
        }
        let planned = self.tenant.pipelines.planned.read();
        let users = planned.iter().filter(|it| uses(&it.spec).any(|(used, _)| used == name));
        let pipelines: Vec<_> = users.map(|it| it.spec.name.clone()).collect();
        let is_paused = self.tenant.pipelines.paused.lock().contains(&pause_name(name));
        let info = ConnectorInfo::new(name, type_name, is_paused, error, tallies);
        let is_unused = info.state == ConnectorState::Ok && pipelines.is_empty() && owners.is_empty();
        let state = if is_unused { ConnectorState::Unused } else { info.state };
        ConnectorInfo { description: description.clone(), state, pipelines, ..info }
    }

    fn declared_connector(&self, name: &str) -> Result<ConnectorInfo> {
        match self.connector(name)? {
            info if info.is_subscription() => {
                Err(Error::invalid(format!("`{}` is a subscription", text::clipped(name)))
                    .hint("pause or delete it through the NGSI API that made it"))
            }
            info => Ok(info),
        }
    }

    /// A paused connector stays so across restarts, and what is meant for it waits.
    pub async fn pause_connector(&self, name: &str, is_paused: bool) -> Result<ConnectorInfo> {
        self.require(Role::Editor)?;
        let (session, name) = (self.clone(), self.declared_connector(name)?.name);
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            session.set_paused(&pause_name(&name), is_paused).await?;
            session.start_outbound().await.and(session.start_sources().await)?;
            session.connector(&name)
        })
        .await
    }

    /// Queues what the connector refused, up to a thousand changes from each stream, and says how many.
    pub async fn resend(&self, name: &str) -> Result<u64> {
        self.require(Role::Editor)?;
        let (session, name) = (self.clone(), self.declared_connector(name)?.name);
        to_completion(async move {
            let (_alone, outbound) = (session.tenant.declaring.lock().await, &session.tenant.outbound);
            let is_own = |owner: &Owner| owner.connector.as_ref() == Some(&name);
            outbound.stop_where(|owner, _| is_own(owner)).await;
            let jobs: Vec<_> =
                outbound.0.lock().iter().filter(|(it, _)| is_own(it)).map(|(_, it)| it.job.clone()).collect();
            let mut queued = Vec::new();
            for job in jobs {
                if let Job::Route(route) = job {
                    queued.push(route.resend().await);
                }
            }
            session.start_outbound().await.and(queued.into_iter().sum())
        })
        .await
    }

    pub async fn delete_connector(&self, name: &str) -> Result<()> {
        self.require(Role::Editor)?;
        let ConnectorInfo { pipelines, .. } = self.declared_connector(name)?;
        if !pipelines.is_empty() {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("these pipelines use `{name}`: {}", text::listed(&pipelines, 20)),
            ));
        }
        let source = self.tenant.inbound.opened(name);
        self.delete_resource(Kind::Connector, name).await?;
        self.set_paused(&pause_name(name), false).await?;
        let Some(source) = source else { return Ok(()) };
        let left = |error: Error| error.within(format_args!("`{name}` is deleted, but what it held upstream is left"));
        source.remove(std::sync::Arc::new(self.clone())).await.map_err(left)
    }
}

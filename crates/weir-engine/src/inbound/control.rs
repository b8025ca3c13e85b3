//! What users ask of sources.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Error, ErrorKind, Result, clock, text};
use weir_source::{Connector, Opened, Preview, Status, is_source};

use crate::outbound::{pause_name, with_hint};
use crate::{ConnectorInfo, ConnectorState, Resource, Role, Session};

const MOST_PREVIEWED: usize = 1000;
const LONGEST_PREVIEW_SECONDS: u64 = 600;

/// The counts are of records, since the server started.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SourceInfo {
    pub stream: String,
    /// What it reads.
    pub origin: Option<String>,
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    pub last_received_at: Option<String>,
}

/// Give `name` or `file`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceTest {
    /// Of a source that is applied.
    pub name: Option<String>,
    /// Of one that need not be. Its stream must be.
    pub file: Option<Resource>,
    /// Stop after this many messages, up to 1,000.
    pub count: usize,
    /// Or else after this long, up to 600.
    pub seconds: u64,
}

impl Session {
    pub(crate) fn source_infos(&self) -> Result<Vec<ConnectorInfo>> {
        let sources = self.sources_in(&self.tenant.declared.read())?;
        Ok(sources.values().map(|(connector, _)| self.source_info(connector)).collect())
    }

    fn source_info(&self, Connector { name, type_name, description, stream, .. }: &Connector) -> ConnectorInfo {
        let is_paused = self.tenant.pipelines.paused.lock().contains(&pause_name(name));
        let tasks = self.tenant.inbound.tasks.read();
        let (status, origin) = match tasks.get(name).map(|task| (task.status.lock().clone(), &task.opened)) {
            Some((status, Ok(opened))) => (status, Some(opened.origin.clone())),
            Some((status, Err(error))) => (Status { is_failing: true, error: Some(error.clone()), ..status }, None),
            None => Default::default(),
        };
        let Status { accepted, quarantined, duplicates, .. } = status;
        let last_received_at = status.last_received_at.map(clock::to_rfc3339);
        ConnectorInfo {
            name: name.clone(),
            type_name: type_name.clone(),
            description: description.clone(),
            state: match status {
                _ if is_paused => ConnectorState::Paused,
                Status { is_failing: true, .. } => ConnectorState::Failing,
                Status { is_connected: true, .. } => ConnectorState::Ok,
                _ => ConnectorState::Connecting,
            },
            lag: status.lag,
            delivered: 0,
            refused: 0,
            last_delivered_at: None,
            last_error: status.error.map(with_hint),
            pipelines: Vec::new(),
            source: Some(SourceInfo {
                stream: stream.clone(),
                origin,
                accepted,
                quarantined,
                duplicates,
                last_received_at,
            }),
        }
    }

    /// Shows what a source makes of live messages. Nothing is stored or acknowledged.
    pub async fn test_source(&self, SourceTest { name, file, count, seconds }: SourceTest) -> Result<Preview> {
        self.require(Role::Editor)?;
        if !(1..=MOST_PREVIEWED).contains(&count) || seconds > LONGEST_PREVIEW_SECONDS {
            return Err(Error::invalid(format!(
                "a test takes 1 to {MOST_PREVIEWED} messages, for {LONGEST_PREVIEW_SECONDS} s at most"
            )));
        }
        let (connector, permit) = match (name, file) {
            (Some(name), None) => {
                let mut sources = self.sources_in(&self.tenant.declared.read())?;
                sources.remove(&name).ok_or_else(|| {
                    Error::new(ErrorKind::NotFound, format!("there is no source `{}`", text::clipped(&name)))
                        .hint(text::suggest(&name, sources.keys().map(String::as_str)))
                })?
            }
            (None, Some(Resource { name, text, .. })) if is_source(&text) => {
                let connector = Connector::parse(&text).map_err(|error| crate::declared::faulty(&name, error))?;
                (connector.into(), self.engine.options.grants.permit(&self.tenant.name, self.role == Role::Admin))
            }
            _ => return Err(Error::invalid("give a source's name or its file").hint("a source's file has `stream`")),
        };
        let opened = Opened::new(connector, &permit, Arc::default())?;
        let listen = |inlet: &weir_source::Inlet| {
            let (inlet, mut tests) = (Arc::new(inlet.clone()), self.tenant.inbound.tests.lock());
            tests.retain(|test| test.strong_count() > 0);
            tests.push(Arc::downgrade(&inlet));
            inlet
        };
        opened.preview(Arc::new(self.clone()), (count, Duration::from_secs(seconds)), listen).await
    }
}

//! What users ask of incidents, and checks that they publish.

use std::time::Duration;

use weir_core::{Error, ErrorKind, Result, text};
use weir_monitor::{Action, Host, Incident, Time};
use weir_quality::check::Report;
use weir_sql::quote_text;

use super::MonitorHost;
use crate::runner::to_completion;
use crate::{Role, Session};

const MOST_RESOLVED: usize = 1000;

impl Session {
    /// The newest first. `with_resolved` adds the latest of those.
    pub async fn incidents(&self, with_resolved: bool) -> Result<Vec<Incident>> {
        let resolved = if with_resolved { MOST_RESOLVED } else { 0 };
        self.rows(format!(
            "select * from (select * from system.incidents where state <> 'resolved' union all \
             (select * from system.incidents where state = 'resolved' order by started_at desc limit {resolved})) \
             order by started_at desc, id"
        ))
        .await
    }

    pub async fn incident(&self, id: &str) -> Result<Incident> {
        self.rows(format!("select * from system.incidents where id = {}", quote_text(id))).await?.pop().ok_or_else(
            || {
                Error::new(ErrorKind::NotFound, format!("there is no incident `{}`", text::clipped(id)))
                    .hint("`weir incidents` lists them")
            },
        )
    }

    pub async fn act_on_incident(&self, id: &str, action: Action, note: Option<String>) -> Result<Incident> {
        self.require(Role::Editor)?;
        let (Incident { id, stream, .. }, host) = (self.incident(id).await?, MonitorHost(self.clone()));
        to_completion(async move {
            host.desks().open(&host, &stream).await?.act(&host, &id, action, &host.0.name, note).await
        })
        .await
    }

    /// For maintenance. `series` is a pattern, and no time at all lifts the mute. Says when it ends.
    pub async fn mute(
        &self,
        stream: &str,
        series: Option<String>,
        length: Duration,
        note: Option<String>,
    ) -> Result<Time> {
        self.require(Role::Editor)?;
        let (stream, host) =
            (self.tenant.stream(stream)?.definition().gate.object.name.clone(), MonitorHost(self.clone()));
        to_completion(async move {
            host.desks().open(&host, &stream).await?.mute(&host, series, length, &host.0.name, note).await
        })
        .await
    }

    /// A job that may send records may also say how its check of them went.
    pub async fn publish_check(&self, name: String, report: Report) -> Result<()> {
        self.require(Role::Producer)?;
        let host = MonitorHost(self.clone());
        to_completion(async move { weir_monitor::publish(&host, &name, &report).await }).await
    }
}

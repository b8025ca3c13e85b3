//! What `plan` and `apply` refuse of connectors, and of the pipelines that use them.

use weir_core::{Error, Result, text};
use weir_pipeline::{Known, Spec};
use weir_sink::Use;

use super::Connectors;
use crate::declared::{Declared, Kind, ResourceChange, faulty};
use crate::{Action, Session};

pub(super) fn uses(spec: &Spec) -> impl Iterator<Item = (&String, Use)> {
    let alerts = spec.output.alert.iter().flat_map(|alert| &alert.to).map(|name| (name, Use::Alerts));
    let sinks = spec.output.sinks.iter().map(|name| (name, Use::Sink));
    alerts.chain(sinks).chain(spec.lookup.iter().map(|lookup| (&lookup.connector, Use::Lookup)))
}

impl Session {
    /// One that is unchanged only gives a notice, so that a missing grant cannot keep the server from starting.
    pub(crate) fn check_connectors(&self, declared: &Declared, changes: &[ResourceChange]) -> Result<Vec<String>> {
        let (connectors, mut notices) = (self.connectors_in(declared)?, Vec::new());
        for change in changes.iter().filter(|it| it.kind == Kind::Connector && self.engine.options.runs_pipelines) {
            let Some((connector, permit)) = connectors.get(&change.name) else { continue };
            let record = &declared.0[&(change.kind, change.name.clone())];
            match connector.check(permit).map_err(|error| faulty(&record.file, error)) {
                Err(error) if change.action == Action::Unchanged => notices.push(error.message),
                checked => checked?,
            }
        }
        Ok(notices)
    }

    /// `known` has the pipeline's output.
    pub(crate) fn check_outbound(spec: &Spec, known: &Known, connectors: &Connectors) -> Result<()> {
        for (name, wanted) in uses(spec) {
            let (connector, _) = connectors.get(name).ok_or_else(|| {
                Error::invalid(format!("there is no connector `{name}` to send to"))
                    .hint(text::suggest(name, connectors.keys().map(String::as_str)))
            })?;
            connector.check_use(wanted)?;
        }
        let watched = spec.output.alert.as_ref().zip(known.get(spec.stream()));
        watched.map_or(Ok(()), |(alert, output)| weir_sink::check_alert(alert, &output.definition.gate.object))
    }
}

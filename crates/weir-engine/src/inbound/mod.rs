//! A tenant's sources.

mod control;
mod lines;
mod publishing;
mod running;
mod taking;

pub use control::{SourceInfo, SourceTest};
pub use lines::LinesWritten;
pub use publishing::{Fate, Published};
pub(crate) use running::Inbound;
pub(crate) use taking::Replaying;

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_core::{Error, Result, text};
use weir_pipeline::Known;
use weir_sink::Permit;
use weir_source::{Connector, Opened, is_source};

use crate::declared::{Declared, Kind, ResourceChange, faulty};
use crate::pipelines::Planned;
use crate::{Action, Session};

/// By name, each with what it may reach.
type Sources = BTreeMap<String, (Arc<Connector>, Permit)>;

impl Session {
    fn sources_in(&self, declared: &Declared) -> Result<Sources> {
        let mut sources = Sources::new();
        for record in declared.of_kind(Kind::Connector).filter(|it| is_source(&it.text)) {
            let connector = Connector::parse(&record.text).map_err(|error| faulty(&record.file, error))?;
            let permit = self.engine.options.grants.permit(&self.tenant.name, record.is_trusted);
            sources.insert(record.name.clone(), (Arc::new(connector), permit));
        }
        Ok(sources)
    }

    /// Each source's name, with its stream's.
    pub(crate) fn source_streams(&self) -> Vec<(String, String)> {
        let sources = self.sources_in(&self.tenant.declared.read()).unwrap_or_default();
        let named = |stream: &String| {
            self.tenant.stream(stream).map_or(stream.clone(), |it| it.definition().gate.object.name.clone())
        };
        sources.into_iter().map(|(name, (connector, _))| (name, named(&connector.stream))).collect()
    }

    /// One that is not changed only gives a notice, so that a missing grant cannot keep the server from starting.
    pub(crate) fn check_sources(
        &self,
        (declared, changes): (&Declared, &[ResourceChange]),
        known: &Known,
        pipelines: &[Planned],
    ) -> Result<Vec<String>> {
        let mut notices = Vec::new();
        let sources = self.sources_in(declared)?;
        for (name, (connector, permit)) in sources.clone() {
            let change = changes.iter().find(|it| it.kind == Kind::Connector && it.name == name);
            let stream = &connector.stream;
            let check = || {
                if let Some(writer) = pipelines.iter().find(|it| it.spec.writes() && it.spec.stream() == stream) {
                    return Err(Error::invalid(format!(
                        "`{stream}` is written by the pipeline `{}`",
                        writer.spec.name
                    )));
                }
                // A snapshot withdraws every row that its table does not have.
                let mut others = sources.values().map(|it| &it.0).filter(|it| it.name != name && it.stream == *stream);
                if let Some(other) = others.find(|it| it.type_name == "postgres" || connector.type_name == "postgres") {
                    return Err(Error::invalid(format!("the connector `{}` writes to `{stream}` too", other.name))
                        .hint("a stream that mirrors a table has no other source; join streams in a pipeline"));
                }
                let snapshot = known.get(stream).ok_or_else(|| {
                    Error::invalid(format!("there is no stream `{}`", text::clipped(stream)))
                        .hint(text::suggest(stream, known.keys().map(String::as_str)))
                })?;
                if change.is_some() && self.engine.options.runs_pipelines {
                    Opened::new(connector.clone(), &permit, Arc::default())?;
                }
                Ok(change.map(|_| connector.notices(&snapshot.definition.gate.object)).unwrap_or_default())
            };
            match check().map_err(|error| faulty(&declared.0[&(Kind::Connector, name.clone())].file, error)) {
                Err(error) if change.is_none_or(|it| it.action == Action::Unchanged) => notices.push(error.message),
                checked => notices.extend(checked?),
            }
        }
        Ok(notices)
    }
}

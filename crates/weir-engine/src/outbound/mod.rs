//! A tenant's connectors, and the alerts, sinks and lookups that use them.

mod checking;
mod control;
mod running;

pub(crate) use control::with_hint;
pub use control::{ConnectorInfo, ConnectorState};
pub(crate) use running::Outbound;

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_core::Result;
use weir_sink::{Connector, Permit};

use crate::Session;
use crate::declared::{Declared, Kind, faulty};

/// By name, each with what it may reach.
pub(crate) type Connectors = BTreeMap<String, (Arc<Connector>, Permit)>;

impl Session {
    pub(crate) fn connectors_in(&self, declared: &Declared) -> Result<Connectors> {
        let mut connectors = Connectors::new();
        for record in declared.of_kind(Kind::Connector).filter(|it| !weir_source::is_source(&it.text)) {
            let connector = Connector::parse(&record.text).map_err(|error| faulty(&record.file, error))?;
            let permit = self.engine.options.grants.permit(&self.tenant.name, record.is_trusted);
            connectors.insert(record.name.clone(), (Arc::new(connector), permit));
        }
        Ok(connectors)
    }
}

/// Its name among the paused pipelines, none of which has a space.
pub(crate) fn pause_name(connector: &str) -> String {
    format!("connector {connector}")
}

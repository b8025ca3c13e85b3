use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use weir_contract::Reference;
use weir_core::{Error, ErrorKind, Result, StreamId, TenantId, text};
use weir_quality::{Gate, Referenced};
use weir_store::catalog::TenantRecord;
use weir_stream::Stream;

use crate::declared::Declared;
use crate::entities::Entities;
use crate::inbound::Inbound;
use crate::lineage::Jobs;
use crate::monitors::Monitors;
use crate::outbound::Outbound;
use crate::pipelines::Pipelines;
use crate::registry::Schemas;
use crate::system_streams::own_prefix;

pub(crate) struct Tenant {
    pub id: TenantId,
    pub name: String,
    streams: RwLock<BTreeMap<String, Arc<Stream>>>,
    system_streams: RwLock<BTreeMap<String, Arc<Stream>>>,
    pub declared: RwLock<Declared>,
    pub pipelines: Pipelines,
    pub monitors: Monitors,
    pub inbound: Inbound,
    pub outbound: Outbound,
    pub entities: Entities,
    pub schemas: Schemas,
    pub jobs: Jobs,
    /// Changes to what is declared go one at a time.
    pub declaring: tokio::sync::Mutex<()>,
}

impl Tenant {
    pub fn new(record: TenantRecord) -> Self {
        Self {
            id: record.id,
            name: record.name,
            streams: RwLock::default(),
            system_streams: RwLock::default(),
            declared: RwLock::default(),
            pipelines: Pipelines::default(),
            monitors: Monitors::default(),
            inbound: Inbound::default(),
            outbound: Outbound::default(),
            entities: Entities::default(),
            schemas: Schemas::default(),
            jobs: Jobs::default(),
            declaring: Default::default(),
        }
    }

    /// Lists the stream under the name that it has now.
    pub fn add(&self, stream: Arc<Stream>) {
        let definition = stream.definition();
        let is_system = own_prefix(&definition.gate.object.name).is_some();
        let mut streams = if is_system { self.system_streams.write() } else { self.streams.write() };
        streams.retain(|_, other| !Arc::ptr_eq(other, &stream));
        streams.insert(definition.gate.object.name.clone(), stream);
    }

    pub fn remove(&self, id: StreamId) {
        for streams in [&self.streams, &self.system_streams] {
            streams.write().retain(|_, stream| stream.definition().id != id);
        }
    }

    pub fn streams(&self) -> Vec<(String, Arc<Stream>)> {
        self.streams.read().iter().map(|(name, stream)| (name.clone(), stream.clone())).collect()
    }

    pub fn system_stream(&self, name: &str) -> Option<Arc<Stream>> {
        self.system_streams.read().get(name).cloned()
    }

    pub fn with_system_streams(&self) -> Vec<Arc<Stream>> {
        self.streams.read().values().chain(self.system_streams.read().values()).cloned().collect()
    }

    /// As in SQL, a name matches whatever its case when only one does.
    pub fn stream(&self, name: &str) -> Result<Arc<Stream>> {
        let streams = self.streams.read();
        let only_alike =
            || match streams.iter().filter(|(known, _)| known.eq_ignore_ascii_case(name)).collect::<Vec<_>>()[..] {
                [(_, stream)] => Some(stream),
                _ => None,
            };
        streams.get(name).or_else(only_alike).cloned().ok_or_else(|| {
            let hint = match streams.is_empty() {
                true => "there are no streams yet; `weir apply` a contract to make one".to_owned(),
                false => text::suggest(name, streams.keys().map(String::as_str)),
            };
            Error::new(ErrorKind::NotFound, format!("there is no stream `{}`", text::clipped(name))).hint(hint)
        })
    }

    /// The stream that a reference points to, whichever file declares it, and the reference by names.
    pub fn target(&self, to: &Reference) -> Option<(Arc<Stream>, Reference)> {
        let streams = self.streams.read();
        streams
            .values()
            .find_map(|stream| Some((stream.clone(), to.named_in([&stream.definition().gate.object]).ok()?)))
    }

    /// A key to a stream that is not there matches nothing, so its records wait in quarantine.
    pub async fn referenced(&self, gate: &Gate) -> Result<Vec<Referenced>> {
        let mut referenced = Vec::new();
        for key in &gate.foreign_keys {
            referenced.push(Referenced::Values(match self.target(&key.to) {
                Some((stream, to)) => stream.referenced(&to.properties).await?,
                None => Arc::default(),
            }));
        }
        referenced.extend(self.entities.copier(&gate.object).map(|copier| Referenced::Entities(copier)));
        Ok(referenced)
    }
}

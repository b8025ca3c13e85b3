use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use weir_contract::variables::Variables;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_quality::{Compiled, Gate};
use weir_sql::SqlEngine;
use weir_store::DataFolder;
use weir_store::catalog::{Catalog, ContractRecord, SqliteCatalog, StreamRecord};
use weir_store::disk::LocalDisk;
use weir_stream::{Definition, Snapshot, StreamOptions, Streams};

use crate::Role;
use crate::access::Grant;
use crate::runner::Runner;
use crate::tenant::Tenant;

pub const DEFAULT_TENANT: &str = "default";

#[derive(Debug, Clone)]
pub struct EngineOptions {
    pub streams: StreamOptions,
    /// Shared by all queries that run at one time.
    pub query_memory_bytes: usize,
    pub query_timeout: Duration,
    /// For what is learnt of all streams' series.
    pub sensor_memory_bytes: usize,
    /// If not, they run only when asked to, and nothing is sent out.
    pub runs_pipelines: bool,
    pub listens_to_mqtt: bool,
    pub grants: weir_sink::Grants,
    pub ngsi: weir_ngsi::Options,
}

impl EngineOptions {
    /// For trying a project out on a little data.
    pub fn for_tests() -> Self {
        Self {
            streams: StreamOptions::default(),
            query_memory_bytes: 1 << 30,
            query_timeout: Duration::from_secs(600),
            sensor_memory_bytes: 1 << 30,
            runs_pipelines: false,
            listens_to_mqtt: false,
            grants: Default::default(),
            ngsi: Default::default(),
        }
    }
}

pub struct Engine {
    pub(crate) options: EngineOptions,
    pub(crate) catalog: Box<dyn Catalog>,
    pub(crate) streams: Arc<Streams>,
    pub(crate) sql: SqlEngine,
    pub(crate) sensor_room: weir_monitor::Room,
    pub(crate) runner: Runner,
    /// Started with the first pipeline.
    pipeline_runner: LazyLock<Result<Runner>>,
    monitor_runner: LazyLock<Result<Runner>>,
    pub(crate) tenants: RwLock<BTreeMap<String, Arc<Tenant>>>,
    /// By the hash of the token.
    pub(crate) grants: RwLock<HashMap<String, Grant>>,
    stop: CancellationToken,
    upkeep: Mutex<Option<JoinHandle<()>>>,
    folder: DataFolder,
}

impl Engine {
    /// Locks the data folder and recovers all that it holds.
    pub async fn open(path: &Path, options: EngineOptions) -> Result<Arc<Self>> {
        let folder = DataFolder::lock(path)?;
        let catalog = SqliteCatalog::open(&folder.catalog()).await?;
        let mut tenants = catalog.tenants().await?;
        if tenants.is_empty() {
            refuse_data_without_catalog(folder.path())?;
            tenants.push(catalog.add_tenant(DEFAULT_TENANT).await?);
        }
        let tenants: HashMap<_, _> =
            tenants.into_iter().map(|record| (record.id, Arc::new(Tenant::new(record)))).collect();

        let records = catalog.streams().await?;
        let (mut definitions, mut compiled) = (Vec::new(), HashMap::new());
        for record in &records {
            let key = (&record.contract.text, &record.contract.variables, &record.contract.file);
            if let std::collections::hash_map::Entry::Vacant(entry) = compiled.entry(key) {
                entry.insert(compile_stored(&record.contract)?);
            }
            definitions.push(definition(record, &compiled[&key])?);
        }
        let streams = Streams::open(Arc::new(LocalDisk), folder.path(), options.streams.clone(), definitions).await?;
        let streams = Arc::new(streams);
        for (id, location) in catalog.deleted_streams().await? {
            if let Err(error) = streams.erase(id, &location).await {
                tracing::warn!(%error, "cannot remove what is left of the deleted {location}");
            }
        }
        for record in records {
            let (tenant, stream) = (tenants.get(&record.tenant), streams.get(record.id));
            tenant.zip(stream).into_iter().for_each(|(tenant, stream)| tenant.add(stream));
        }

        for tenant in tenants.values() {
            catalog.resources(tenant.id).await?.into_iter().for_each(|record| tenant.declared.write().add(record));
            let paused = catalog.paused(tenant.id).await?;
            tenant.pipelines.paused.lock().extend(paused);
        }

        let mut grants = HashMap::new();
        for token in catalog.tokens().await? {
            let Some(tenant) = tenants.get(&token.tenant).cloned() else { continue };
            grants.insert(token.hash.clone(), Grant::stored(tenant, token)?);
        }
        let sql = weir_stream::query_engine(options.query_memory_bytes)?;
        streams.serve_files_to(&sql)?;
        let stop = CancellationToken::new();
        let engine = Arc::new(Self {
            sensor_room: weir_monitor::Room::new(options.sensor_memory_bytes),
            options,
            catalog: Box::new(catalog),
            upkeep: Mutex::new(Some(tokio::spawn(streams.clone().keep_up(stop.clone())))),
            streams,
            sql,
            runner: Runner::new("weir-query")?,
            pipeline_runner: LazyLock::new(|| Runner::new("weir-pipeline")),
            monitor_runner: LazyLock::new(|| Runner::new("weir-monitor")),
            tenants: RwLock::new(tenants.into_values().map(|tenant| (tenant.name.clone(), tenant)).collect()),
            grants: RwLock::new(grants),
            stop,
            folder,
        });
        for session in engine.session_as(Role::Admin, "operator", None)?.in_each_tenant() {
            session.resume_entities().await?;
            session.resume_pipelines().await?;
        }
        Ok(engine)
    }

    pub(crate) fn pipeline_runner(&self) -> Result<&Runner> {
        self.pipeline_runner.as_ref().map_err(Error::clone)
    }

    pub(crate) fn monitor_runner(&self) -> Result<&Runner> {
        self.monitor_runner.as_ref().map_err(Error::clone)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Returns if the log fails, after which the process must start again.
    pub async fn failure(&self) -> Error {
        self.streams.failure().await
    }

    /// The memory that records take while they wait to be written to tables.
    pub fn tail_bytes(&self) -> usize {
        self.streams.tail_bytes()
    }

    /// Brings every table up to date. Nothing is lost if this is skipped or fails.
    pub async fn close(&self) -> Result<()> {
        for tenant in { self.tenants.read().clone() }.values() {
            tenant.inbound.stop().await;
            tenant.pipelines.stop(|_, _| true).await;
            tenant.monitors.close().await;
            tenant.outbound.stop().await;
            tenant.entities.close().await;
        }
        self.stop.cancel();
        if let Some(upkeep) = { self.upkeep.lock().take() } {
            upkeep.await.context("stopping")?;
        }
        let outcome = self.streams.close().await;
        self.catalog.close().await;
        outcome
    }
}

/// A new catalog would give out ids that the stored data already has.
fn refuse_data_without_catalog(folder: &Path) -> Result<()> {
    match folder.join(weir_store::TABLES_FOLDER).exists() {
        true => Err(Error::new(ErrorKind::Damaged, format!("{} has tables but no catalog", folder.display()))
            .hint("restore catalog.sqlite from a backup")),
        false => Ok(()),
    }
}

pub(crate) fn compile_stored(record: &ContractRecord) -> Result<Compiled> {
    let variables: Variables = serde_json::from_str(&record.variables).context("reading a stored contract")?;
    crate::Resource { name: record.file.clone(), text: record.text.clone(), variables }.compile()
}

/// The stream that the gate would make, for planning.
pub(crate) fn unmade(compiled: &Compiled, gate: &Arc<Gate>) -> Result<Snapshot> {
    let (contract, gate) = (compiled.contract.clone(), gate.clone());
    Snapshot::empty(Definition { id: Default::default(), location: String::new(), contract, gate })
}

pub(crate) fn definition(record: &StreamRecord, compiled: &Compiled) -> Result<Definition> {
    let gate = compiled.gates.iter().find(|gate| gate.object.name == record.name);
    let gate =
        gate.ok_or_else(|| Error::internal(format!("{} does not define `{}`", record.contract.file, record.name)))?;
    Ok(Definition {
        id: record.id,
        location: record.location.clone(),
        contract: compiled.contract.clone(),
        gate: gate.clone(),
    })
}

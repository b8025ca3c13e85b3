//! Keeps one monitor running for each stream.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use weir_context::Concerns;
use weir_contract::{Link, Object};
use weir_core::{Result, StreamId};
use weir_monitor::{Desks, Host, Monitor, Observed, RecentScores, Room, Timekeeper};
use weir_quality::{Gate, Referenced};
use weir_sql::SqlEngine;
use weir_stream::consumer::{Clearance, Status, drive};
use weir_stream::{Snapshot, Stream};

use crate::Session;

const CHECKPOINTS_FOLDER: &str = "monitors";

#[derive(Default)]
pub(crate) struct Monitors {
    running: Mutex<BTreeMap<StreamId, Running>>,
    /// Started with the first contract that has `deliveries`.
    timekeeper: Mutex<Option<AbortOnDropHandle<()>>>,
    desks: Desks,
    pub recent_scores: RecentScores,
}

struct Running {
    stream: Arc<Stream>,
    observed: Arc<Observed>,
    status: Arc<Mutex<Status>>,
    task: AbortOnDropHandle<()>,
}

impl Monitors {
    pub fn observed(&self, stream: StreamId) -> Option<Arc<Observed>> {
        self.running.lock().get(&stream).map(|running| running.observed.clone())
    }

    pub fn all_observed(&self) -> Vec<Arc<Observed>> {
        self.running.lock().values().map(|running| running.observed.clone()).collect()
    }

    pub(super) fn status(&self, stream: StreamId) -> Option<Status> {
        self.running.lock().get(&stream).map(|running| running.status.lock().clone())
    }

    pub async fn close(&self) {
        let timekeeper = self.timekeeper.lock().take();
        futures::future::join_all(timekeeper.inspect(AbortOnDropHandle::abort)).await;
        self.stop(|_| true).await;
    }

    /// Returns their streams once they have stopped.
    pub async fn stop(&self, is_stopped: impl Fn(&Stream) -> bool) -> Vec<Arc<Stream>> {
        let stopped: Vec<_> = self.running.lock().extract_if(.., |_, it| is_stopped(&it.stream)).collect();
        let (streams, tasks): (Vec<_>, Vec<_>) = stopped.into_iter().map(|(_, it)| (it.stream, it.task)).unzip();
        tasks.iter().for_each(AbortOnDropHandle::abort);
        futures::future::join_all(tasks).await;
        streams
    }
}

impl Session {
    fn checkpoint_of(&self, stream: StreamId) -> PathBuf {
        self.engine.folder().join(format!("{CHECKPOINTS_FOLDER}/{stream}"))
    }

    /// Under the lock on declaring, and before pipelines start, since those may read flags.
    pub(crate) async fn start_monitors(&self) -> Result<()> {
        let (monitors, host) = (&self.tenant.monitors, Arc::new(MonitorHost(self.clone())));
        let is_gone = |stream: &Stream| self.engine.streams.get(stream.definition().id).is_none();
        let is_off = |stream: &Stream| stream.definition().gate.object.settings.watch.is_off;
        for stream in monitors.stop(|stream| is_gone(stream) || is_off(stream)).await {
            let definition = stream.definition();
            let _ = std::fs::remove_file(self.checkpoint_of(definition.id));
            let mut desk = monitors.desks.open(&*host, &definition.gate.object.name).await?;
            desk.end_all();
            // Writing may have to make the stream of incidents, and so wait for the lock that is held here.
            let host = host.clone();
            tokio::spawn(async move { desk.write(&*host, true).await });
        }
        self.start_timekeeper(&host)?;
        let planned = self.tenant.pipelines.planned.read().clone();
        let inputs = planned.iter().flat_map(|it| &it.outline.inputs);
        let flags_read: Vec<_> = inputs.filter_map(|it| it.stream.strip_prefix(weir_pipeline::FLAGS)).collect();
        for (name, stream) in self.tenant.streams().into_iter().filter(|(_, stream)| !is_off(stream)) {
            let definition = stream.definition();
            let has_flags = self.stored_flags(&definition).is_some() && definition.gate.object.time_column().is_some();
            if has_flags || flags_read.contains(&name.as_str()) {
                self.make_flags_stream(&definition).await?;
            }
            if self.engine.options.runs_pipelines && monitors.observed(definition.id).is_none() {
                let (observed, status) = (Arc::<Observed>::default(), Arc::default());
                let monitor =
                    Monitor::new(host.clone(), stream.clone(), observed.clone(), self.checkpoint_of(definition.id));
                let work =
                    drive(format!("{}/{name} (monitor)", self.tenant.name), Box::new(monitor), Arc::clone(&status));
                let task = self.engine.monitor_runner()?.spawn(work)?;
                monitors.running.lock().insert(definition.id, Running { stream, observed, status, task });
            }
        }
        Ok(())
    }

    fn start_timekeeper(&self, host: &Arc<MonitorHost>) -> Result<()> {
        let mut timekeeper = self.tenant.monitors.timekeeper.lock();
        let has_deadlines = |stream: &Arc<Stream>| !stream.definition().gate.object.settings.deliveries.is_empty();
        let has_work = host.streams().iter().any(has_deadlines) || self.system_snapshot("deadlines")?.rows() > 0;
        if self.engine.options.runs_pipelines && timekeeper.is_none() && has_work {
            let (name, keeper) = (format!("{}/deadlines", self.tenant.name), Timekeeper::new(host.clone()));
            *timekeeper = Some(self.engine.monitor_runner()?.spawn(drive(name, Box::new(keeper), Arc::default()))?);
        }
        Ok(())
    }

    pub(crate) fn clearance_of(&self, stream: &Stream) -> Clearance {
        let definition = stream.definition();
        let observed = definition.gate.object.settings.watch.hold.then(|| self.tenant.monitors.observed(definition.id));
        match observed.flatten().map_or(Clearance::Free, |observed| observed.clearance()) {
            Clearance::Through(judged) if !Arc::ptr_eq(&judged.definition, &definition) => Clearance::Pending,
            clearance => clearance,
        }
    }
}

pub(crate) struct MonitorHost(pub Session);

#[async_trait]
impl Host for MonitorHost {
    fn sql(&self) -> &SqlEngine {
        &self.0.engine.sql
    }

    fn streams(&self) -> Vec<Arc<Stream>> {
        self.0.tenant.streams().into_iter().map(|(_, stream)| stream).collect()
    }

    async fn referenced(&self, gate: &Gate) -> Result<Vec<Referenced>> {
        self.0.tenant.referenced(gate).await
    }

    fn entities_version(&self, link: &Link, attributes: &BTreeSet<String>) -> u64 {
        let kind = weir_link::Kind::of(link);
        let concerns = Concerns::new(attributes.iter().map(String::as_str).chain([kind.short_name()]));
        self.0.open_broker().map_or(0, |broker| broker.store.version_of(&concerns))
    }

    fn entity_table(&self, link: &Link, attributes: &BTreeSet<String>) -> Result<(Object, RecordBatch)> {
        self.0.entities_as_master_data(link, attributes)
    }

    async fn system_stream(&self, name: &str) -> Result<Arc<Stream>> {
        self.0.system_stream(name).await
    }

    fn system_snapshot(&self, name: &str) -> Result<Snapshot> {
        self.0.system_snapshot(name)
    }

    async fn flags_stream(&self, of: &Arc<Stream>) -> Result<Arc<Stream>> {
        self.0.flags_stream(of.clone()).await
    }

    fn flags_snapshot(&self, of: &Snapshot) -> Option<Snapshot> {
        self.0.stored_flags(&of.definition).map(|flags| flags.snapshot())
    }

    fn connectors_of(&self, owner: Option<&str>) -> Vec<String> {
        let connectors = self.0.connectors_in(&self.0.tenant.declared.read()).unwrap_or_default();
        connectors.into_iter().filter(|(_, (connector, _))| connector.tells(owner)).map(|(name, _)| name).collect()
    }

    fn partners_of(&self, stream: StreamId) -> BTreeSet<String> {
        self.0.partners_of(stream)
    }

    fn desks(&self) -> &Desks {
        &self.0.tenant.monitors.desks
    }

    fn recent_scores(&self) -> &RecentScores {
        &self.0.tenant.monitors.recent_scores
    }

    async fn query(&self, sql: &str) -> Result<weir_sql::Rows> {
        self.0.batches(sql, None).await
    }

    fn room(&self) -> Room {
        self.0.engine.sensor_room.clone()
    }
}

//! Starting and stopping a tenant's pipelines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};
use tokio_util::task::AbortOnDropHandle;
use weir_core::{Error, ErrorKind, Result};
use weir_pipeline::{FLAGS, Host, Progress, Run, Running};
use weir_quality::{Gate, Referenced};
use weir_sql::SqlEngine;
use weir_stream::consumer::{Clearance, Consumer, Status, drive};
use weir_stream::{Stream, Write};

use super::Planned;
use crate::entities::Writer;
use crate::{Session, describe};

#[derive(Default)]
pub(crate) struct Pipelines {
    /// Each after those that feed it.
    pub planned: RwLock<Vec<Planned>>,
    pub paused: Mutex<BTreeSet<String>>,
    pub started: Mutex<BTreeMap<String, Started>>,
    /// The pipeline that writes each stream.
    writers: RwLock<BTreeMap<String, String>>,
}

pub(crate) struct Started {
    signature: String,
    pub progress: Option<Arc<Progress>>,
    /// Its consumers, which stop when these are dropped.
    pub tasks: Vec<(AbortOnDropHandle<()>, Arc<Mutex<Status>>)>,
}

impl Pipelines {
    pub fn set(&self, planned: Vec<Planned>) {
        let writers = planned.iter().filter(|it| it.spec.writes());
        *self.writers.write() = writers.map(|it| (it.spec.stream().to_owned(), it.spec.name.clone())).collect();
        *self.planned.write() = planned;
    }

    /// What a pipeline wrote must go on following from its SQL.
    pub fn refuse_if_written(&self, stream: &Stream) -> Result<()> {
        let (writers, definition) = (self.writers.read(), stream.definition());
        let (name, Some(pipeline)) = (&definition.gate.object.name, writers.get(&definition.gate.object.name)) else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Conflict, format!("`{name}` is written by the pipeline `{pipeline}`"))
            .hint("change that pipeline's input instead"))
    }

    /// Returns once they have stopped.
    pub async fn stop(&self, is_stopped: impl Fn(&String, &str) -> bool) {
        let stopped: Vec<_> = self.started.lock().extract_if(.., |name, it| is_stopped(name, &it.signature)).collect();
        let tasks: Vec<_> = stopped.into_iter().flat_map(|(_, it)| it.tasks).map(|(task, _)| task).collect();
        tasks.iter().for_each(AbortOnDropHandle::abort);
        futures::future::join_all(tasks).await;
    }
}

impl Session {
    pub(crate) fn running(&self, planned: &Planned, is_requested: bool) -> Option<Running> {
        planned.spec.sql.as_ref().map(|_| Running::new(planned.spec.clone(), Arc::new(self.clone()), is_requested))
    }

    /// Starts those that are neither running nor paused. `requested` is to compute its whole answer first.
    pub(crate) async fn start_pipelines(&self, requested: Option<&str>) -> Result<()> {
        let (pipelines, outbound) =
            (&self.tenant.pipelines, self.start_outbound().await.and(self.start_monitors().await));
        let outbound = outbound.and(self.start_links().await).and(self.start_mirrors().await);
        let outbound = outbound.and(self.start_sources().await);
        for planned in { pipelines.planned.read().clone() }.iter().filter(|_| self.engine.options.runs_pipelines) {
            let name = &planned.spec.name;
            if pipelines.started.lock().contains_key(name) {
                continue;
            }
            let running = self.running(planned, requested == Some(name));
            let (progress, mut tasks) = (running.as_ref().map(Running::progress), Vec::new());
            let mut consumers: Vec<Box<dyn Consumer>> = Vec::new();
            match running {
                // One that cannot be planned has no lag to show.
                Some(running) if pipelines.paused.lock().contains(name) => _ = running.stored_progress().await,
                running => consumers.extend(running.map(|running| Box::new(running) as _)),
            }
            let writer = Writer::of(self, planned).filter(|_| !pipelines.paused.lock().contains(name));
            consumers.extend(writer.map(|writer| Box::new(writer) as _));
            for consumer in consumers {
                let status = Arc::<Mutex<Status>>::default();
                let work = drive(format!("{}/{name}", self.tenant.name), consumer, status.clone());
                tasks.push((self.engine.pipeline_runner()?.spawn(work)?, status));
            }
            pipelines
                .started
                .lock()
                .insert(name.clone(), Started { signature: planned.signature.clone(), progress, tasks });
        }
        outbound
    }

    /// Plans and starts what the catalog holds. One that cannot be planned says so itself, once it runs.
    pub(crate) async fn resume_pipelines(&self) -> Result<()> {
        let declared = self.tenant.declared.read().clone();
        self.tenant.pipelines.set(self.plan_pipelines(&declared, self.known(), &[]).await?.pipelines);
        self.start_pipelines(None).await
    }
}

#[async_trait]
impl Host for Session {
    fn sql(&self) -> &SqlEngine {
        &self.engine.sql
    }

    fn streams(&self) -> BTreeMap<String, Arc<Stream>> {
        let with_flags = |(name, stream): (String, Arc<Stream>)| {
            let flags = self.stored_flags(&stream.definition()).map(|flags| (format!("{FLAGS}{name}"), flags));
            flags.into_iter().chain([(name, stream)])
        };
        self.tenant.streams().into_iter().flat_map(with_flags).chain(self.mirror_streams()).collect()
    }

    fn clearance(&self, input: &Stream) -> Clearance {
        self.clearance_of(input)
    }

    fn output_of(&self, pipeline: &str) -> Option<Arc<Stream>> {
        let planned = self.tenant.pipelines.planned.read();
        self.tenant.stream(planned.iter().find(|it| it.spec.name == pipeline)?.spec.stream()).ok()
    }

    async fn referenced(&self, gate: &Gate) -> Result<Vec<Referenced>> {
        self.tenant.referenced(gate).await
    }

    async fn record(&self, run: Run) -> Result<()> {
        let runs = self.system_stream("runs").await?;
        let rows = describe::batch_for(&runs, &[run])?;
        runs.write(Write { rows: vec![rows], ..Write::default() }, "weir", &[]).await.map(drop)
    }
}

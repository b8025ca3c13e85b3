//! Keeps one consumer running for each alert, sink and lookup, and for each connector that alerts can go to.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use weir_core::{Error, Result};
use weir_pipeline::Spec;
use weir_sink::{Courier, Fetch, Fetcher, Herald, Route, Use, Watch, Watcher};
use weir_stream::consumer::{Consumer, Status, drive};

use super::{Connectors, pause_name};
use crate::Session;

const CHECKPOINTS_FOLDER: &str = "alerts";

#[derive(Default)]
pub(crate) struct Outbound(pub(super) Mutex<BTreeMap<Owner, Task>>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub pipeline: Option<String>,
    pub connector: Option<String>,
    is_lookup: bool,
}

#[derive(Clone)]
pub(super) enum Job {
    Watch(Watch),
    Route(Route),
    Fetch(Fetch),
    Herald(Herald),
}

pub(super) struct Task {
    pub job: Job,
    /// All that it depends on. It starts again when this changes.
    signature: String,
    pub status: Arc<Mutex<Status>>,
    /// `None` while it is paused or stopped.
    running: Option<AbortOnDropHandle<()>>,
}

impl Outbound {
    /// Returns once they have stopped. `start_outbound` starts them again.
    pub(super) async fn stop_where(&self, is_stopped: impl Fn(&Owner, &Task) -> bool) {
        let handles: Vec<_> = {
            let mut tasks = self.0.lock();
            let stopped = tasks.iter_mut().filter(|(owner, task)| is_stopped(owner, task));
            stopped.filter_map(|(_, task)| task.running.take()).collect()
        };
        handles.iter().for_each(AbortOnDropHandle::abort);
        futures::future::join_all(handles).await;
    }

    pub async fn stop(&self) {
        self.stop_where(|_, _| true).await;
    }

    /// Of the pipeline's alert and lookup. A delivery's troubles are its connector's.
    pub fn statuses(&self, pipeline: &str) -> Vec<Status> {
        let tasks = self.0.lock();
        let own = tasks.iter().filter(|(owner, _)| owner.pipeline.as_deref() == Some(pipeline));
        own.filter(|(_, task)| !matches!(task.job, Job::Route(_))).map(|(_, task)| task.status.lock().clone()).collect()
    }
}

impl Session {
    /// Under the lock on declaring, and before pipelines start: what they write from then on is live.
    pub(crate) async fn start_outbound(&self) -> Result<()> {
        if !self.engine.options.runs_pipelines {
            return Ok(());
        }
        let (wanted, outbound) = (self.jobs().await?, &self.tenant.outbound);
        let paused = self.tenant.pipelines.paused.lock().clone();
        let is_paused = |Owner { pipeline, connector, .. }: &Owner| {
            pipeline.iter().cloned().chain(connector.as_deref().map(pause_name)).any(|name| paused.contains(&name))
        };
        let is_same = |owner: &Owner, task: &Task| wanted.get(owner).is_some_and(|(_, it)| *it == task.signature);
        outbound.stop_where(|owner, task| !is_same(owner, task) || is_paused(owner)).await;

        let removed: Vec<_> = outbound.0.lock().extract_if(.., |owner, _| !wanted.contains_key(owner)).collect();
        for (owner, task) in removed {
            let closed = match task.job {
                Job::Watch(watch) => watch.close().await,
                Job::Route(route) => route.close().await,
                Job::Fetch(_) | Job::Herald(_) => Ok(()),
            };
            closed.unwrap_or_else(|error| tracing::warn!(?owner, %error, "a removed alert or sink was not closed"));
        }
        for (owner, (job, signature)) in wanted {
            if outbound.0.lock().get(&owner).is_some_and(|task| task.running.is_some()) {
                continue;
            }
            // If this fails, as on a full disk, the consumer's first step tries again and says why.
            let (_, consumer): (_, Box<dyn Consumer>) = match job.clone() {
                Job::Watch(watch) => (watch.open().await, Box::new(Watcher::new(watch))),
                Job::Route(route) => (route.open().await, Box::new(Courier::new(route))),
                Job::Fetch(fetch) => (fetch.open().await, Box::new(Fetcher::new(fetch))),
                Job::Herald(herald) => (Ok(()), Box::new(herald)),
            };
            let name = [Some(&self.tenant.name), owner.pipeline.as_ref(), owner.connector.as_ref()];
            let (name, status) = (name.into_iter().flatten().cloned().collect::<Vec<_>>().join("/"), Arc::default());
            let work = drive(name, consumer, Arc::clone(&status));
            let running = if is_paused(&owner) { None } else { Some(self.engine.pipeline_runner()?.spawn(work)?) };
            outbound.0.lock().insert(owner, Task { job, signature, status, running });
        }
        Ok(())
    }

    /// Each with its signature.
    async fn jobs(&self) -> Result<BTreeMap<Owner, (Job, String)>> {
        let (connectors, mut jobs) = (self.connectors_in(&self.tenant.declared.read())?, Vec::new());
        let pipelines = self.tenant.pipelines.planned.read().clone();
        for planned in pipelines {
            jobs.extend(self.jobs_of(&planned.spec, &connectors).await?);
        }
        if connectors.values().any(|(connector, _)| !connector.owners.is_empty()) {
            let (incidents, alerts) =
                (self.make_system_stream("incidents").await?, self.make_system_stream("alerts").await?);
            jobs.push((None, Job::Herald(Herald { incidents, alerts })));
        }
        // Notices may be waiting for a connector that no alert names any more.
        if let Some(alerts) = self.tenant.system_stream("system.alerts") {
            for (connector, permit) in connectors.into_values().filter(|(it, _)| it.check_use(Use::Alerts).is_ok()) {
                let (source, deliveries) = (alerts.clone(), self.make_system_stream("deliveries").await?);
                let registry = self.own_registry()?;
                jobs.push((
                    None,
                    Job::Route(Route { connector, permit, pipeline: None, source, deliveries, registry }),
                ));
            }
        }
        let described = |(pipeline, job): (Option<String>, Job)| {
            let (connector, source, settings) = match &job {
                Job::Watch(it) => (None, &it.source, format!("{:?}", it.alert)),
                Job::Herald(it) => (None, &it.incidents, String::new()),
                Job::Route(it) => (Some(&it.connector), &it.source, format!("{:?}", it.permit)),
                Job::Fetch(it) => (
                    Some(&it.connector),
                    &it.source,
                    format!("{:?}", (&it.permit, &it.lookup, it.output.definition().id)),
                ),
            };
            let signature = format!("{connector:?} {} {settings}", source.definition().id);
            let (connector, is_lookup) = (connector.map(|it| it.name.clone()), matches!(job, Job::Fetch(_)));
            (Owner { pipeline, connector, is_lookup }, (job, signature))
        };
        Ok(jobs.into_iter().map(described).collect())
    }

    async fn jobs_of(&self, spec: &Spec, connectors: &Connectors) -> Result<Vec<(Option<String>, Job)>> {
        let (pipeline, mut jobs) = (&spec.name, Vec::new());
        // Applying has seen to it that both are there.
        let connector =
            |name| connectors.get(name).cloned().ok_or_else(|| Error::internal(format!("`{name}` is gone")));
        let Ok(output) = self.tenant.stream(spec.stream()) else { return Ok(Vec::new()) };
        if let Some(alert) = spec.output.alert.clone() {
            let checkpoint =
                self.engine.folder().join(format!("{CHECKPOINTS_FOLDER}/{}-{pipeline}.json", self.tenant.id));
            let (source, alerts) = (output.clone(), self.make_system_stream("alerts").await?);
            jobs.push(Job::Watch(Watch { pipeline: pipeline.clone(), alert, source, alerts, checkpoint }));
        }
        for name in &spec.output.sinks {
            let ((connector, permit), deliveries) = (connector(name)?, self.make_system_stream("deliveries").await?);
            jobs.push(Job::Route(Route {
                connector,
                permit,
                pipeline: Some(pipeline.clone()),
                source: output.clone(),
                deliveries,
                registry: self.own_registry()?,
            }));
        }
        if let Some(lookup) = &spec.lookup {
            let ((connector, permit), source) = (connector(&lookup.connector)?, self.tenant.stream(&lookup.from)?);
            jobs.push(Job::Fetch(Fetch {
                lookup: lookup.clone(),
                connector,
                permit,
                source,
                output,
                failing: Arc::default(),
            }));
        }
        Ok(jobs.into_iter().map(|job| (Some(pipeline.clone()), job)).collect())
    }
}

//! Jobs that run elsewhere, and report by OpenLineage.

use std::collections::BTreeMap;

use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use weir_core::{Error, ErrorKind, Result, text};
use weir_lineage::openlineage::{Event, Job, own_name};
use weir_stream::Write;

use crate::runner::to_completion;
use crate::{Role, Session, describe};

const MOST_JOBS: usize = 20_000;

/// What `system.jobs` holds, by name, once it has been read.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<Option<BTreeMap<String, Job>>>);

impl Session {
    pub(super) async fn outside_jobs(&self) -> Result<MappedMutexGuard<'_, BTreeMap<String, Job>>> {
        let mut jobs = self.tenant.jobs.0.lock().await;
        if jobs.is_none() {
            let (snapshot, engine) = (self.system_snapshot("jobs")?, self.engine.clone());
            let read = async move { weir_monitor::read::<Job>(snapshot.current(&engine.sql, "true").await?).await };
            *jobs = Some(self.engine.runner.run(read).await?.into_iter().map(|job| (job.name.clone(), job)).collect());
        }
        Ok(MutexGuard::map(jobs, Option::get_or_insert_default))
    }

    /// Takes in an OpenLineage event, and gives a warning if its job closes a cycle.
    pub async fn report_lineage(&self, event: Event) -> Result<Vec<String>> {
        self.require(Role::Producer)?;
        let Some(reported) = event.job(&self.tenant.name)? else { return Ok(Vec::new()) };
        self.refuse_unknown_names(&reported)?;
        let session = self.clone();
        to_completion(async move {
            let mut jobs = session.outside_jobs().await?;
            let before = jobs.get(&reported.name);
            if before.is_none() && jobs.len() >= MOST_JOBS {
                return Err(Error::new(
                    ErrorKind::TooLarge,
                    format!("there are {} jobs already", text::grouped(MOST_JOBS as u64)),
                )
                .hint("remove some with `weir lineage --forget JOB`"));
            }
            let job = reported.after(before)?;
            let is_changed = before.is_none_or(|it| (&it.inputs, &it.outputs) != (&job.inputs, &job.outputs));
            session.store_job(&job, false).await?;
            jobs.insert(job.name.clone(), job.clone());
            Ok(if is_changed { session.cycles_through(&job, &jobs) } else { Vec::new() })
        })
        .await
    }

    pub async fn forget_job(&self, name: String) -> Result<()> {
        self.require(Role::Editor)?;
        let session = self.clone();
        to_completion(async move {
            let mut jobs = session.outside_jobs().await?;
            let job = jobs.get(&name).ok_or_else(|| {
                Error::new(ErrorKind::NotFound, format!("there is no job `{}`", text::clipped(&name)))
                    .hint(text::suggest(&name, jobs.keys().map(String::as_str)))
            })?;
            session.store_job(job, true).await.map(|()| _ = jobs.remove(&name))
        })
        .await
    }

    fn refuse_unknown_names(&self, job: &Job) -> Result<()> {
        let mut own = job.inputs.iter().chain(&job.outputs).filter_map(|name| own_name(name)).peekable();
        let Some(graph) = own.peek().map(|_| self.own_graph()) else { return Ok(()) };
        let known = || graph.nodes().filter(|node| node.kind.is_dataset()).map(|node| node.name.as_str());
        match own.find(|name| known().all(|it| it != *name)) {
            Some(name) => Err(Error::invalid(format!(
                "`{}` is in Weir's namespace, and there is no such stream",
                text::clipped(name)
            ))
            .hint(match self.require(Role::Viewer) {
                Ok(()) => text::suggest(name, known()),
                Err(_) => "`weir streams` lists them, with a viewer's token".to_owned(),
            })),
            None => Ok(()),
        }
    }

    fn cycles_through(&self, job: &Job, jobs: &BTreeMap<String, Job>) -> Vec<String> {
        // Most jobs that are new make what nothing reads yet, and need no look at the whole graph.
        let is_read =
            |output: &String| own_name(output).is_some() || jobs.values().any(|it| it.inputs.contains(output));
        if !job.outputs.iter().any(is_read) {
            return Vec::new();
        }
        let mut graph = self.own_graph();
        jobs.values().for_each(|job| job.add_to(&mut graph));
        let cycles = graph.cycles().into_iter().filter(|(through, _)| through.contains(&job.name.as_str()));
        cycles
            .map(|(_, warning)| warning)
            .inspect(|it| tracing::warn!(tenant = self.tenant.name, "{}", text::printable(it)))
            .collect()
    }

    async fn store_job(&self, job: &Job, is_gone: bool) -> Result<()> {
        let stream = self.system_stream("jobs").await?;
        let rows = vec![describe::batch_for(&stream, &[job])?];
        let write =
            if is_gone { Write { deletes: rows, ..Write::default() } } else { Write { rows, ..Write::default() } };
        match stream.write(write, &self.name, &[]).await?.rejections.first() {
            Some(rejection) => Err(Error::invalid(format!("the event cannot be stored: {rejection:?}"))),
            None => Ok(()),
        }
    }
}

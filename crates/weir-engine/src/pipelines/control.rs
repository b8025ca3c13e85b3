//! What users ask of pipelines.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Error, ErrorKind, Result, clock, text};
use weir_pipeline::Outline;
use weir_stream::consumer::Consumer;

use super::Planned;
use crate::declared::Kind;
use crate::entities::Writer;
use crate::runner::to_completion;
use crate::{Role, Session};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PipelineState {
    /// Following its input, or waiting for its next run.
    Running,
    /// Starting, or computing its whole answer.
    Computing,
    Paused,
    /// A rule of one of its inputs fails.
    Held,
    /// Its last step failed, and will be tried again.
    Failing,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PipelineInfo {
    pub name: String,
    pub state: PipelineState,
    /// `continuous`, its schedule, or what it runs after.
    pub runs: String,
    /// Changes to its inputs that it has yet to read.
    pub lag: u64,
    pub error: Option<String>,
    /// The incident that it waits for.
    pub held_by: Option<String>,
    pub next_run: Option<String>,
    pub output: String,
    pub owner: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub file: String,
    pub sql: Option<String>,
    #[serde(flatten)]
    pub outline: Outline,
}

impl Session {
    pub fn pipelines(&self) -> Result<Vec<PipelineInfo>> {
        self.require(Role::Viewer)?;
        let mut all: Vec<_> = self.tenant.pipelines.planned.read().iter().map(|it| self.pipeline_info(it)).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    pub fn pipeline(&self, name: &str) -> Result<PipelineInfo> {
        self.require(Role::Viewer)?;
        Ok(self.pipeline_info(&self.planned(name)?))
    }

    fn planned(&self, name: &str) -> Result<Planned> {
        let planned = self.tenant.pipelines.planned.read();
        planned.iter().find(|it| it.spec.name == name).cloned().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no pipeline `{}`", text::clipped(name)))
                .hint(text::suggest(name, planned.iter().map(|it| it.spec.name.as_str())))
        })
    }

    fn pipeline_info(&self, planned @ Planned { spec, file, outline, .. }: &Planned) -> PipelineInfo {
        let (started, pipelines) = (self.tenant.pipelines.started.lock(), &self.tenant.pipelines);
        let (progress, tasks) = started.get(&spec.name).map_or((None, &[][..]), |it| (it.progress.as_ref(), &it.tasks));
        // Lags are read in the order in which changes flow, so that none is missed on its way.
        let mirrors: Vec<_> = outline.inputs.iter().filter_map(|input| self.mirror_status(&input.stream)).collect();
        let outbound = self.tenant.outbound.statuses(&spec.name);
        let lag = mirrors.iter().map(|status| status.lag).sum::<u64>()
            + progress.map_or_else(|| outbound.iter().map(|status| status.lag).sum(), |it| it.lag())
            + Writer::of(self, planned).map_or(0, |writer| writer.lag());
        let statuses = tasks.iter().map(|(_, status)| status.lock().clone());
        let statuses: Vec<_> = statuses.chain(outbound).chain(mirrors).collect();
        let error = statuses.iter().find_map(|status| status.error.as_ref().map(Error::to_string));
        let schedule =
            spec.schedule.iter().map(|it| format!("{} {}", it.cron, it.timezone.as_deref().unwrap_or("UTC")));
        let runs: Vec<_> = schedule.chain(spec.after.iter().map(|name| format!("after {name}"))).collect();
        let held_by = progress.and_then(|progress| progress.held_by());
        PipelineInfo {
            name: spec.name.clone(),
            state: match progress.map_or(spec.sql.is_none(), |progress| progress.is_settled()) {
                _ if pipelines.paused.lock().contains(&spec.name) => PipelineState::Paused,
                _ if held_by.is_some() => PipelineState::Held,
                _ if error.is_some() => PipelineState::Failing,
                true => PipelineState::Running,
                false => PipelineState::Computing,
            },
            runs: if runs.is_empty() { "continuous".to_owned() } else { runs.join(", ") },
            lag,
            next_run: progress.and_then(|progress| progress.next_run()).map(clock::to_rfc3339),
            output: spec.stream().to_owned(),
            owner: spec.owner.clone(),
            description: spec.description.clone(),
            tags: spec.tags.clone(),
            file: file.clone(),
            sql: spec.sql.clone(),
            outline: outline.clone(),
            error,
            held_by,
        }
    }

    /// A paused pipeline stays so across restarts, and goes on from where it was.
    pub async fn pause_pipeline(&self, name: &str, is_paused: bool) -> Result<PipelineInfo> {
        self.restart_pipeline(name, is_paused, false).await
    }

    /// Has it compute its whole answer now.
    pub async fn run_pipeline(&self, name: &str) -> Result<PipelineInfo> {
        self.require(Role::Editor)?;
        if self.tenant.pipelines.paused.lock().contains(name) {
            return Err(Error::new(ErrorKind::Conflict, format!("`{name}` is paused")).hint("resume it first"));
        }
        self.restart_pipeline(name, false, true).await
    }

    async fn restart_pipeline(&self, name: &str, is_paused: bool, is_requested: bool) -> Result<PipelineInfo> {
        self.require(Role::Editor)?;
        let (session, name) = (self.clone(), name.to_owned());
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            let (planned, pipelines) = (session.planned(&name)?, &session.tenant.pipelines);
            session.set_paused(&name, is_paused).await?;
            pipelines.stop(|other, _| *other == name).await;
            session.start_pipelines(is_requested.then_some(&name)).await?;
            Ok(session.pipeline_info(&planned))
        })
        .await
    }

    pub(crate) async fn set_paused(&self, name: &str, is_paused: bool) -> Result<()> {
        self.engine.catalog.set_paused(self.tenant.id, name, is_paused).await?;
        let mut paused = self.tenant.pipelines.paused.lock();
        let _ = if is_paused { paused.insert(name.to_owned()) } else { paused.remove(name) };
        Ok(())
    }

    /// Removes the pipeline, with any others that its file makes, and gives their names. Their streams stay.
    pub async fn delete_pipeline(&self, name: &str) -> Result<Vec<String>> {
        self.require(Role::Editor)?;
        let resource = self.planned(name)?.resource;
        let names = { self.tenant.pipelines.planned.read().clone() }.into_iter().filter(|it| it.resource == resource);
        let names: Vec<_> = names.map(|it| it.spec.name.clone()).collect();
        self.delete_resource(Kind::Pipeline, &resource).await?;
        for name in &names {
            self.set_paused(name, false).await?;
        }
        Ok(names)
    }

    /// The pipelines that read or write the stream.
    pub(crate) fn pipelines_using(&self, stream: &str) -> Vec<String> {
        let uses = |it: &&Planned| it.spec.stream() == stream || it.outline.inputs.iter().any(|it| it.stream == stream);
        self.tenant.pipelines.planned.read().iter().filter(uses).map(|it| it.spec.name.clone()).collect()
    }

    /// Computes each pipeline's answer once, in order, where the engine does not run them by itself. Nothing is sent.
    pub async fn run_pipelines_once(&self) -> Result<()> {
        self.require(Role::Editor)?;
        self.tenant.entities.links.catch_up().await;
        let pipelines = self.tenant.pipelines.planned.read().clone();
        // What one writes to entities may be read by one before it, but never comes back to it.
        for _ in 0..=pipelines.iter().filter(|it| it.spec.output.entities.is_some()).count() {
            self.start_mirrors().await?;
            for planned in &pipelines {
                self.run_once(planned).await.map_err(|error| error.within(&planned.spec.name))?;
            }
        }
        Ok(())
    }

    async fn run_once(&self, planned: &Planned) -> Result<()> {
        if let Some(mut running) = self.running(planned, true) {
            running.step().await?;
        }
        while let Some(mut writer) = Writer::of(self, planned).filter(|writer| writer.lag() > 0) {
            writer.step().await?;
        }
        Ok(())
    }
}

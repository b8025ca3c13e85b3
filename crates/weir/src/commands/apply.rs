use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use weir_core::text::{counted, grouped, listed};
use weir_core::{Error, Result};
use weir_engine::{Action, Applied, StreamChange};

use super::{Status, diff, push};
use crate::client::Connection;
use crate::project;
use crate::terminal::Output;

#[derive(Args)]
pub struct Project {
    /// A contract or a pipeline, or a folder to look for them in
    #[arg(default_value = ".")]
    pub path: PathBuf,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub connection: Connection,
}

/// Send contracts and pipelines to the server, to make or change them
#[derive(Args)]
#[command(after_help = "Example:\n  weir apply contracts/")]
pub struct Apply {
    #[command(flatten)]
    project: Project,
}

/// Show what `apply` would change or break, and try each changed contract on what is stored
#[derive(Args)]
#[command(after_help = "Example:\n  weir plan .")]
pub struct Plan {
    #[command(flatten)]
    project: Project,
}

impl Apply {
    pub fn run(self) -> Result<Status> {
        self.project.send(false)
    }
}

impl Plan {
    pub fn run(self) -> Result<Status> {
        self.project.send(true)
    }
}

impl Project {
    pub fn send(&self, is_plan: bool) -> Result<Status> {
        let resources = project::resources(&self.path)?;
        if resources.is_empty() && !is_plan {
            return Err(Error::invalid(format!("found no contract or pipeline in {}", self.path.display()))
                .hint("a contract is a YAML file with `kind: DataContract`; `weir infer` drafts one"));
        }
        let endpoint = if is_plan { "plan" } else { "apply" };
        let applied: Applied = self.connection.open()?.post(&[endpoint], &json!({"resources": resources}))?;
        let mut lines = lines(&applied, is_plan, &self.path);
        for join in &applied.forecasts {
            lines.push(format!("pipeline {} joins these, before any filter:", join.pipeline));
            lines.extend(super::forecast::lines(&join.forecast)?);
        }
        self.output.show(&applied, || lines)?;
        Ok(Status::failed_if(
            !applied.broken.is_empty() || applied.streams.iter().any(|stream| stream.refusal.is_some()),
        ))
    }
}

fn lines(applied: &Applied, is_plan: bool, path: &Path) -> Vec<String> {
    let mut lines: Vec<_> = applied.streams.iter().flat_map(|stream| stream_lines(stream, is_plan)).collect();
    for change in &applied.resources {
        lines.push(format!("{} {}: {}", change.kind.name().to_lowercase(), change.name, done(change.action, is_plan)));
    }
    for refusal in &applied.broken {
        lines.push(format!("pipeline {} ({}) would break: {}", refusal.pipeline, refusal.file, refusal.message));
        lines.extend(refusal.hint.iter().map(|hint| format!("  hint: {hint}")));
    }
    if path.is_dir() && !applied.unlisted_resources.is_empty() {
        lines.push(format!("no longer in the project, and still in use: {}", listed(&applied.unlisted_resources, 20)));
    }
    if path.is_dir() && !applied.unlisted.is_empty() {
        let names = listed(&applied.unlisted, 20);
        lines.push(format!(
            "no longer in the project, and kept with all their data (`weir delete` removes one): {names}"
        ));
    }
    lines.extend(applied.notices.iter().map(|notice| format!("note: {notice}")));
    lines
}

fn done(action: Action, is_plan: bool) -> &'static str {
    match (action, is_plan) {
        (Action::Unchanged, _) => "unchanged",
        (Action::Create, false) => "created",
        (Action::Update, false) => "updated",
        (Action::Create, true) => "would be created",
        (Action::Update, true) => "would be updated",
    }
}

fn stream_lines(stream: &StreamChange, is_plan: bool) -> Vec<String> {
    let mut lines = vec![format!("{} {}: {}", stream.stream, stream.version, done(stream.action, is_plan))];
    for change in &stream.changes {
        let place = change.property.as_ref().map(|property| format!("{property}: ")).unwrap_or_default();
        lines.push(format!(
            "  {:<17} {place}{}",
            diff::effect(change.breaks_consumers, change.breaks_producers),
            change.description
        ));
    }
    if let Some(trial) = &stream.trial {
        let (rejected, released) = (grouped(trial.would_reject), grouped(trial.would_release));
        let (rows, pending) = (counted(trial.rows, "row"), grouped(trial.pending));
        lines.push(format!(
            "  would have rejected {rejected} of {rows}, would release {released} of {pending} in quarantine"
        ));
        lines.extend(push::cause_lines(&trial.causes, &[]));
    }
    lines.extend(stream.refusal.iter().map(|refusal| format!("  would be refused: {refusal}")));
    lines
}

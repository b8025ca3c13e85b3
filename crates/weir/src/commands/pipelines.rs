use std::time::Duration;

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};
use weir_core::{Context, Result};
use weir_engine::{PipelineInfo, PipelineState};
use weir_sql::quote_text;

use super::Status;
use crate::client::{self, Client, Connection};
use crate::terminal::{self, Output};

const COLUMNS: [&str; 7] = ["name", "state", "runs", "lag", "output", "owner", "error"];
const RUN_COLUMNS: [&str; 7] = ["started_at", "ended_at", "cause", "written", "deleted", "quarantined", "error"];

/// List the pipelines with their state and lag, or act on one
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir pipelines\n  weir pipelines show rollup",
    args_conflicts_with_subcommands = true
)]
pub struct Pipelines {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// What it reads and writes, and its last runs
    #[command(after_help = "Example:\n  weir pipelines show rollup")]
    Show(One),
    /// Stop it until it is resumed
    #[command(after_help = "Example:\n  weir pipelines pause rollup")]
    Pause(One),
    /// Go on from where it was paused
    #[command(after_help = "Example:\n  weir pipelines resume rollup")]
    Resume(One),
    /// Compute its whole answer now, and wait for that
    #[command(after_help = "Example:\n  weir pipelines run daily_report")]
    Run(One),
    /// Remove it, and keep its stream
    #[command(after_help = "Example:\n  weir pipelines delete rollup")]
    Delete(One),
}

#[derive(Args)]
pub(super) struct One {
    pub name: String,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub connection: Connection,
}

impl Pipelines {
    pub fn run(self) -> Result<Status> {
        match self.action {
            None => {
                let pipelines: Vec<Value> = self.connection.open()?.get(&["pipelines"])?;
                let table = terminal::table_of(&pipelines, COLUMNS)?;
                self.output.show(&pipelines, || table).map(|()| Status::Passed)
            }
            Some(Action::Show(one)) => one.show(&one.connection.open()?).map(|_| Status::Passed),
            Some(Action::Pause(one)) => one.switch("pause", "is paused"),
            Some(Action::Resume(one)) => one.switch("resume", "goes on"),
            Some(Action::Run(one)) => one.run(),
            Some(Action::Delete(one)) => one.delete(),
        }
    }
}

impl One {
    fn switch(&self, action: &str, outcome: &str) -> Result<Status> {
        let info: PipelineInfo = self.connection.open()?.post(&["pipelines", &self.name, action], &())?;
        self.output.show(&info, || vec![format!("{} {outcome}", info.name)]).map(|()| Status::Passed)
    }

    fn run(&self) -> Result<Status> {
        let client = self.connection.open()?;
        let mut info: PipelineInfo = client.post(&["pipelines", &self.name, "run"], &())?;
        while info.state == PipelineState::Computing {
            std::thread::sleep(Duration::from_millis(50));
            info = client.get(&["pipelines", &self.name])?;
        }
        self.show(&client).map(|state| Status::failed_if(state == PipelineState::Failing))
    }

    fn delete(&self) -> Result<Status> {
        let client = self.connection.open()?;
        let PipelineInfo { file, .. } = client.get(&["pipelines", &self.name])?;
        let names: Vec<String> =
            client::json(client.send(client.request(Method::DELETE, &["pipelines", &self.name]))?)?;
        let line = format!(
            "Deleted {}; streams are kept. Remove {file} too, or the next apply brings it back.",
            names.join(", ")
        );
        self.output.show(&names, || vec![line]).map(|()| Status::Passed)
    }

    fn show(&self, client: &Client) -> Result<PipelineState> {
        let info: PipelineInfo = client.get(&["pipelines", &self.name])?;
        let (columns, name) = (RUN_COLUMNS.join(", "), quote_text(&self.name));
        let query = format!("select {columns} from system.runs where pipeline = {name} order by 1 desc limit 10");
        let runs: Vec<Value> = client.post(&["sql"], &json!({"query": query}))?;
        let mut shown = serde_json::to_value(&info).context("showing a pipeline")?;
        let lines = [description(&info, &shown["state"]), terminal::table_of(&runs, RUN_COLUMNS)?].concat();
        shown["last_runs"] = runs.into();
        self.output.show(&shown, || lines).map(|()| info.state)
    }
}

fn description(info: &PipelineInfo, state: &Value) -> Vec<String> {
    let outline = &info.outline;
    let inputs = outline.inputs.iter().map(|input| {
        let accepts = input.accepts.as_ref().map(|range| format!(", accepts {range}")).unwrap_or_default();
        ("reads", format!("{} {}{accepts}: {}", input.stream, input.version, input.columns.join(", ")))
    });
    let before = [
        ("name", info.name.clone()),
        ("description", info.description.clone().unwrap_or_default()),
        ("owner", info.owner.clone().unwrap_or_default()),
        ("tags", info.tags.join(", ")),
        ("file", info.file.clone()),
        (
            "state",
            format!("{}, {} behind", state.as_str().unwrap_or_default(), weir_core::text::counted(info.lag, "change")),
        ),
        ("error", info.error.clone().unwrap_or_default()),
        ("runs", info.runs.clone()),
        ("next run", info.next_run.clone().unwrap_or_default()),
    ];
    let after = [
        ("filters", outline.filters.join("; ")),
        ("does", outline.changes.join(", ")),
        ("writes", info.output.clone()),
        ("key", outline.key.join(", ")),
        ("new fields", outline.changed_fields.join(", ")),
    ];
    let facts = before.into_iter().chain(inputs).chain(after).filter(|(_, value)| !value.is_empty());
    facts.map(|(label, value)| format!("{label:<12} {value}")).collect()
}

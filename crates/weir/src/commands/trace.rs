use clap::Args;
use serde_json::Value;
use weir_core::Result;
use weir_core::text::{counted, listed};
use weir_engine::{TraceRequest, TraceStep};

use super::Status;
use crate::client::Connection;
use crate::terminal::{self, Output};

/// Follow records or an alert back to the readings behind them, or readings on to what is made of them
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir trace --alert maintenance\n  weir trace readings --where \"device_id = 'oven-1' and value > 240\" --forward"
)]
pub struct Trace {
    #[arg(required_unless_present = "alert", requires = "condition")]
    stream: Option<String>,
    /// An SQL condition that picks the stream's records
    #[arg(long = "where", value_name = "SQL")]
    condition: Option<String>,
    /// An episode's id in system.alerts, or a pipeline's name for its latest
    #[arg(long, value_name = "ID", conflicts_with_all = ["stream", "condition"])]
    alert: Option<String>,
    /// Follow them on, and not back
    #[arg(long)]
    forward: bool,
    /// How many records to show of each stream
    #[arg(long, default_value = "20", value_name = "COUNT")]
    limit: usize,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Trace {
    pub fn run(self) -> Result<Status> {
        let Self { stream, condition, alert, forward, limit, output, connection } = self;
        let request = TraceRequest { stream, condition, alert, forward, limit: Some(limit) };
        let trace: weir_engine::Trace = connection.open()?.post(&["trace"], &request)?;
        let mut lines: Vec<_> = trace.alert.iter().flat_map(|alert| [alert_line(alert), String::new()]).collect();
        for step in &trace.steps {
            lines.extend(step_lines(step)?);
        }
        lines.extend(trace.warnings.iter().map(|warning| format!("warning: {warning}")));
        output.show(&trace, || lines).map(|()| Status::Passed)
    }
}

fn alert_line(alert: &Value) -> String {
    let [id, title, state, since] =
        ["id", "title", "state", "started_at"].map(|name| alert[name].as_str().unwrap_or_default());
    format!("alert {id}, {state}, from {since}: {title}")
}

fn step_lines(step: &TraceStep) -> Result<Vec<String>> {
    let origin = match (&step.pipeline, &step.pipeline_version) {
        (Some(name), Some(version)) => format!("made by the pipeline {name} ({version})"),
        (Some(name), None) => format!("made by the pipeline {name}"),
        (None, _) => format!("sent by {}", listed(&step.producers, 8)),
    };
    let mut times = step.stored.clone();
    times.dedup();
    let facts = [
        ("series", listed(&step.series, 8)),
        ("contract", listed(&step.contract_versions, 8)),
        ("stored", times.join(" to ")),
        ("goes to", listed(&step.goes_to, 8)),
    ];
    let mut lines = vec![format!("{}: {}, {origin}", step.stream, counted(step.rows, "record"))];
    lines
        .extend(facts.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(name, fact)| format!("  {name}: {fact}")));
    lines.extend(terminal::records(&step.records)?);
    if step.flag_count > 0 {
        lines.push(format!("  with {}:", counted(step.flag_count, "flag")));
        lines.extend(terminal::records(&step.flags)?);
    }
    Ok(lines.into_iter().chain([String::new()]).collect())
}

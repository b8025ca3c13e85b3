use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};
use weir_core::{Context, ErrorKind, Result, text};
use weir_lineage::{Affected, Flow, NodeKind};

use super::Status;
use crate::client::Connection;
use crate::terminal::{self, Output};

/// Show what is made from what
#[derive(Args)]
#[command(after_help = "Example:\n  weir lineage\n  weir lineage --send http://marquez:5000/api/v1/lineage")]
pub struct Lineage {
    /// Print an OpenLineage event for each pipeline, one to a line
    #[arg(long, group = "action")]
    openlineage: bool,
    /// Post those events to this address, with the token in OPENLINEAGE_API_KEY if that is set
    #[arg(long, group = "action", value_name = "URL")]
    send: Option<url::Url>,
    /// Take an outside job out of the graph, until it next reports
    #[arg(long, group = "action", value_name = "NAMESPACE/JOB")]
    forget: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// List what depends on a stream, a column or a device, and who owns it
#[derive(Args)]
#[command(after_help = "Example:\n  weir impact readings.value")]
pub struct Impact {
    /// A stream, entities.TYPE or an outside dataset, perhaps with .COLUMN; or a device
    name: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Lineage {
    pub fn run(self) -> Result<Status> {
        let client = self.connection.open()?;
        let events = || client.get::<Vec<Value>>(&["lineage", "events"]);
        if let Some(job) = &self.forget {
            client.send(client.request(Method::DELETE, &["lineage", "jobs"]).query(&[("name", job)]))?;
            terminal::note(&format!("Forgot {job}."));
        } else if let Some(url) = &self.send {
            send(&events()?, url)?;
        } else if self.openlineage {
            terminal::print(&events()?.iter().map(|event| format!("{event}\n")).collect::<String>())?;
        } else {
            let lineage: weir_engine::Lineage = client.get(&["lineage"])?;
            let mut lines =
                terminal::table_of(&Vec::from_iter(lineage.flows.iter().map(row)), ["from", "to", "through", "takes"])?;
            lines.extend(lineage.warnings.iter().map(|warning| format!("warning: {warning}")));
            self.output.show(&lineage, || lines)?;
        }
        Ok(Status::Passed)
    }
}

fn send(events: &[Value], url: &url::Url) -> Result<()> {
    let http = reqwest::blocking::Client::builder().build().context("starting the HTTP client")?;
    for event in events {
        let request =
            std::env::var("OPENLINEAGE_API_KEY").iter().fold(http.post(url.clone()), |it, key| it.bearer_auth(key));
        // An address may hold a password.
        let sent = request.json(event).send().and_then(|it| it.error_for_status()).map_err(reqwest::Error::without_url);
        sent.or_kind(ErrorKind::Unavailable, format_args!("sending the event of {}", event["job"]["name"]))?;
    }
    terminal::note(&format!("Sent {}.", text::counted(events.len() as u64, "event")));
    Ok(())
}

/// A dataset's name says what it is.
fn label(name: &str, kind: NodeKind) -> String {
    if kind.is_dataset() { name.to_owned() } else { format!("{} {name}", kind.name()) }
}

fn row(Flow { source, target, through, relation, .. }: &Flow) -> Value {
    let [from, to] = [source, target].map(|node| label(&node.name, node.kind));
    json!({"from": from, "to": to, "through": through.as_ref().map(|it| &it.name), "takes": relation})
}

pub fn labels(affected: &[Affected]) -> Vec<String> {
    affected.iter().filter(|it| it.kind != NodeKind::Pipeline).map(|it| label(&it.name, it.kind)).collect()
}

impl Impact {
    pub fn run(self) -> Result<Status> {
        let impact: weir_engine::Impact = self.connection.open()?.get_with(&["impact"], &[("name", &self.name)])?;
        let row = |it: &Affected| {
            let columns = it.columns.as_ref().map(|columns| text::listed(&Vec::from_iter(columns), 8));
            let columns = columns.or(it.kind.is_dataset().then(|| "all".to_owned()));
            json!({"name": it.name, "kind": it.kind, "owner": it.owner, "columns": columns})
        };
        let mut lines = match &impact.affected[..] {
            [] => vec!["Nothing depends on it.".to_owned()],
            all => terminal::table_of(&Vec::from_iter(all.iter().map(row)), ["name", "kind", "owner", "columns"])?,
        };
        let starts: Vec<_> = impact.of.iter().map(|node| &node.name).collect();
        if impact.column.is_none() && !starts.iter().any(|name| name.eq_ignore_ascii_case(&self.name)) {
            lines.insert(0, format!("{} has records in {}.", self.name, text::listed(&starts, 20)));
        }
        self.output.show(&impact, || lines).map(|()| Status::Passed)
    }
}

use std::time::Duration;

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};
use weir_core::{Result, clock, text};
use weir_engine::IncidentDetail;
use weir_monitor::Incident;
use weir_sensor::wording::lasting;

use super::Status;
use crate::client::{self, Connection};
use crate::terminal::{self, Output};

/// List what is wrong with the data, or act on one incident
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir incidents\n  weir incidents show 3f9c1a07be",
    args_conflicts_with_subcommands = true
)]
pub struct Incidents {
    #[command(subcommand)]
    action: Option<Action>,
    /// With the latest thousand that are resolved
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Show its evidence
    #[command(after_help = "Example:\n  weir incidents show 3f9c1a07be")]
    Show(Chosen),
    /// Say that someone is seeing to it. Pipelines that it holds go on
    #[command(
        visible_alias = "ack",
        after_help = "Example:\n  weir incidents ack 3f9c1a07be --note 'fitter is on the way'"
    )]
    Acknowledge(Chosen),
    /// Have it page nobody for a while
    #[command(after_help = "Example:\n  weir incidents mute 3f9c1a07be --for 4h")]
    Mute {
        #[command(flatten)]
        chosen: Chosen,
        #[command(flatten)]
        length: Length,
    },
    /// Close it, even if its fault goes on
    #[command(after_help = "Example:\n  weir incidents resolve 3f9c1a07be --note 'the device is retired'")]
    Resolve(Chosen),
}

#[derive(Args)]
struct Chosen {
    id: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// Kept with it
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
struct Length {
    /// Such as 4h; 0s lifts a mute
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    length: Duration,
}

/// Mute a stream for maintenance: its incidents page nobody, and count as no downtime
#[derive(Args)]
#[command(after_help = "Example:\n  weir mute readings --series 'press-1-*' --for 4h")]
pub struct Mute {
    stream: String,
    /// Only the series whose names match this pattern
    #[arg(long, value_name = "PATTERN")]
    series: Option<String>,
    #[command(flatten)]
    length: Length,
    #[command(flatten)]
    common: Common,
}

impl Length {
    fn spelt(&self) -> String {
        humantime::format_duration(self.length).to_string()
    }
}

impl Mute {
    pub fn run(self) -> Result<Status> {
        let body = json!({"for": self.length.spelt(), "series": self.series, "note": self.common.note});
        let muted: Value = self.common.connection.open()?.post(&["streams", &self.stream, "mute"], &body)?;
        let line = match self.length.length.is_zero() {
            true => "The mute is lifted.".to_owned(),
            false => format!("Muted until {}.", muted["until"].as_str().unwrap_or_default()),
        };
        self.common.output.show(&muted, || vec![line]).map(|()| Status::Passed)
    }
}

impl Incidents {
    pub fn run(self) -> Result<Status> {
        let (chosen, action, length) = match &self.action {
            None => {
                let client = self.connection.open()?;
                let request = client.request(Method::GET, &["incidents"]).query(&[("all", self.all)]);
                let incidents: Vec<Incident> = client::json(client.send(request)?)?;
                let lines = table(&incidents)?;
                return self.output.show(&incidents, || lines).map(|()| Status::Passed);
            }
            Some(Action::Show(chosen)) => (chosen, None, None),
            Some(Action::Acknowledge(chosen)) => (chosen, Some("acknowledge"), None),
            Some(Action::Mute { chosen, length }) => (chosen, Some("mute"), Some(length.spelt())),
            Some(Action::Resolve(chosen)) => (chosen, Some("resolve"), None),
        };
        let (client, id) = (chosen.common.connection.open()?, chosen.id.as_str());
        if let Some(action) = action {
            client.post::<Incident>(&["incidents", id, action], &json!({"for": length, "note": chosen.common.note}))?;
        }
        let incident: IncidentDetail = client.get(&["incidents", id])?;
        chosen.common.output.show(&incident, || details(&incident)).map(|()| Status::Passed)
    }
}

fn state(incident: &Incident) -> String {
    json!(incident.state).as_str().unwrap_or_default().to_owned()
}

fn length(incident: &Incident) -> String {
    let end = incident.ended_at.or(incident.resolved_at).map_or_else(clock::now_micros, |end| end.0);
    lasting(((end - incident.started_at.0) / clock::MICROS_PER_SECOND) as f64)
}

fn to_the_second(time: weir_monitor::Time) -> String {
    clock::to_rfc3339(time.0 - time.0.rem_euclid(clock::MICROS_PER_SECOND))
}

pub fn table(incidents: &[Incident]) -> Result<Vec<String>> {
    if incidents.is_empty() {
        return Ok(vec!["No incidents.".to_owned()]);
    }
    let row = |it: &Incident| json!({"id": it.id, "state": state(it), "since": to_the_second(it.started_at), "for": length(it), "what": it.title});
    terminal::table_of(&incidents.iter().map(row).collect::<Vec<_>>(), ["id", "state", "since", "for", "what"])
}

fn details(IncidentDetail { incident: it, likely_cause, affects }: &IncidentDetail) -> Vec<String> {
    let more = it.series_count.saturating_sub(it.series.len() as u64);
    let series =
        it.series.join(", ") + &if more > 0 { format!(" and {} more", text::grouped(more)) } else { String::new() };
    let facts = [
        (
            "State",
            Some(
                state(it)
                    + if it.is_blocking && state(it) == "open" { ", and holding the stream's pipelines" } else { "" },
            ),
        ),
        ("Since", Some(format!("{}, for {}", to_the_second(it.started_at), length(it)))),
        ("Series", Some(series)),
        ("Likely cause", likely_cause.as_ref().map(|cause| format!("{} {}", cause.id, cause.title))),
        ("Affects", Some(text::listed(&super::lineage::labels(affects), 20))),
        ("Owner", it.owner.clone()),
        ("Told", Some(it.connectors.join(", "))),
        ("Acknowledged by", it.acknowledged_by.clone()),
        ("Muted until", it.muted_until.map(to_the_second)),
        ("Resolved by", it.resolved_by.clone()),
        ("Note", it.note.clone()),
    ];
    let facts =
        facts.into_iter().filter_map(|(name, fact)| Some(format!("{name}: {}", fact.filter(|it| !it.is_empty())?)));
    let evidence = it.evidence.iter().map(|line| format!("  {line}"));
    [format!("{} {}", it.id, it.title)]
        .into_iter()
        .chain(facts)
        .chain(["Evidence:".to_owned()])
        .chain(evidence)
        .collect()
}

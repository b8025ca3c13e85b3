//! What one delivery carries, as data for programs and as text for people.

use serde::Serialize;
use serde_json::value::RawValue;
use weir_core::{Context, Position, Result, clock, text};
use weir_format::Renderer;

use crate::alert::Episode;
use crate::follower::Changes;

const ENCODING: &str = "encoding a message";

pub(crate) struct Parcel {
    /// The same each time that this parcel is sent.
    pub id: String,
    pub pipeline: String,
    pub content: Content,
}

pub(crate) enum Content {
    Notice(Episode),
    Batch(Batch),
}

/// At least one change.
pub(crate) struct Batch {
    pub changes: Changes,
    pub are_backfill: Vec<bool>,
    /// Starts the id of each change, so that no other stream's changes have the same.
    pub route_id: String,
    /// The tenant's own schema registry.
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    pub registry: std::sync::Arc<dyn weir_registry::Endpoint>,
}

/// Plain text, whatever markup it may seem to have. The title is one line.
pub(crate) struct Letter {
    pub title: String,
    pub body: String,
    pub is_firing: bool,
}

#[derive(Serialize)]
struct Event<T> {
    r#type: String,
    timestamp: String,
    data: T,
}

#[derive(Serialize)]
struct Notice<'a> {
    id: &'a str,
    pipeline: &'a str,
    stream: &'a str,
    series: &'a RawValue,
    title: &'a Option<String>,
    message: &'a Option<String>,
    record: &'a RawValue,
    started_at: &'a str,
}

#[derive(Serialize)]
struct Changed<'a> {
    pipeline: &'a str,
    stream: &'a str,
    changes: Vec<Change<'a>>,
}

#[derive(Serialize)]
struct Change<'a> {
    id: String,
    op: &'a str,
    supersedes: Option<String>,
    backfill: bool,
    record: Box<RawValue>,
}

impl Batch {
    pub fn id_of(&self, position: Position) -> String {
        format!("{}-{}-{}", self.route_id, position.partition(), position.offset())
    }

    /// Each change's record, as JSON.
    pub fn records(&self) -> Result<Vec<String>> {
        let declared = self.changes.declared()?;
        let renderer = Renderer::of_rows(&declared)?;
        Ok((0..self.changes.len()).map(|row| renderer.json(row)).collect())
    }
}

impl Parcel {
    /// The event that a webhook gets. Records stay text on the way, so that no number loses a digit.
    pub fn json(&self) -> Result<String> {
        let pipeline = &self.pipeline;
        match &self.content {
            Content::Notice(episode @ Episode { id, stream, title, message, started_at, .. }) => {
                let series = serde_json::from_str(&episode.series).context(ENCODING)?;
                let record = serde_json::from_str(episode.record.as_deref().unwrap_or("null")).context(ENCODING)?;
                serde_json::to_string(&Event {
                    r#type: format!("alert.{}", episode.state),
                    timestamp: episode.resolved_at.clone().or(episode.fired_at.clone()).unwrap_or_default(),
                    data: Notice { id, pipeline, stream, series, title, message, record, started_at },
                })
            }
            Content::Batch(batch @ Batch { changes, are_backfill, .. }) => {
                let (ops, superseded) = (changes.ops(), changes.superseded());
                let change = |(row, record)| {
                    Ok(Change {
                        id: batch.id_of(changes.positions[row]),
                        op: ops[row],
                        supersedes: Option::map(superseded[row], |position| batch.id_of(position)),
                        backfill: are_backfill[row],
                        record: RawValue::from_string(record).context(ENCODING)?,
                    })
                };
                let listed = batch.records()?.into_iter().enumerate().map(change).collect::<Result<_>>()?;
                serde_json::to_string(&Event {
                    r#type: "stream.changed".to_owned(),
                    timestamp: clock::to_rfc3339(changes.micros("_ingested_at")?.value(changes.len() - 1)),
                    data: Changed { pipeline, stream: &changes.object().name, changes: listed },
                })
            }
        }
        .context(ENCODING)
    }

    /// With `is_brief`, each record is cut short, so that all fit in a push notice.
    pub fn letter(&self, is_brief: bool) -> Result<Letter> {
        let (title, body, is_firing) = match &self.content {
            Content::Notice(episode) => {
                let (title, message) = (episode.title.clone().unwrap_or_default(), episode.message.clone());
                match &episode.resolved_at {
                    None => (title, message.unwrap_or_default(), true),
                    Some(at) => (
                        format!("Resolved: {title}"),
                        format!("It began at {}, and was resolved at {at}.", episode.started_at),
                        false,
                    ),
                }
            }
            Content::Batch(batch @ Batch { changes, .. }) => {
                let line = |(op, record): (&str, String)| {
                    format!("{op} {}", if is_brief { text::clipped(&record) } else { record })
                };
                let lines: Vec<_> = changes.ops().into_iter().zip(batch.records()?).map(line).collect();
                let title = format!("{} in {}", text::counted(lines.len() as u64, "change"), changes.object().name);
                (title, lines.join("\n"), false)
            }
        };
        let title = text::clipped(&title.replace(|c: char| c.is_control() || "\u{2028}\u{2029}".contains(c), " "));
        let body = body.replace(|c: char| c.is_control() && c != '\n', " ");
        // Some services refuse an empty text.
        let title = if title.trim().is_empty() { self.pipeline.clone() } else { title };
        Ok(Letter { body: if body.trim().is_empty() { title.clone() } else { body }, title, is_firing })
    }
}

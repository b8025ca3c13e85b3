//! Passes on to `system.alerts` what `system.incidents` says is to be told, so that connectors take it as any alert.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_core::{Context, Result};
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Stream};

use super::{Episode, MOST_CHANGES};
use crate::follower::Follower;
use crate::records;

/// In place of a pipeline's name, which has no brackets.
const PIPELINE: &str = "(incidents)";

#[derive(Clone)]
pub struct Herald {
    pub incidents: Arc<Stream>,
    pub alerts: Arc<Stream>,
}

#[derive(Deserialize)]
struct Told {
    id: String,
    stream: String,
    title: String,
    series: Vec<String>,
    evidence: Vec<String>,
    connectors: Vec<String>,
    started_at: String,
    announced_at: String,
    resolved_at: Option<String>,
    notice: String,
}

fn episode(row: Value) -> Result<Episode> {
    let told = Told::deserialize(&row).context("reading an incident")?;
    // An incident that comes back is told again, under another id.
    let round: String = told.announced_at.chars().filter(char::is_ascii_digit).collect();
    Ok(Episode {
        id: format!("{}-{round}", told.id),
        pipeline: PIPELINE.to_owned(),
        stream: told.stream,
        series: json!(told.series).to_string(),
        state: told.notice,
        notified: true,
        title: Some(told.title),
        message: Some(format!("{}\n\nweir incidents show {}", told.evidence.join("\n"), told.id)),
        record: Some(row.to_string()),
        connectors: Some(told.connectors.join(",")),
        started_at: told.started_at,
        fired_at: Some(told.announced_at),
        resolved_at: told.resolved_at,
    })
}

impl Herald {
    fn cursor(&self) -> Result<Cursor> {
        let marked = self.alerts.snapshot().mark(PIPELINE).map(str::parse).transpose()?;
        Ok(marked.unwrap_or_else(|| self.incidents.snapshot().end().start()))
    }
}

#[async_trait]
impl Consumer for Herald {
    async fn step(&mut self) -> Result<Wait> {
        let changes = Follower::new(&self.incidents).read(&self.cursor()?, None, MOST_CHANGES).await?;
        if changes.to != changes.from {
            let told = records::parse::<Value>(&changes)?.into_iter().filter(|row| !row["notice"].is_null());
            let episodes = told.map(episode).collect::<Result<Vec<_>>>()?;
            records::commit(&self.alerts, &episodes, (PIPELINE.to_owned(), changes.to.to_string())).await?;
        }
        Ok(Wait::past(&self.incidents, &changes.to))
    }

    fn lag(&self) -> u64 {
        self.cursor().map_or(0, |cursor| cursor.distance_to(&self.incidents.snapshot().end()))
    }
}

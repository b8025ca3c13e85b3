//! A row of `system.alerts`. Each change to an episode that is `notified` is a notice to its connectors.

use serde::{Deserialize, Serialize};

use crate::records;

pub const ALERTS_CONTRACT: &str = include_str!("alerts.odcs.yaml");

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Episode {
    pub id: String,
    pub pipeline: String,
    pub stream: String,
    pub series: String,
    pub state: String,
    pub notified: bool,
    pub title: Option<String>,
    pub message: Option<String>,
    pub record: Option<String>,
    pub connectors: Option<String>,
    pub started_at: String,
    pub fired_at: Option<String>,
    pub resolved_at: Option<String>,
}

impl Episode {
    pub fn unannounced(pipeline: &str, stream: &str, series: &str, started_at: String) -> Self {
        Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            pipeline: pipeline.to_owned(),
            stream: stream.to_owned(),
            series: series.to_owned(),
            state: "firing".to_owned(),
            started_at,
            ..Self::default()
        }
    }

    pub fn resolved(self) -> Self {
        Self { state: "resolved".to_owned(), resolved_at: Some(records::now()), ..self }
    }

    pub fn notice_id(&self, state: &str) -> String {
        format!("{}-{state}", self.id)
    }

    pub fn is_for(&self, connector: &str) -> bool {
        self.connectors.iter().flat_map(|names| names.split(',')).any(|name| name == connector)
    }
}

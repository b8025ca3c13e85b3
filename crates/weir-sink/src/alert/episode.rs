//! A row of `system.alerts`. Each change to an episode that is `notified` is a notice to its connectors.

use serde::{Deserialize, Serialize};

use crate::records;

pub fn alerts_contract() -> String {
    let columns = [
        ["id", "string", "The episode's own"],
        ["pipeline", "string", "The pipeline that has the alert"],
        ["stream", "string", "The stream that it watches"],
        ["series", "string", "The values of the columns in `by`, as JSON"],
        ["state", "string", "firing or resolved"],
        ["notified", "boolean", "False while only history has met the condition"],
        ["title", "string", "As it was sent"],
        ["message", "string", "As it was sent"],
        ["record", "string", "The row that fired it, as JSON"],
        ["connectors", "string", "Those that are told, with commas between"],
        ["started_at", "timestamp", "The event time of its first row"],
        ["fired_at", "timestamp", "When it was announced"],
        ["resolved_at", "timestamp", "When it was resolved"],
    ];
    records::system_contract("system.alerts", "The episodes of every alert", 1, &columns)
}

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

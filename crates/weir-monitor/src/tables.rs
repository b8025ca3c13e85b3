//! The system streams that monitors write, and their rows.

use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;
use weir_contract::Dimension;
use weir_core::{Context, Result, clock};
use weir_format::Renderer;
use weir_quality::check::{RuleReport, Scores, Verdict};
use weir_quality::rule_label;
use weir_sink::records;
use weir_sql::{Rows, quote_text, sql_error};

use crate::Host;

pub const CONTRACTS: [&str; 6] = [
    include_str!("contracts/deadlines.odcs.yaml"),
    include_str!("contracts/scores.odcs.yaml"),
    include_str!("contracts/results.odcs.yaml"),
    include_str!("contracts/profiles.odcs.yaml"),
    include_str!("contracts/incidents.odcs.yaml"),
    include_str!("contracts/mutes.odcs.yaml"),
];

/// The `source` of what a stream's own monitor found.
pub(crate) const OWN_SOURCE: &str = "stream";

/// Microseconds since 1970, written as in RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub i64);

impl Time {
    pub fn sql(self) -> String {
        format!("to_timestamp_micros({})", self.0)
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&clock::to_rfc3339(self.0))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        clock::from_rfc3339(&text).map(Self).ok_or_else(|| de::Error::custom(format_args!("`{text}` is not a time")))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ScoreRow {
    pub stream: String,
    pub source: String,
    pub window_start: Time,
    pub window_end: Time,
    pub rows: u64,
    pub rejected: u64,
    #[serde(flatten)]
    pub scores: Scores,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ResultRow {
    #[serde(default)]
    pub stream: String,
    #[serde(default)]
    pub source: String,
    pub window_start: Time,
    pub label: String,
    pub property: Option<String>,
    pub rule: String,
    pub dimension: Dimension,
    pub verdict: Verdict,
    pub violations: u64,
    pub measured: Option<f64>,
    pub message: Option<String>,
}

impl ResultRow {
    /// Rules that have one name are numbered.
    pub fn of_reports<'a>(source: &str, at: i64, reports: impl IntoIterator<Item = &'a RuleReport>) -> Vec<Self> {
        let mut times_seen = foldhash::HashMap::<String, usize>::default();
        let row = |report: &RuleReport| {
            let label = rule_label(report.property.as_deref(), &report.rule);
            let seen = *times_seen.entry(label.clone()).and_modify(|seen| *seen += 1).or_insert(1);
            Self {
                stream: report.object.clone(),
                source: source.to_owned(),
                window_start: Time(at),
                label: if seen > 1 { format!("{label} {seen}") } else { label },
                property: report.property.clone(),
                rule: report.rule.clone(),
                dimension: report.dimension,
                verdict: report.verdict,
                violations: report.violations,
                measured: report.measured.filter(|it| it.is_finite()),
                message: Some(report.message.clone()),
            }
        };
        reports.into_iter().map(row).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ProfileRow {
    #[serde(default)]
    pub stream: String,
    pub window_start: Time,
    pub property: String,
    pub rows: u64,
    pub count: u64,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    pub mean: Option<f64>,
    pub deviation: Option<f64>,
    pub lower_quartile: Option<f64>,
    pub median: Option<f64>,
    pub upper_quartile: Option<f64>,
    pub missing_share: f64,
    pub outlier_share: Option<f64>,
    pub throughput: f64,
    pub latency: Option<f64>,
}

/// A query's rows as structs.
pub async fn read<T: DeserializeOwned>(mut rows: Rows) -> Result<Vec<T>> {
    let mut all = Vec::new();
    while let Some(batch) = rows.try_next().await.map_err(sql_error)? {
        let renderer = Renderer::of_rows(&batch)?;
        for row in 0..batch.num_rows() {
            all.push(serde_json::from_str(&renderer.json(row)).context("reading a system table")?);
        }
    }
    Ok(all)
}

/// One stream's rows of a system stream.
pub(crate) async fn stored<T: DeserializeOwned>(
    host: &dyn Host,
    table: &str,
    stream: &str,
    condition: &str,
) -> Result<Vec<T>> {
    let snapshot = host.system_snapshot(table)?;
    if snapshot.rows() == 0 {
        return Ok(Vec::new());
    }
    read(snapshot.current(host.sql(), &format!("stream = {} and {condition}", quote_text(stream))).await?).await
}

pub(crate) async fn write<T: Serialize + Sync>(host: &dyn Host, table: &str, rows: &[T], gone: &[T]) -> Result<()> {
    if rows.is_empty() && gone.is_empty() {
        return Ok(());
    }
    records::revise(&*host.system_stream(table).await?, rows, gone, None).await
}

use clap::Args;
use serde_json::json;
use weir_contract::Dimension;
use weir_core::{Result, clock, text};
use weir_engine::{StreamState, StreamStatus};
use weir_sensor::wording::lasting;

use super::{Status, incidents};
use crate::client::Connection;
use crate::terminal::{self, Output};

/// Show how each stream is doing, and the incidents that go on
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir status\n\nScores are over the last day of data, and downtime over the last 30 days."
)]
pub struct ShowStatus {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// Rounded down, so that only a perfect score shows as 100.
pub fn percent(score: f64) -> String {
    format!("{}%", (score * 10_000.0 + 1e-9).floor() / 100.0)
}

fn row(it: &StreamStatus) -> serde_json::Value {
    let counts = [(it.series.silent, "silent"), (it.series.in_trouble, "in trouble"), (it.series.learning, "learning")];
    let some = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {} {what}", text::grouped(count)));
    let ago = |time: i64| format!("{} ago", lasting(((clock::now_micros() - time) / clock::MICROS_PER_SECOND) as f64));
    let mut row = json!({
        "stream": it.stream,
        "state": it.state,
        "last data": it.last_arrival.map(|time| ago(time.0)),
        "series": (it.series.all > 0).then(|| text::grouped(it.series.all) + &some.collect::<String>()),
        "downtime": (it.downtime_month > 0).then(|| lasting(it.downtime_month as f64)),
    });
    it.scores.iter().for_each(|(dimension, score)| row[dimension] = json!(score.map(percent)));
    row
}

fn remarks(it: &StreamStatus) -> impl Iterator<Item = String> {
    let untested = it.series.untested_records;
    let remarks = [
        it.error.clone().map(|error| format!("its monitor is failing: {error}")),
        (it.lag > 0).then(|| format!("{} yet to be tested", text::counted(it.lag, "record"))),
        (untested > 0).then(|| {
            let records = text::counted(untested, "record");
            format!("{records} got no sensor tests, since their series do not fit in the server's --sensor-memory")
        }),
    ];
    remarks.into_iter().flatten().map(|remark| format!("{}: {remark}", it.stream))
}

impl ShowStatus {
    pub fn run(self) -> Result<Status> {
        let status: weir_engine::Status = self.connection.open()?.get(&["status"])?;
        let watched = || status.streams.iter().filter(|it| it.state != StreamState::Unwatched);
        let columns = ["stream", "state", "last data", "series"].into_iter().chain(Dimension::ALL.map(Dimension::name));
        let mut lines = terminal::table_of(&watched().map(row).collect::<Vec<_>>(), columns.chain(["downtime"]))?;
        lines.extend(watched().flat_map(remarks).chain([String::new()]).chain(incidents::table(&status.incidents)?));
        self.output.show(&status, || lines).map(|()| Status::Passed)
    }
}

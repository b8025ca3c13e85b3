use std::path::Path;
use std::time::Duration;

use clap::Args;
use weir_core::{Error, Result, text};
use weir_engine::{Resource, SourceTest};
use weir_source::{Preview, Previewed};

use super::Status;
use crate::client::Connection;
use crate::project;
use crate::terminal::{self, Output};

/// Show the records that a source makes of live messages, and their verdicts. Nothing is stored or acknowledged
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir connectors test connectors/line1.yaml --count 3\n\nThe status is 1 if a record would be quarantined, and 2 if no message came."
)]
pub(super) struct Test {
    /// A source's file, or the name of one that is applied
    source: String,
    /// Stop after this many messages
    #[arg(long, default_value_t = 10)]
    count: usize,
    /// Or else after this long
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    wait: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Test {
    pub fn run(&self) -> Result<Status> {
        let (source, seconds) = (self.source.clone(), self.wait.as_secs().max(1));
        let (name, file) = match Path::new(&source) {
            path if path.is_file() || source.contains(['.', '/']) => {
                let text = project::read_document(path)?.text;
                (None, Some(Resource { name: source, text, variables: Default::default() }))
            }
            _ => (Some(source), None),
        };
        let client = self.connection.open()?;
        terminal::note(&format!("Waiting up to {seconds} s for {}", text::counted(self.count as u64, "message")));
        let preview: Preview =
            client.post(&["connector-tests"], &SourceTest { name, file, count: self.count, seconds })?;
        preview.warning.iter().for_each(|warning| terminal::note(warning));
        if preview.messages.is_empty() {
            return Err(Error::invalid(format!("no message came from {}", preview.origin))
                .hint("check the connector's settings, or give a longer --wait"));
        }
        self.output.show(&preview, || preview.messages.iter().flat_map(lines).collect())?;
        let is_faulty = preview.messages.iter().flat_map(|it| &it.records).any(|it| it.verdict == "quarantined");
        Ok(if is_faulty { Status::Failed } else { Status::Passed })
    }
}

fn lines(Previewed { topic, payload, records, more_records, flags }: &Previewed) -> Vec<String> {
    let mut lines = vec![topic.iter().chain(payload).cloned().collect::<Vec<_>>().join("  ")];
    for it in records {
        let record = if it.record.is_null() { String::new() } else { it.record.to_string() };
        lines.push(format!("  {:<12}{record}", it.verdict));
        lines.extend(it.reasons.iter().chain(flags).map(|note| format!("  {:<12}{note}", "")));
    }
    match (records.len(), *more_records) {
        (0, _) => lines.push("  no records".to_owned()),
        (_, 0) => {}
        (_, more) => lines.push(format!("  and {} more", text::grouped(more as u64))),
    }
    lines
}

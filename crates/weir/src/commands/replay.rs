use clap::Args;
use weir_core::Result;
use weir_core::text::grouped;
use weir_stream::Replayed;

use super::{Status, push};
use crate::client::Connection;
use crate::terminal::Output;

/// Send quarantined records through the current contract
#[derive(Args)]
#[command(after_help = "Examples:\n  weir replay readings\n  \
    weir replay readings --where \"_property = 'unit'\" --set unit=CEL --reason 'the logger misnamed it'\n\n\
    The status is 1 if any of the records still fails.")]
pub struct Replay {
    stream: String,
    /// An SQL condition on quarantine.STREAM that chooses the records
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// Read the records as if they had this value; an empty one is null
    #[arg(long, value_name = "PROPERTY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Let a record supersede the one that holds its key
    #[arg(long)]
    replace: bool,
    /// Give the records up. They stay in quarantine_history.STREAM
    #[arg(long, conflicts_with_all = ["set", "replace"])]
    discard: bool,
    /// Needed with --set, --replace and --discard; history keeps it
    #[arg(long)]
    reason: Option<String>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as PROPERTY=VALUE")
}

impl Replay {
    pub fn run(self) -> Result<Status> {
        let Self { stream, condition, set, replace, discard, reason, dry_run, output, connection } = self;
        let request =
            weir_stream::Replay { condition, set: set.into_iter().collect(), replace, discard, reason, dry_run };
        let replayed: Replayed = connection.open()?.post(&["streams", &stream, "replay"], &request)?;
        output.show(&replayed, || {
            let others = [
                (replayed.duplicates, "there already"),
                (replayed.outdated, "older than what is stored"),
                (replayed.discarded, "discarded"),
            ];
            let others: String = others
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, how)| format!(", {} {how}", grouped(*count)))
                .collect();
            let (released, pending) = (grouped(replayed.released), grouped(replayed.pending));
            let head = format!(
                "{stream}{}: {released} released{others}, {pending} still failing",
                if dry_run { " (preview)" } else { "" }
            );
            [head].into_iter().chain(push::cause_lines(&replayed.causes, &[])).collect()
        })?;
        Ok(Status::failed_if(replayed.pending > 0))
    }
}

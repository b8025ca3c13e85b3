use clap::Args;
use weir_core::text::counted;
use weir_core::{Error, Result};
use weir_stream::Retracted;

use super::Status;
use crate::client::Connection;
use crate::terminal::{self, Output};

/// Withdraw records that were accepted and are wrong
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir retract readings --where \"device_id = 'oven-1'\" --reason 'the probe was loose'\n\n\
    Without --reason, this only shows what would go. history.STREAM keeps the records and the reason."
)]
pub struct Retract {
    stream: String,
    /// An SQL condition on the stream that chooses the records
    #[arg(long = "where", value_name = "CONDITION")]
    condition: String,
    #[arg(long)]
    reason: Option<String>,
    /// Show what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask, even at a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Retract {
    pub fn run(self) -> Result<Status> {
        let client = self.connection.open()?;
        let send = |dry_run| {
            let request =
                weir_stream::Retract { condition: self.condition.clone(), reason: self.reason.clone(), dry_run };
            client.post::<Retracted>(&["streams", &self.stream, "retract"], &request)
        };
        let preview = send(true)?;
        let names = preview.samples.first().and_then(|sample| sample.as_object()).map(|sample| sample.keys());
        let mut lines = names.map(|names| terminal::table_of(&preview.samples, names)).transpose()?.unwrap_or_default();
        lines.push(format!("{}: {} would be withdrawn", self.stream, counted(preview.retracted, "record")));
        if self.dry_run || self.reason.is_none() {
            self.output.show(&preview, || lines)?;
            let unfinished =
                Error::invalid("that was a preview, and nothing was withdrawn").hint("add --reason to go ahead");
            return if self.dry_run { Ok(Status::Passed) } else { Err(unfinished) };
        }
        lines.pop();
        terminal::note(&lines.join("\n"));
        let question = format!("Withdraw {}?", counted(preview.retracted, "record"));
        if !self.yes && preview.retracted > 0 && terminal::confirm(&question)? == Some(false) {
            return Err(Error::invalid("nothing was withdrawn"));
        }
        let done = send(false)?;
        self.output
            .show(&done, || vec![format!("{}: {} withdrawn", self.stream, counted(done.retracted, "record"))])?;
        Ok(Status::Passed)
    }
}

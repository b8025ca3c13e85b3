use clap::Args;
use reqwest::Method;
use weir_core::text::{counted, listed};
use weir_core::{Error, Result};
use weir_engine::StreamDetail;

use super::Status;
use crate::client::Connection;
use crate::terminal::{self, Output};

const COLUMNS: [&str; 10] =
    ["name", "version", "mode", "rows", "received", "accepted", "quarantined", "duplicates", "released", "pending"];

/// List the streams, and what became of their records
#[derive(Args)]
#[command(after_help = "Example:\n  weir streams")]
pub struct Streams {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// Remove a stream with its history and quarantine, for good
#[derive(Args)]
#[command(after_help = "Example:\n  weir delete readings")]
pub struct Delete {
    stream: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Streams {
    pub fn run(self) -> Result<Status> {
        let streams: Vec<serde_json::Value> = self.connection.open()?.get(&["streams"])?;
        let table = terminal::table_of(&streams, COLUMNS)?;
        self.output.show(&streams, || table).map(|()| Status::Passed)
    }
}

impl Delete {
    pub fn run(self) -> Result<Status> {
        let client = self.connection.open()?;
        let StreamDetail { name, contract, info, dependents } = client.get(&["streams", &self.stream])?;
        if let Some(info) = info {
            terminal::note(&format!(
                "{name} has {} and {} in quarantine.",
                counted(info.rows, "row"),
                counted(info.pending, "record")
            ));
        }
        match dependents.is_empty() {
            true => terminal::note("No other stream depends on it."),
            false => terminal::note(&format!("These depend on it: {}.", listed(&dependents, 50))),
        }
        if !self.yes && terminal::confirm(&format!("Delete {name} and all its data?"))? != Some(true) {
            return Err(Error::invalid("nothing was deleted").hint("answer y, or add --yes"));
        }
        client.send(client.request(Method::DELETE, &["streams", &name]))?;
        terminal::note(&format!(
            "Deleted {name}. Remove it from {} too, or the next apply makes it again, empty.",
            contract.name
        ));
        Ok(Status::Passed)
    }
}

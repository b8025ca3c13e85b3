use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};
use weir_core::{Result, text};

use super::Status;
use super::pipelines::One;
use crate::client::Connection;
use crate::terminal::{self, Output};

const COLUMNS: [&str; 7] = ["name", "type", "state", "lag", "delivered", "refused", "last_error"];

/// List the connectors with their state, lag and last error, or act on one
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir connectors\n  weir connectors resend warehouse",
    args_conflicts_with_subcommands = true
)]
pub struct Connectors {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Hold what is meant for it until it is resumed
    #[command(after_help = "Example:\n  weir connectors pause warehouse")]
    Pause(One),
    /// Go on from where it was paused
    #[command(after_help = "Example:\n  weir connectors resume warehouse")]
    Resume(One),
    /// Send the changes that it refused again, up to a thousand from each stream
    #[command(after_help = "Example:\n  weir connectors resend warehouse")]
    Resend(One),
    /// Remove one that no pipeline uses
    #[command(after_help = "Example:\n  weir connectors delete warehouse")]
    Delete(One),
}

impl Connectors {
    pub fn run(self) -> Result<Status> {
        let post = |one: &One, action| one.connection.open()?.post::<Value>(&["connectors", &one.name, action], &());
        let (output, shown, lines) = match &self.action {
            None => {
                let connectors: Vec<Value> = self.connection.open()?.get(&["connectors"])?;
                (&self.output, json!(connectors), terminal::table_of(&connectors, COLUMNS)?)
            }
            Some(Action::Pause(one)) => (&one.output, post(one, "pause")?, vec![format!("{} is paused", one.name)]),
            Some(Action::Resume(one)) => (&one.output, post(one, "resume")?, vec![format!("{} goes on", one.name)]),
            Some(Action::Resend(one)) => {
                let queued = post(one, "resend")?.as_u64().unwrap_or_default();
                (
                    &one.output,
                    json!({"queued": queued}),
                    vec![format!("{} queued again", text::counted(queued, "change"))],
                )
            }
            Some(Action::Delete(One { name, output, connection })) => {
                let client = connection.open()?;
                client.send(client.request(Method::DELETE, &["connectors", name]))?;
                (
                    output,
                    json!([name]),
                    vec![format!("Deleted {name}. Remove its file too, or the next apply brings it back.")],
                )
            }
        };
        output.show(&shown, || lines).map(|()| Status::Passed)
    }
}

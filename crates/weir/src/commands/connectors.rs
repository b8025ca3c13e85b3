use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};
use weir_core::{Result, text};

use super::Status;
use super::pipelines::One;
use crate::client::Connection;
use crate::terminal::{self, Output};

const OF_SOURCES: [&str; 9] =
    ["name", "type", "stream", "state", "lag", "accepted", "quarantined", "duplicates", "last_error"];
const OF_OTHERS: [&str; 7] = ["name", "type", "state", "lag", "delivered", "refused", "last_error"];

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
    Test(super::connector_test::Test),
    /// Stop reading from it, or hold what is meant for it, until it is resumed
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

/// One of the sources, and one of the rest.
fn tables(connectors: Vec<Value>) -> Result<Vec<String>> {
    let (mut sources, others): (Vec<_>, Vec<_>) = connectors.into_iter().partition(|it| it["source"].is_object());
    for source in sources.iter_mut().filter_map(Value::as_object_mut) {
        source.extend(source["source"].as_object().cloned().unwrap_or_default());
    }
    let mut lines = if sources.is_empty() { Vec::new() } else { terminal::table_of(&sources, OF_SOURCES)? };
    if sources.is_empty() || !others.is_empty() {
        lines.extend(terminal::table_of(&others, OF_OTHERS)?);
    }
    Ok(lines)
}

impl Connectors {
    pub fn run(self) -> Result<Status> {
        let post = |one: &One, action| one.connection.open()?.post::<Value>(&["connectors", &one.name, action], &());
        let (output, shown, lines) = match &self.action {
            None => {
                let connectors: Vec<Value> = self.connection.open()?.get(&["connectors"])?;
                (&self.output, json!(connectors), tables(connectors)?)
            }
            Some(Action::Test(test)) => return test.run(),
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

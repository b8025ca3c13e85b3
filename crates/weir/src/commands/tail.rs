use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use clap::Args;
use reqwest::Method;
use weir_core::{Context, ErrorKind, Result};

use super::Status;
use crate::client::{Client, Connection};
use crate::terminal;

/// Print a stream's changes as JSON Lines, as they come
#[derive(Args)]
#[command(after_help = "Example:\n  weir tail readings --from 0 --no-follow")]
pub struct Tail {
    stream: String,
    /// The first offset to print; with several partitions, one for each, as in 12,0,7,3. 0 is the start
    #[arg(long, value_name = "OFFSET")]
    from: Option<String>,
    /// Start about this many changes before the end
    #[arg(short = 'n', long, default_value_t = 10, conflicts_with = "from", value_name = "N")]
    last: u64,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Stop at the end, and do not wait for more
    #[arg(long)]
    no_follow: bool,
    /// One object a line is the only format
    #[arg(long, value_parser = ["json", "jsonl"], default_value = "json")]
    format: String,
    #[command(flatten)]
    connection: Connection,
}

impl Tail {
    pub fn run(mut self) -> Result<Status> {
        let (client, mut has_started) = (self.connection.open()?, false);
        loop {
            match self.read(&client, &mut has_started) {
                Ok(true) => return Ok(Status::Passed),
                Err(error) if error.kind != ErrorKind::Overloaded || !has_started || self.no_follow => {
                    return Err(error);
                }
                // The server went away. It is asked again from the last change seen.
                Ok(false) | Err(_) => std::thread::sleep(Duration::from_millis(500)),
            }
        }
    }

    /// Says whether there is nothing more to wait for.
    fn read(&mut self, client: &Client, has_started: &mut bool) -> Result<bool> {
        let request = client.request(Method::GET, &["streams", &self.stream, "tail"]).query(&[("from", &self.from)]);
        let events = client.send(request.query(&[("last", self.last)]).query(&[("follow", !self.no_follow)]))?;
        *has_started = true;
        let (mut id, mut data) = (None, None);
        for line in BufReader::new(events).lines() {
            let line = line.or_kind(ErrorKind::Overloaded, "the connection was lost")?;
            match line.split_once(": ") {
                Some(("id", value)) => id = Some(value.to_owned()),
                Some(("data", value)) => data = Some(value.to_owned()),
                // Only an empty line says that the event came whole.
                None if line.is_empty() => {
                    if let Some(change) = data.take().filter(|_| self.limit != Some(0)) {
                        self.limit = self.limit.map(|left| left - 1);
                        if !terminal::written(writeln!(std::io::stdout(), "{change}"))? {
                            return Ok(true);
                        }
                    }
                    if self.limit == Some(0) {
                        return Ok(true);
                    }
                    self.from = id.take().or(self.from.take());
                }
                _ => {}
            }
        }
        Ok(self.no_follow)
    }
}

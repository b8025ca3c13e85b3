use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use weir_core::text::{counted, grouped, listed};
use weir_core::{Context, Error, ErrorKind, Result};
use weir_engine::StreamDetail;
use weir_format::{Format, Input, Source, SourceOptions};
use weir_quality::Gate;
use weir_stream::{Cause, Receipt, Rejection};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::Status;
use crate::client::{self, Client, Connection};
use crate::data::{DataFile, ReadAs};
use crate::terminal::{self, Output};

const CHUNK_BYTES: usize = 2 << 20;
const MOST_REJECTIONS: usize = 1000;
/// Long enough for the server to start again.
const RETRY_FOR: Duration = Duration::from_secs(60);

/// Send files of any size to a stream
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir push readings 'day-*.csv.gz'\n\nA push that was cut short is safe to run again."
)]
pub struct Push {
    stream: String,
    /// Files, globs, Delta tables, s3://..., postgres://..., or - for standard input
    #[arg(required = true)]
    files: Vec<String>,
    /// Accept all of a file's records or none. The file goes in one request
    #[arg(long)]
    atomic: bool,
    /// Let records supersede those that hold their keys. Without --reason, this only shows what would happen
    #[arg(long)]
    replace: bool,
    /// Why records are replaced; history keeps it
    #[arg(long, requires = "replace")]
    reason: Option<String>,
    /// Show what would happen, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// On a stream with no key, store a file again although it has been pushed before
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    read_as: ReadAs,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Default, serde::Serialize)]
struct Total {
    #[serde(flatten)]
    sum: Receipt,
    /// For a partner, one for each request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deliveries: Vec<weir_stream::Delivery>,
}

type Bodies = Box<dyn Iterator<Item = Result<(Bytes, String)>> + Send>;

impl Push {
    pub fn run(mut self) -> Result<Status> {
        let files =
            self.files.iter().map(|argument| self.read_as.files(argument)).collect::<Result<Vec<_>>>()?.concat();
        let lacks_reason = self.replace && self.reason.is_none() && !self.dry_run;
        self.dry_run |= lacks_reason;
        let client = self.connection.open()?;
        let stream: StreamDetail = client.get(&["streams", &self.stream])?;
        let gates = stream.contract.compile()?.gates;
        let gate = gates
            .iter()
            .find(|gate| gate.object.name == stream.name)
            .ok_or_else(|| Error::internal("the contract lacks the stream"))?;

        let mut total = Total::default();
        let outcome = files.iter().try_for_each(|file| {
            self.push_file(&client, gate, file, files.len() > 1, &mut total).map_err(|error| error.within(&file.name))
        });
        if outcome.is_ok() || total.sum.received() > 0 {
            self.output.show(&total, || self.summary(gate, &total))?;
        }
        outcome?;
        if lacks_reason {
            return Err(Error::invalid("that was a preview, and nothing was stored")
                .hint("add --reason to replace the records"));
        }
        Ok(Status::failed_if(total.sum.quarantined > 0))
    }

    fn push_file(
        &self,
        client: &Client,
        gate: &Gate,
        file: &DataFile,
        is_one_of_many: bool,
        total: &mut Total,
    ) -> Result<()> {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}% {msg}").context("drawing progress")?;
        let size = file.path.metadata().or_invalid("cannot read it")?.len();
        let progress = ProgressBar::new(size).with_style(style).with_prefix(weir_core::text::printable(&file.name));
        let bodies = self.bodies(gate, file, &progress)?;

        // With no key to tell records apart, the file itself must say whether it has been here before.
        // A copy of a pipe or a table has a new path each time, and so always counts as new.
        let path = file.path.canonicalize().ok().filter(|_| gate.keyer.uniques.is_empty() && !self.again);
        let mut key =
            path.map_or_else(|| uuid::Uuid::new_v4().as_u128(), |it| xxh3_128(it.as_os_str().as_encoded_bytes()));
        let (sender, receiver) = std::sync::mpsc::sync_channel(1);
        std::thread::spawn(move || bodies.into_iter().try_for_each(|body| sender.send(body)));
        let mut rows_before = 0;
        for body in receiver {
            let (body, content_type) = body?;
            key = key.rotate_left(1) ^ xxh3_128_with_seed(&body, key as u64);
            let request = || {
                let flags = [("atomic", self.atomic), ("replace", self.replace), ("dry_run", self.dry_run)];
                let request = client.request(Method::POST, &["streams", &self.stream, "records"]).query(&flags);
                let request = request.query(&[("source", Some(&file.name)), ("reason", self.reason.as_ref())]);
                let request =
                    request.query(&[("rows_before", rows_before)]).header("Idempotency-Key", format!("{key:032x}"));
                client::json::<Receipt>(client.send(request.header("content-type", &content_type).body(body.clone()))?)
            };
            let (mut receipt, was_retried) = with_retries(request)?;
            rows_before += receipt.rows.unwrap_or(receipt.received());
            receipt.repeated &= !was_retried;
            for rejection in receipt.rejections.iter_mut().filter(|_| is_one_of_many) {
                rejection.message = format!("{} (in {})", rejection.message, file.name);
            }
            total.deliveries.extend(receipt.delivery.take());
            add(&mut total.sum, receipt);
            progress.set_message(counted(rows_before, "row"));
        }
        progress.finish_and_clear();
        Ok(())
    }

    fn bodies(&self, gate: &Gate, file: &DataFile, progress: &ProgressBar) -> Result<Bodies> {
        let options = SourceOptions { chunk_bytes: CHUNK_BYTES, ..file.options(gate.decoder.format())? };
        if let Some(media_type) = options.format.media_type().filter(|_| self.atomic) {
            let charset = options.encoding.map(|label| format!("; charset={label}")).unwrap_or_default();
            return Ok(Box::new(std::iter::once(Ok((file.input()?.into_bytes()?, format!("{media_type}{charset}"))))));
        }
        let counted_input =
            || Input::File(file.path.clone()).into_reader().map(|it| Input::Stream(Box::new(progress.wrap_read(it))));
        let input = if options.format == Format::Parquet {
            file.input()?
        } else {
            counted_input()?.decompressed(file.compression)?
        };
        let source = Source::open(input, &options, &gate.decoder)?;
        // Parquet is not read from start to end, so its bar counts rows.
        let progress = progress.clone();
        source.rows.inspect(|rows| progress.set_length(*rows));
        let bodies =
            source.map(move |chunk| chunk.inspect(|it| progress.inc(it.rows().unwrap_or(0) as u64))?.into_body());
        if !self.atomic {
            return Ok(Box::new(bodies));
        }
        match bodies.take(2).collect::<Vec<_>>() {
            whole if whole.len() < 2 => Ok(Box::new(whole.into_iter())),
            _ => Err(Error::new(ErrorKind::TooLarge, "it is too large for --atomic in this format")
                .hint("convert it to CSV or Parquet")),
        }
    }

    fn summary(&self, gate: &Gate, Total { sum: total, deliveries }: &Total) -> Vec<String> {
        let stream = gate.object.name.as_str();
        let replaced = if total.superseded > 0 {
            format!(" ({} in place of earlier ones)", grouped(total.superseded))
        } else {
            String::new()
        };
        let mut lines = vec![format!(
            "{stream}{}: {} accepted{replaced}, {} quarantined, {}",
            if self.dry_run { " (preview)" } else { "" },
            grouped(total.accepted),
            grouped(total.quarantined),
            counted(total.duplicates, "duplicate"),
        )];
        lines.extend(cause_lines(&total.causes, &total.rejections));
        if !total.undeclared.is_empty() {
            lines
                .push(format!("Columns that the contract lacks are kept in _extra: {}", listed(&total.undeclared, 20)));
        }
        if total.repeated {
            lines.push("What was pushed before was not stored again, and its rejections are those of that push; --again stores it.".to_owned());
        }
        if !deliveries.is_empty() {
            lines.push(format!("Receipts: {}", listed(&Vec::from_iter(deliveries.iter().map(|it| &it.id)), 5)));
            lines.extend(
                (total.quarantined > 0)
                    .then(|| format!("See the rejected ones with: weir partners rejections {stream}")),
            );
        } else if total.quarantined > 0 && !self.dry_run {
            if gate.keyer.uniques.is_empty() && total.accepted > 0 {
                lines.push("The stream has no key, so a corrected copy of the file would store its good rows twice: use `weir replay`.".to_owned());
            }
            let is_plain = stream.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let table = if is_plain { stream.to_owned() } else { weir_sql::quote_name(stream) };
            lines.push(format!("See them with: weir sql 'select _row, _reasons, _raw from quarantine.{table}'"));
        }
        lines
    }
}

/// Each request has an idempotency key, so sending it again is harmless. Also says whether that was needed.
fn with_retries(request: impl Fn() -> Result<Receipt>) -> Result<(Receipt, bool)> {
    let (start, mut pause) = (Instant::now(), Duration::ZERO);
    loop {
        match request() {
            Err(error) if error.kind == ErrorKind::Overloaded && start.elapsed() < RETRY_FOR => {
                if pause.is_zero() {
                    terminal::note(&format!("{}; trying again", error.message));
                }
                pause = (pause * 2).clamp(Duration::from_millis(100), Duration::from_secs(2));
                std::thread::sleep(pause);
            }
            outcome => return outcome.map(|receipt| (receipt, !pause.is_zero())),
        }
    }
}

fn add(total: &mut Receipt, part: Receipt) {
    *if part.repeated { &mut total.duplicates } else { &mut total.accepted } += part.accepted;
    total.quarantined += part.quarantined;
    total.duplicates += part.duplicates;
    total.superseded += part.superseded;
    total.repeated |= part.repeated;
    part.causes.iter().for_each(|cause| Cause::add(&mut total.causes, &cause.property, &cause.rule, cause.rows));
    total.rejections.extend(part.rejections.into_iter().take(MOST_REJECTIONS.saturating_sub(total.rejections.len())));
    let new_names: Vec<_> = part.undeclared.into_iter().filter(|name| !total.undeclared.contains(name)).collect();
    total.undeclared.extend(new_names);
}

/// One line for each rule that rejected rows, most first, with its first example.
pub fn cause_lines(causes: &[Cause], examples: &[Rejection]) -> Vec<String> {
    let mut causes: Vec<_> = causes.iter().collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.rows));
    let line = |cause: &Cause| {
        let example = examples.iter().find(|it| it.property == cause.property && it.rule == cause.rule);
        let detail = example.map(|it| format!("first in row {}, {}", it.row, it.message)).or(cause.property.clone());
        format!("{:>9}  {:<14} {}", grouped(cause.rows), cause.rule, detail.unwrap_or_default())
    };
    causes.into_iter().map(line).collect()
}

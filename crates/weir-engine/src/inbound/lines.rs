//! Writes in InfluxDB's line protocol, which can be for several streams at once.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use tokio::task::block_in_place;
use weir_core::{Error, ErrorKind, Result, clock, limits, text};
use weir_source::line_protocol::{Line, MEASUREMENT, Precision, lines};
use weir_stream::{Definition, Intake};

use crate::Session;

/// The `_source` of their rejections. No connector's name has a space.
const ORIGIN: &str = "line protocol";
/// Of those that have no stream, so many are looked for only once.
const MOST_MEASUREMENTS: usize = 10_000;

/// What became of the lines that are not in their streams.
#[derive(Debug, Default)]
pub struct LinesWritten {
    pub quarantined: u64,
    /// With no stream to go to. They are stored nowhere.
    pub refused: u64,
    /// The first of each, with its line's number.
    pub faults: Vec<String>,
}

/// By stream: its lines' numbers and its lines.
type Sorted = IndexMap<String, (Vec<usize>, Intake)>;

impl Session {
    /// Each measurement goes to the stream of its name, or else to `bucket`, if that stream has `measurement`.
    pub async fn write_lines(&self, body: Bytes, bucket: Option<&str>, precision: Precision) -> Result<LinesWritten> {
        self.may_send()?;
        let mut written = LinesWritten::default();
        let mut sort = || self.sort_lines(&body, bucket, precision, &mut written);
        let sorted = if body.len() > 16 << 10 { block_in_place(sort) } else { sort() }?;
        let mut commits = Vec::new();
        for (stream, (_, intake)) in &sorted {
            commits.push(self.take_in(stream, intake).await?);
        }
        let mut refusals = Vec::new();
        for (commit, (numbers, _)) in commits.into_iter().zip(sorted.values()) {
            let taking = commit.wait().await?;
            written.quarantined += taking.receipt.quarantined;
            refusals.extend(taking.refusals.into_iter().take(1).map(|(item, why)| (numbers[item], why)));
        }
        written.faults.extend(refusals.into_iter().min().map(|(number, why)| format!("line {number}: {why}")));
        Ok(written)
    }

    fn sort_lines(
        &self,
        body: &Bytes,
        bucket: Option<&str>,
        precision: Precision,
        written: &mut LinesWritten,
    ) -> Result<Sorted> {
        let find = |name: &str| self.writable(name).map(|stream| stream.definition());
        let (bucket, now) = (bucket.and_then(|name| find(name).ok()), clock::now_micros());
        let general = bucket.clone().filter(|it| it.gate.object.index_of(MEASUREMENT).is_some());
        let (mut targets, mut sorted) = (IndexMap::<String, Result<Arc<Definition>>>::new(), Sorted::new());
        let mut add = |line: Line, definition: &Definition| {
            let object = &definition.gate.object;
            let blank = || (Vec::new(), Intake { connector: Some(ORIGIN.to_owned()), ..Intake::default() });
            let (numbers, intake) = sorted.entry(object.name.clone()).or_insert_with(blank);
            numbers.push(line.number);
            intake.items.push(line.into_item(object, precision, now));
        };
        let (mut strays, mut first_target) = (Vec::new(), None);
        for (count, line) in lines(body).enumerate() {
            if count >= limits::REQUEST_ROWS / 4 || targets.len() > MOST_MEASUREMENTS {
                let message = "the request has more than a million lines, or 10,000 measurements";
                return Err(Error::new(ErrorKind::TooLarge, message).hint("send it in parts"));
            }
            if !targets.contains_key(line.measurement()) {
                targets.insert(line.measurement().to_owned(), find(line.measurement()));
            }
            match (&targets[line.measurement()], &general) {
                // The sender must keep these lines until the stream takes them.
                (Err(error), _) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated) => {
                    return Err(error.clone());
                }
                (Ok(definition), _) | (Err(_), Some(definition)) => {
                    first_target.get_or_insert_with(|| definition.clone());
                    add(line, definition);
                }
                (Err(_), None) if !line.is_parsed() => strays.push(line),
                (Err(error), None) => written.refuse(line.number, &error.message),
            }
        }
        // Nothing says where these were meant to go, so they wait near the others.
        for line in strays {
            match bucket.as_ref().or(first_target.as_ref()) {
                Some(definition) => add(line, definition),
                None => written.refuse(line.number, "it is not line protocol, and names no stream"),
            }
        }
        Ok(sorted)
    }
}

impl LinesWritten {
    fn refuse(&mut self, number: usize, why: &str) {
        self.refused += 1;
        self.faults.extend((self.refused == 1).then(|| format!("line {number}: {}", text::clipped(why))));
    }
}

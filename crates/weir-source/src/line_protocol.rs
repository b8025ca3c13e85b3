//! InfluxDB's line protocol. Each line becomes a record of its tags, its fields and its time.

use std::fmt::Write;

use bytes::Bytes;
use foldhash::HashSet;
use influxdb_line_protocol::{FieldValue, ParsedLine, parse_lines, split_lines};
use serde::de::IgnoredAny;
use weir_contract::{Object, Type};
use weir_core::{Error, Result, clock, text};
use weir_format::answers_to;
use weir_stream::{Content, Item, Message};

use crate::mapping::{quote, start_member, time_of};

/// A stream that has this property can take any measurement, and gets its name there.
pub const MEASUREMENT: &str = "measurement";
/// How far a string may run on over line ends.
const MOST_QUOTED_BYTES: usize = 1 << 20;

/// The unit of timestamps: so many of a power of ten of nanoseconds.
#[derive(Debug, Clone, Copy)]
pub struct Precision(i128, i64);

impl std::str::FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "" | "n" | "ns" => Self(1, 1),
            "u" | "us" | "µ" => Self(1, 1000),
            "ms" => Self(1, 1_000_000),
            "s" => Self(1, 1_000_000_000),
            "m" => Self(60, 1_000_000_000),
            "h" => Self(3600, 1_000_000_000),
            _ => {
                return Err(Error::invalid(format!(
                    "the precision `{}` is not ns, us, ms, s, m or h",
                    text::clipped(name)
                )));
            }
        })
    }
}

pub struct Line<'a> {
    /// In the body, from 1.
    pub number: usize,
    bytes: Bytes,
    parsed: Result<ParsedLine<'a>, String>,
}

/// The lines that are not blank or comments. One that cannot be parsed costs only itself, even if it opens a quote.
pub fn lines(body: &Bytes) -> impl Iterator<Item = Line<'_>> {
    let (mut rest, mut number) = (body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body), 0);
    // Bounds the work on a body that is full of open quotes.
    let mut may_look_ahead = 2 * body.len();
    let next = move || {
        let mut line = rest.split(|byte| *byte == b'\n').next().filter(|_| !rest.is_empty())?;
        let mut parsed = parse(line);
        if matches!(parsed, Some(Err(_))) && line.contains(&b'"') {
            let longer = with_quoted_line_ends(&rest[..rest.len().min(MOST_QUOTED_BYTES).min(may_look_ahead)]);
            may_look_ahead -= longer.len();
            let is_whole = rest.get(longer.len()).is_none_or(|next| *next == b'\n');
            if let Some(Ok(whole)) = parse(longer).filter(|_| is_whole && longer.len() > line.len()) {
                (line, parsed) = (longer, Some(Ok(whole)));
            }
        }
        let first = number + 1;
        number = first + line.iter().filter(|byte| **byte == b'\n').count();
        rest = rest.get(line.len() + 1..).unwrap_or_default();
        Some(parsed.map(|parsed| Line { number: first, bytes: body.slice_ref(line.trim_ascii_end()), parsed }))
    };
    std::iter::from_fn(next).flatten()
}

fn with_quoted_line_ends(bytes: &[u8]) -> &[u8] {
    // In steps, since checking all of a large body as UTF-8 for each such line would take long.
    let sizes = std::iter::successors(Some(256), |size| (*size < bytes.len()).then_some(size * 4));
    let lines = sizes.map(|size| {
        let window = &bytes[..bytes.len().min(size)];
        let text = window.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let line = split_lines(text).next().unwrap_or_default().as_bytes();
        (line, line.len() < text.len() || text.len() + 4 < window.len() || window.len() == bytes.len())
    });
    lines.into_iter().find(|(_, is_final)| *is_final).map_or(&[], |(line, _)| line)
}

fn parse(line: &[u8]) -> Option<Result<ParsedLine<'_>, String>> {
    let Ok(text) = str::from_utf8(line.trim_ascii_end()) else { return Some(Err("it is not UTF-8".to_owned())) };
    Some(parse_lines(text).next()?.map_err(|error| text::clipped(&error.to_string())))
}

impl Line<'_> {
    /// Of a line that cannot be parsed, its first word.
    pub fn measurement(&self) -> &str {
        match &self.parsed {
            Ok(line) => line.series.measurement.as_str(),
            Err(_) => self
                .bytes
                .trim_ascii_start()
                .split(|it| b", ".contains(it))
                .next()
                .and_then(|it| str::from_utf8(it).ok())
                .unwrap_or_default(),
        }
    }

    pub fn is_parsed(&self) -> bool {
        self.parsed.is_ok()
    }

    /// A line with no timestamp is of `now`.
    pub fn into_item(self, object: &Object, precision: Precision, now: i64) -> Item {
        let record = self.parsed.and_then(|line| record((&line, &self.bytes), object, precision, now));
        let unreadable = |why| Content::Unreadable(format!("it is not line protocol: {why}"));
        let content = record.map_or_else(unreadable, |json| Content::Mapped(json.into()));
        Item { content, message: Some(Message::new("", self.bytes).into()) }
    }
}

fn record(
    (line, bytes): (&ParsedLine, &[u8]),
    object: &Object,
    Precision(times, unit): Precision,
    now: i64,
) -> Result<String, String> {
    let (mut json, mut names) = (String::from("{"), HashSet::default());
    let written = str::from_utf8(bytes).unwrap_or_default();
    let mut pairs = written.split([',', ' ']).filter_map(|pair| pair.rsplit_once('='));
    let tags = line.series.tag_set.iter().flatten().map(|(name, value)| (name.as_str(), Err(value)));
    for (name, value) in tags.chain(line.field_set.iter().map(|(name, value)| (name.as_str(), Ok(value)))) {
        if !names.insert(name) {
            return Err(format!("it has `{}` twice", text::clipped(name)));
        }
        start_member(name, &mut json);
        let _ = match value {
            Err(text) | Ok(FieldValue::String(text)) => {
                quote(text, &mut json);
                Ok(())
            }
            Ok(FieldValue::I64(number)) => write!(json, "{number}"),
            Ok(FieldValue::U64(number)) => write!(json, "{number}"),
            Ok(FieldValue::Boolean(truth)) => write!(json, "{truth}"),
            Ok(FieldValue::F64(number)) if !number.is_finite() => {
                return Err(format!("`{}` is out of range", text::clipped(name)));
            }
            // As it was written, since the contract may read it as an integer, a decimal or text.
            Ok(FieldValue::F64(number)) => {
                let end = name.rsplit([',', ' ', '=']).next().unwrap_or_default();
                match pairs.find(|(key, text)| key.ends_with(end) && text.parse() == Ok(*number)) {
                    Some((_, text)) if serde_json::from_str::<IgnoredAny>(text).is_ok() => write!(json, "{text}"),
                    Some((_, text)) => write!(json, "\"{text}\""),
                    None => write!(json, "{number:?}"),
                }
            }
        };
    }
    let first_timestamp = || object.properties.iter().position(|it| it.data_type == Type::Timestamp);
    let time = object.time_column().or_else(first_timestamp).map(|column| &object.properties[column]);
    let stamp = line.timestamp.map(|count| time_of(&(i128::from(count) * times).to_string(), unit));
    let mut add = |name: &str, text: &str| {
        start_member(name, &mut json);
        quote(text, &mut json);
    };
    match (time, stamp) {
        (Some(time), _) if names.iter().any(|name| answers_to(time, name)) => {}
        (Some(time), stamp) => add(&time.name, &stamp.unwrap_or_else(|| clock::to_rfc3339(now))),
        (None, Some(stamp)) if !names.contains("time") => add("time", &stamp),
        (None, _) => {}
    }
    if object.index_of(MEASUREMENT).is_some() && !names.contains(MEASUREMENT) {
        add(MEASUREMENT, &line.series.measurement);
    }
    json.push('}');
    Ok(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(body: &'static [u8]) -> Vec<(usize, bool, Bytes)> {
        lines(&Bytes::from_static(body)).map(|line| (line.number, line.is_parsed(), line.bytes)).collect()
    }

    #[test]
    fn a_string_may_span_lines_and_an_open_quote_costs_one() {
        let body = b"# a \"note\nm s=\"a\nb\" 1\r\n\nm s=\"open\nm v=1\nm s=\"x\" 2\nm s=\"\xff\"\nm v=2";
        let expected: [(_, _, &[u8]); 6] = [
            (2, true, b"m s=\"a\nb\" 1"),
            (5, false, b"m s=\"open"),
            (6, true, b"m v=1"),
            (7, true, b"m s=\"x\" 2"),
            (8, false, b"m s=\"\xff\""),
            (9, true, b"m v=2"),
        ];
        assert_eq!(cut(body), expected.map(|(number, is_parsed, bytes)| (number, is_parsed, Bytes::from(bytes))));
    }
}

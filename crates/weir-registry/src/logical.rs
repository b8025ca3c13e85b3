//! Numbers and bytes that stand for dates, times and decimals, as the JSON that a contract reads.

use std::fmt::Write;

use chrono::{DateTime, NaiveDate, NaiveTime};
use weir_core::{Error, Result, limits};

const NANOS: i64 = 1_000_000_000;

/// Times count in parts of a second, of which there are so many.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Logical {
    Date,
    Time(i64),
    Timestamp(i64),
    LocalTimestamp(i64),
    Decimal { precision: i64, scale: i64 },
}

impl Logical {
    /// By its name in Avro, Kafka Connect or Debezium. Decimals have parameters, and are not among these.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "date" | "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date" => Self::Date,
            "time-millis" | "io.debezium.time.Time" | "org.apache.kafka.connect.data.Time" => Self::Time(1000),
            "time-micros" | "io.debezium.time.MicroTime" => Self::Time(1_000_000),
            "io.debezium.time.NanoTime" => Self::Time(NANOS),
            "timestamp-millis" | "org.apache.kafka.connect.data.Timestamp" => Self::Timestamp(1000),
            "timestamp-micros" => Self::Timestamp(1_000_000),
            "timestamp-nanos" => Self::Timestamp(NANOS),
            "local-timestamp-millis" | "io.debezium.time.Timestamp" => Self::LocalTimestamp(1000),
            "local-timestamp-micros" | "io.debezium.time.MicroTimestamp" => Self::LocalTimestamp(1_000_000),
            "local-timestamp-nanos" | "io.debezium.time.NanoTimestamp" => Self::LocalTimestamp(NANOS),
            _ => return None,
        })
    }

    /// A count that no calendar holds stays a number, which the contract then refuses by name.
    pub fn write(self, count: i64, out: &mut String) {
        let split = |parts: i64| (count.div_euclid(parts), (count.rem_euclid(parts) * (NANOS / parts)) as u32);
        let instant = |parts| DateTime::from_timestamp(split(parts).0, split(parts).1).map(|it| it.naive_utc());
        let time =
            |(seconds, nanos)| NaiveTime::from_num_seconds_from_midnight_opt(u32::try_from(seconds).ok()?, nanos);
        let written = match self {
            Self::Date => {
                count.try_into().ok().and_then(NaiveDate::from_epoch_days).map(|date| write!(out, "\"{date}\""))
            }
            Self::Time(parts) => time(split(parts)).map(|time| write!(out, "\"{time}\"")),
            Self::Timestamp(parts) => instant(parts).map(|at| write!(out, "\"{at:?}Z\"")),
            Self::LocalTimestamp(parts) => instant(parts).map(|at| write!(out, "\"{at:?}\"")),
            Self::Decimal { .. } => None,
        };
        if written.is_none() {
            write_bare(count, out);
        }
    }
}

/// `unscaled` is in two's complement, with the high byte first.
pub fn write_decimal(unscaled: &[u8], scale: i64, out: &mut String) -> Result<()> {
    let sign = if unscaled.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
    let value = unscaled.iter().try_fold(sign, |sum: i128, byte| sum.checked_mul(256)?.checked_add((*byte).into()));
    let value = value.ok_or_else(|| Error::invalid("a decimal has more than 38 digits"))?;
    match scale {
        0 => write_bare(value, out),
        1..=76 => {
            let digits = format!("{:0>width$}", value.unsigned_abs(), width = scale as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
            write_bare(format_args!("{}{whole}.{fraction}", if value < 0 { "-" } else { "" }), out);
        }
        _ => write_bare(format_args!("{value}e{}", -i128::from(scale)), out),
    }
    Ok(())
}

pub(crate) fn write_bare(value: impl std::fmt::Display, out: &mut String) {
    _ = write!(out, "{value}");
}

pub fn write_text(text: &str, out: &mut String) {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        out.extend(["\"", text, "\""]);
    } else {
        write_bare(serde_json::Value::from(text), out);
    }
}

pub fn write_bytes(bytes: &[u8], out: &mut String) {
    write_text(&base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes), out);
}

/// With the fewest digits that give the value back in its own width, so that 0.1 in 32 bits stays 0.1.
pub(crate) fn write_float<T: Into<f64> + Copy + std::fmt::Debug>(value: T, out: &mut String) {
    _ = if value.into().is_finite() { write!(out, "{value:?}") } else { write!(out, "\"{value:?}\"") };
}

/// Starts an item or a member of the array or object that is being written.
pub fn write_separator(name: Option<&str>, out: &mut String) {
    if !out.ends_with(['{', '[']) {
        out.push(',');
    }
    if let Some(name) = name {
        write_text(name, out);
        out.push(':');
    }
}

/// A few bytes can stand for any number of nulls or defaults.
pub(crate) fn check_room(depth: usize, out: &str) -> Result<()> {
    if depth > limits::NESTING {
        return Err(Error::invalid(format!("it nests more than {} levels deep", limits::NESTING)));
    }
    if out.len() > limits::RECORD_BYTES {
        return Err(Error::invalid(format!("it expands beyond {} MiB", limits::RECORD_BYTES >> 20)));
    }
    Ok(())
}

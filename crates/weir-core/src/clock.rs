//! Time is UTC microseconds everywhere inside Weir.

use chrono::{DateTime, SecondsFormat, Utc};

pub const MICROS_PER_SECOND: i64 = 1_000_000;

pub fn now_micros() -> i64 {
    Utc::now().timestamp_micros()
}

pub fn from_rfc3339(text: &str) -> Option<i64> {
    text.parse::<DateTime<Utc>>().ok().map(|time| time.timestamp_micros())
}

pub fn to_rfc3339(micros: i64) -> String {
    DateTime::from_timestamp_micros(micros)
        .map_or_else(|| micros.to_string(), |time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

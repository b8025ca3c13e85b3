use std::fmt;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A time that a client wrote. It is shown in UTC, with as many decimals as it came with, up to six.
/// It is packed, so that an attribute's small fields share its last word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed)]
pub struct Time {
    pub micros: i64,
    decimals: u8,
}

/// Clocks are taken to be right within this many microseconds.
const SKEW: i64 = 5 * 60_000_000;

impl Time {
    /// Whether an observation that is held stays in front of a new one. One from a clock that has leapt ahead must not
    /// hide all that follow it.
    pub fn outranks(held: i64, new: i64, now: i64) -> bool {
        new < held && (held <= now + SKEW || new > now + SKEW)
    }

    /// A date and time of ISO 8601. With no zone it is in UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let zoned = DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_str(text, "%FT%T%.f%#z"));
        let time = zoned
            .map(|it| it.naive_utc())
            .or_else(|_| text.parse::<NaiveDateTime>())
            .ok()
            .filter(|it| (1..=9999).contains(&it.year()))?;
        let decimals = text.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
        Some(Self { micros: time.and_utc().timestamp_micros(), decimals: decimals.min(6) as u8 })
    }

    /// As `parse`, and a date alone is its midnight.
    pub fn parse_date_too(text: &str) -> Option<Self> {
        let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc().timestamp_micros().into();
        Self::parse(text).or_else(|| text.parse().ok().map(midnight))
    }
}

impl From<i64> for Time {
    fn from(micros: i64) -> Self {
        let decimals = [(1_000_000, 0), (1000, 3)].into_iter().find(|(unit, _)| micros % unit == 0);
        Self { micros, decimals: decimals.map_or(6, |(_, decimals)| decimals) }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = DateTime::from_timestamp_micros(self.micros).unwrap_or_default();
        let text = time.to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
        let dropped = if self.decimals == 0 { 8 } else { 7 - usize::from(self.decimals) };
        write!(f, "{}Z", &text[..text.len() - dropped])
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| de::Error::custom("expected a time such as 2026-01-31T08:00:00Z"))
    }
}

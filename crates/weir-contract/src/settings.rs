//! What ODCS lacks, from the custom property named `weir`.

use std::time::Duration;

use chrono::FixedOffset;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

/// Settings of a schema object.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// The property that holds each record's event time.
    pub time: Option<String>,
    /// The properties that say which device or thing a record is about.
    pub series: Vec<String>,
    /// The expected period between a series' records.
    pub every: Option<Duration>,
    /// Stored rows older than this are deleted.
    pub retention: Option<Period>,
    /// Stored rows older than this move to the server's archive.
    pub archive_after: Option<Period>,
    pub stage: Option<String>,
    pub mode: Mode,
    /// In upsert mode, the property that says which record of a key is newest.
    pub version: Option<String>,
    pub partitions: Option<u16>,
    pub partition_by: Vec<String>,
    /// Reject records with undeclared columns.
    pub strict: bool,
    /// An earlier name, whose stream this object takes over.
    pub formerly: Option<String>,
    /// The entities that its records update, and whose NGSI writes become its records.
    pub entity: Option<crate::Link>,
    pub context: Option<crate::ContextSource>,
    /// The property that says which partner a record is from.
    pub partner: Option<String>,
    pub deliveries: Vec<crate::Deadline>,
    pub read: ReadOptions,
    pub watch: crate::Watch,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Append,
    Upsert,
}

/// A whole number of one unit. `m` is none of them: `6m`, meant as months, must not delete rows after six minutes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl Period {
    const UNITS: [(&str, u64); 4] = [("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)];

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (count, seconds) =
            Self::UNITS.iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)))?;
        let count: std::num::NonZeroU32 = count.trim_end().parse().ok()?;
        Some(Self(Duration::from_secs(u64::from(count.get()) * seconds)))
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let total = self.0.as_secs();
        let (unit, seconds) = Self::UNITS.into_iter().find(|(_, it)| total.is_multiple_of(*it)).unwrap_or(("s", 1));
        write!(f, "{}{unit}", total / seconds)
    }
}

/// How to read the object's files. What is unset is worked out from each file's header.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReadOptions {
    pub format: Option<String>,
    /// A space stands for any run of spaces and tabs.
    pub delimiter: Option<u8>,
    pub decimal: Option<DecimalMark>,
    pub encoding: Option<String>,
    /// Rows between the header and the data, such as units.
    pub rows_after_header: usize,
    /// For files with no header row: the names of their columns.
    pub columns: Vec<String>,
    /// Lines that start with this are not data.
    pub comment: Option<String>,
    pub sheet: Option<String>,
    /// Cells that mean "no value", in every property.
    pub missing: Vec<String>,
    pub newest_first: bool,
    pub unpivot: Option<Unpivot>,
}

impl ReadOptions {
    pub fn delimiter_named(text: &str) -> Option<u8> {
        match text.as_bytes() {
            b"tab" | br"\t" => Some(b'\t'),
            b"space" => Some(b' '),
            [byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(byte) => Some(*byte),
            _ => None,
        }
    }
}

/// Turns a row with a column per sensor into one record per sensor.
#[derive(Debug, Clone, PartialEq)]
pub struct Unpivot {
    /// The property that takes each column's name.
    pub name: String,
    /// The property that takes each column's value.
    pub value: String,
    /// The columns to turn. If empty, all that the contract does not declare.
    pub columns: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn named(text: &str) -> Option<Self> {
        match text {
            "point" | "." => Some(Self::Point),
            "comma" | "," => Some(Self::Comma),
            _ => None,
        }
    }
}

/// How one property's values are written in the data.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Notation {
    /// A date or time pattern such as `dd/MM/yyyy`, in the JDK's letters as ODCS asks.
    pub time_format: Option<crate::Literal>,
    /// The zone of times that name none.
    pub zone: Zone,
    /// ODCS's `timezone`: whether values must, or must not, carry an offset.
    pub has_offset: Option<bool>,
    /// For times written as a count since 1970: nanoseconds per unit.
    pub epoch_nanos: Option<i64>,
    /// Cells that mean "no value".
    pub missing: Vec<String>,
    /// Source columns to join with spaces, for a time that is split over several.
    pub from: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Zone {
    #[default]
    Utc,
    Fixed(FixedOffset),
    Named(Tz),
}

impl Zone {
    /// The wall clock at a time, both as microseconds since 1970.
    pub fn local_micros(self, micros: i64) -> i64 {
        let offset = match (self, chrono::DateTime::from_timestamp_micros(micros)) {
            (Self::Fixed(offset), _) => offset.local_minus_utc(),
            (Self::Named(zone), Some(time)) => {
                chrono::Offset::fix(time.with_timezone(&zone).offset()).local_minus_utc()
            }
            _ => 0,
        };
        micros.saturating_add(i64::from(offset) * 1_000_000)
    }
}

impl std::str::FromStr for Zone {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        match name {
            "UTC" | "Etc/UTC" | "Z" => Ok(Self::Utc),
            _ if name.starts_with(['+', '-']) => name.parse().map(Self::Fixed).map_err(drop),
            _ => name.parse().map(Self::Named).map_err(drop),
        }
    }
}

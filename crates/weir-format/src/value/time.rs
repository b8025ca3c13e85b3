use chrono::format::{self, Item, Parsed};
use chrono::{DateTime, Datelike, MappedLocalTime, NaiveDate, NaiveTime, Offset, TimeZone, Timelike};
use weir_contract::{Diagnostic, Notation, Zone};
use weir_core::clock::MICROS_PER_SECOND;

use super::number::{self, Marks};
use super::{Problem, time_pattern};

const SECONDS_PER_DAY: i64 = 86_400;
/// The years 1 to 9999, which every reader of a table can show.
pub(crate) const MICROS_RANGE: std::ops::Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;
/// The years 1954 to 2119, as a spreadsheet shows a date that has lost its format.
pub const SERIAL_DAYS: std::ops::Range<f64> = 20_000.0..80_000.0;
/// Spellings with one reading each. Those with day and month either way round are in `slashed_date`.
const DATE_FORMATS: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %d %B %Y",
    "%Y%m%d",
];
const TIME_FORMATS: [&str; 6] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H.%M.%S", "%H%M%S%.f"];

/// A time as it was written, before any zone is applied.
#[derive(Debug, Clone, Copy, Default)]
struct Written {
    days: i32,
    seconds: u32,
    nanos: u32,
    offset_seconds: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Instant {
    pub micros: i64,
    /// What is finer than a microsecond.
    pub nanos: u16,
    /// For a local time that occurs twice, the second occurrence.
    pub later: Option<i64>,
}

#[derive(Debug, Clone, Default)]
pub struct TimeReader {
    pattern: Option<(String, Vec<Vec<Item<'static>>>)>,
    zone: Zone,
    has_offset: Option<bool>,
    epoch_nanos: Option<i64>,
}

impl TimeReader {
    pub fn new(notation: &Notation) -> Result<Self, Diagnostic> {
        let pattern = notation.time_format.iter().filter(|it| !["date", "date-time", "time"].contains(&&*it.text));
        let mut pattern = pattern.map(|format| match time_pattern::translate(&format.text) {
            Ok(items) => Ok((format.text.clone(), items)),
            Err(reason) => Err(Diagnostic::error(format.at, format!("cannot use this `format`: {reason}"))
                .hint("write it like `dd/MM/yyyy HH:mm:ss`")),
        });
        let Notation { zone, has_offset, epoch_nanos, .. } = *notation;
        Ok(Self { pattern: pattern.next_back().transpose()?, zone, has_offset, epoch_nanos })
    }

    /// Whether a stored time with no zone can be taken as UTC without a look at it.
    pub fn takes_naive_as_utc(&self) -> bool {
        self.zone == Zone::Utc && self.has_offset != Some(true)
    }

    #[inline]
    pub fn timestamp(&self, text: &str) -> Result<Instant, Problem> {
        let written = match (iso(text.as_bytes()), self.epoch_nanos) {
            (Some(written), _) if !self.has_pattern_for(text) => written,
            (None, Some(unit)) if !text.contains(':') => return epoch(text, unit),
            _ => self.spelt_out(text, "timestamp")?,
        };
        let local = i64::from(written.days) * SECONDS_PER_DAY + i64::from(written.seconds);
        let micros_at = |offset: i32| (local - i64::from(offset)) * MICROS_PER_SECOND + i64::from(written.nanos / 1000);
        let (offset, later) = match (written.offset_seconds, self.zone) {
            (Some(offset), _) => (offset, None),
            (None, _) if self.has_offset == Some(true) => {
                return Err("has no offset, which the contract asks for".into());
            }
            (None, Zone::Utc) => (0, None),
            (None, Zone::Fixed(offset)) => (offset.local_minus_utc(), None),
            (None, Zone::Named(zone)) => {
                let clock = DateTime::from_timestamp(local, 0).ok_or("is out of range")?.naive_utc();
                match zone.offset_from_local_datetime(&clock).map(|offset| offset.fix().local_minus_utc()) {
                    MappedLocalTime::Single(offset) => (offset, None),
                    MappedLocalTime::Ambiguous(first, second) => (first, Some(micros_at(second))),
                    MappedLocalTime::None => {
                        let hint =
                            "if the clock ignores summer time, give `defaultTimezone` as an offset such as +01:00";
                        return Err(format!("never existed in {zone}, where the clocks went forward; {hint}").into());
                    }
                }
            }
        };
        if !MICROS_RANGE.contains(&micros_at(offset)) {
            return Err("is outside the years 1 to 9999".into());
        }
        Ok(Instant { micros: micros_at(offset), nanos: (written.nanos % 1000) as u16, later })
    }

    /// Days since 1970. Spreadsheets add midnight to a date, so that is taken too.
    pub fn date(&self, text: &str) -> Result<i32, Problem> {
        let written = iso(text.as_bytes()).filter(|_| !self.has_pattern_for(text));
        match written.map_or_else(|| self.spelt_out(text, "date"), Ok)? {
            Written { days, seconds: 0, nanos: 0, .. } => Ok(days),
            _ => Err("has a time of day, and the contract asks for a date".into()),
        }
    }

    /// Microseconds since midnight.
    pub fn time(&self, text: &str) -> Result<i64, Problem> {
        let text = text.trim();
        let patterned = self.parse_pattern(text).and_then(|parsed| parsed.to_naive_time().ok());
        let time = patterned.or_else(|| clock_time(text).filter(|(_, rest)| rest.is_empty()).map(|(time, _)| time));
        let time = time.filter(|time| time.nanosecond() < 1_000_000_000).ok_or("is not a time of day")?;
        Ok(i64::from(time.num_seconds_from_midnight()) * MICROS_PER_SECOND + i64::from(time.nanosecond() / 1000))
    }

    /// A pattern such as `yyyy-dd-MM` must win over the standard reading of the same text.
    #[inline]
    fn has_pattern_for(&self, text: &str) -> bool {
        self.pattern.as_ref().is_some_and(|(pattern, _)| !pattern.starts_with("yyyy-MM-dd"))
            && self.parse_pattern(text).is_some()
    }

    fn parse_pattern(&self, text: &str) -> Option<Parsed> {
        self.pattern.as_ref()?.1.iter().find_map(|items| {
            let mut parsed = Parsed::new();
            format::parse(&mut parsed, text, items.iter()).ok().map(|()| parsed)
        })
    }

    fn spelt_out(&self, text: &str, noun: &str) -> Result<Written, Problem> {
        let text = text.trim();
        if let Some((pattern, _)) = &self.pattern {
            let patterned = self.parse_pattern(text).and_then(|mut parsed| {
                if parsed.hour_mod_12().is_none() {
                    parsed.set_hour(0).ok()?;
                }
                if parsed.minute().is_none() {
                    parsed.set_minute(0).ok()?;
                }
                written(parsed.to_naive_date().ok()?, parsed.to_naive_time().ok()?, parsed.offset())
            });
            return patterned
                .or(iso(text.as_bytes()))
                .ok_or_else(|| format!("is not a {noun} like `{pattern}`").into());
        }
        let known =
            DATE_FORMATS.iter().find_map(|format| with_time(NaiveDate::parse_and_remainder(text, format).ok()?));
        match known.map(Ok).or_else(|| slashed_date(text)) {
            Some(reading) => reading,
            None if text.parse::<f64>().is_ok_and(|days| SERIAL_DAYS.contains(&days)) => {
                Err("is a number, perhaps a spreadsheet's count of days; format the column as dates and save it again"
                    .into())
            }
            None if noun == "timestamp" && text.parse::<f64>().is_ok() => {
                Err("is a number; if it counts from 1970, give the property's `epoch` as s, ms, us or ns".into())
            }
            None => Err(format!("is not a {noun}").into()),
        }
    }
}

/// `25/03/2024` has one reading, and `01/03/2024` has two.
fn slashed_date(text: &str) -> Option<Result<Written, Problem>> {
    let read = |formats: [&str; 2]| {
        formats.into_iter().find_map(|format| with_time(NaiveDate::parse_and_remainder(text, format).ok()?))
    };
    match (read(["%d/%m/%Y", "%d-%m-%Y"]), read(["%m/%d/%Y", "%m-%d-%Y"])) {
        (Some(day_first), Some(month_first)) if day_first.days != month_first.days => Some(Err(
            "may have the day or the month first; give the property a `format`, such as `dd/MM/yyyy HH:mm:ss`".into(),
        )),
        (None, None) if text.bytes().take(8).filter(|byte| b"/.-".contains(byte)).count() == 2 => {
            Some(Err("is not a date with a four-digit year; for other spellings, give the property a `format`".into()))
        }
        (day_first, month_first) => day_first.or(month_first).map(Ok),
    }
}

fn with_time((date, rest): (NaiveDate, &str)) -> Option<Written> {
    let (time, zone) = match rest.strip_prefix([' ', 'T', 't', ',']) {
        Some(rest) => clock_time(rest.trim_start())?,
        None if rest.is_empty() => (NaiveTime::MIN, ""),
        None => return None,
    };
    let offset = match zone.trim_start() {
        "" => None,
        "UTC" | "GMT" => Some(0),
        zone => Some(offset(zone.as_bytes())?),
    };
    written(date, time, offset)
}

fn clock_time(text: &str) -> Option<(NaiveTime, &str)> {
    TIME_FORMATS.iter().find_map(|format| NaiveTime::parse_and_remainder(text, format).ok())
}

/// chrono reads `24` as a year, which nobody means.
fn written(date: NaiveDate, time: NaiveTime, offset_seconds: Option<i32>) -> Option<Written> {
    (1000..=9999).contains(&date.year()).then(|| Written {
        days: date.to_epoch_days(),
        seconds: time.num_seconds_from_midnight(),
        nanos: time.nanosecond(),
        offset_seconds,
    })
}

/// A count in the wrong unit lands in January 1970 or far in the future; neither may be stored quietly.
pub fn epoch(text: &str, unit_nanos: i64) -> Result<Instant, Problem> {
    const PLAUSIBLE_MICROS: std::ops::Range<i128> = 31_536_000_000_000..32_503_680_000_000_000;
    let nanos = number::decimal(text, unit_nanos.ilog10() as u8, Marks::STANDARD)?;
    if !PLAUSIBLE_MICROS.contains(&(nanos / 1000)) {
        let unit = ["nanoseconds", "microseconds", "milliseconds", "seconds"][unit_nanos.ilog10() as usize / 3];
        return Err(format!("is not between 1971 and 3000 as {unit} since 1970; it may be in another unit").into());
    }
    Ok(Instant { micros: (nanos / 1000) as i64, nanos: (nanos % 1000) as u16, later: None })
}

/// `2026-01-01`, `2026-01-01T00:00:00.5Z` and their kin: nearly all real times, so read by hand.
#[inline]
fn iso(bytes: &[u8]) -> Option<Written> {
    let (&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1], rest) = bytes.split_first_chunk()? else { return None };
    let date = NaiveDate::from_ymd_opt((pair(y0, y1)? * 100 + pair(y2, y3)?) as i32, pair(m0, m1)?, pair(d0, d1)?)?;
    let mut written = Written { days: date.to_epoch_days(), ..Written::default() };
    if rest.is_empty() {
        return Some(written);
    }
    let (&[b'T' | b' ', h0, h1, b':', n0, n1, b':', s0, s1], mut rest) = rest.split_first_chunk()? else { return None };
    let (hour, minute, second) = (pair(h0, h1)?, pair(n0, n1)?, pair(s0, s1)?);
    if hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    written.seconds = hour * 3600 + minute * 60 + second;
    if let [b'.' | b',', fraction @ ..] = rest {
        let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let value = fraction[..digits.min(9)].iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        written.nanos = value * 10_u32.pow(9 - digits.min(9) as u32);
        rest = &fraction[digits..];
    }
    if !rest.is_empty() {
        written.offset_seconds = Some(offset(rest)?);
    }
    Some(written)
}

#[inline]
fn offset(bytes: &[u8]) -> Option<i32> {
    let (sign, hours, minutes) = match *bytes {
        [b'Z' | b'z'] => return Some(0),
        [sign, h0, h1] => (sign, pair(h0, h1)?, 0),
        [sign, h0, h1, b':', m0, m1] | [sign, h0, h1, m0, m1] => (sign, pair(h0, h1)?, pair(m0, m1)?),
        _ => return None,
    };
    let seconds = (hours < 24 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
    match sign {
        b'+' => Some(seconds),
        b'-' => Some(-seconds),
        _ => None,
    }
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens * 10 + ones))
}

#[cfg(test)]
mod tests {
    use weir_contract::Literal;
    use weir_core::clock::to_rfc3339;

    use super::*;

    fn read(notation: &Notation, text: &str) -> Result<String, Problem> {
        TimeReader::new(notation).unwrap().timestamp(text).map(|instant| to_rfc3339(instant.micros))
    }

    #[test]
    fn spellings_with_one_reading_agree() {
        for text in [
            "2024-03-25T14:30:00Z",
            "2024-03-25 15:30:00.000+01",
            " 2024-03-25 14:30 UTC",
            "2024/3/25 14:30",
            "25.03.2024 14:30:00",
            "25/03/2024 14:30",
            "3/25/2024 2:30 PM",
            "25-Mar-2024 14:30",
            "March 25, 2024 14:30:00",
            "20240325T143000Z",
        ] {
            assert_eq!(read(&Notation::default(), text).as_deref(), Ok("2024-03-25T14:30:00Z"), "{text}");
        }
    }

    #[test]
    fn doubtful_times_name_what_would_settle_them() {
        let lisbon = Notation { zone: "Europe/Lisbon".parse().unwrap(), ..Notation::default() };
        let millis = Notation { epoch_nanos: Some(1_000_000), ..Notation::default() };
        for (notation, text, hint) in [
            (&lisbon, "01/03/2024", "day or the month first"),
            (&lisbon, "01/03/24", "four-digit year"),
            (&lisbon, "1700000000", "`epoch`"),
            (&lisbon, "45352.5", "spreadsheet"),
            (&lisbon, "2024-03-31 01:30:00", "never existed"),
            (&millis, "1700000000", "another unit"),
        ] {
            assert!(read(notation, text).unwrap_err().contains(hint), "{text}");
        }
        assert_eq!(read(&millis, "1700000000000").unwrap(), "2023-11-14T22:13:20Z");
    }

    #[test]
    fn a_format_settles_the_order_and_still_takes_iso() {
        let format = Literal { text: "dd/MM/yyyy HH.mm".into(), at: Default::default() };
        let notation = Notation { time_format: Some(format), ..Notation::default() };
        assert_eq!(read(&notation, "01/03/2024 12.05").unwrap(), "2024-03-01T12:05:00Z");
        assert_eq!(read(&notation, "2024-03-01T12:05:00Z").unwrap(), "2024-03-01T12:05:00Z");
        assert!(read(&notation, "03/25/2024 12.05").is_err());
    }

    #[test]
    fn a_section_in_brackets_is_optional() {
        let format = Literal { text: "dd/MM/yyyy[ HH:mm[:ss]]".into(), at: Default::default() };
        let notation = Notation { time_format: Some(format), ..Notation::default() };
        let times = ["01/03/2024", "01/03/2024 12:05", "01/03/2024 12:05:09"].map(|it| read(&notation, it).unwrap());
        assert_eq!(times, ["2024-03-01T00:00:00Z", "2024-03-01T12:05:00Z", "2024-03-01T12:05:09Z"]);
    }
}

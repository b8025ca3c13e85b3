//! Dates, times of day and timestamps, and how they are written.

use weir_contract::{Notation, Type, Zone};
use weir_format::raw::{self, Cell, TimeReader};

use super::{Guess, Guesser, literal, most_strays, strays};
use crate::names;
use crate::sample::Values;

/// What may follow a date that needs a pattern.
const CLOCKS: [&str; 12] = [
    "",
    " HH:mm:ss",
    " HH:mm",
    " HH:mm:ss.SSS",
    " HH.mm.ss",
    " HH.mm",
    " hh:mm:ss a",
    " hh:mm a",
    " HH:mm:ss[.SSS][ ]XXX",
    ", HH:mm[:ss]",
    "[ HH:mm[:ss[.SSS]]]",
    "[,][ hh:mm[:ss] a]",
];
/// Spellings with one reading that the decoder does not try unasked.
const OTHER_PATTERNS: [&str; 8] = [
    "dd-MMM-yy",
    "dd-MMM-yy HH:mm[:ss]",
    "dd/MMM/yyyy:HH:mm:ss Z",
    "EEE MMM dd HH:mm:ss yyyy",
    "yyyy-MM-dd_HH-mm-ss",
    "yyyyMMddHHmmss",
    "yyyyMMddHHmm",
    "yyyyMMddHH",
];
/// 1990 to 2100. The units are a thousand apart, so at most one fits.
const LIKELY_MICROS: std::ops::Range<i64> = 631_152_000_000_000..4_102_444_800_000_000;

/// A way to read a column's times, and how many it fails on.
struct Reading {
    notation: Notation,
    reader: TimeReader,
    strays: u64,
}

impl Guesser<'_> {
    pub(super) fn temporal(&self, name: &str, values: &Values) -> Option<Guess> {
        let mostly = |holds: &dyn Fn(&Cell) -> bool| strays(values, most_strays(values.total()), holds).is_some();
        if mostly(&|cell| raw::float(&cell.text, self.marks).is_ok()) {
            return names::is_time(name).then(|| self.timestamp(name, values, counted(values)?)).flatten();
        }
        if !mostly(&|cell| cell.text.len() <= 64 && cell.text.contains(|c: char| c.is_ascii_digit())) {
            return None;
        }
        // `10.03.24` may be a date, a time or a version.
        let is_clock = |cell: &Cell| {
            let has_form = cell.text.contains(':') || (cell.text.trim().len() == 8 && names::is_time(name));
            has_form && TimeReader::default().time(&cell.text).is_ok()
        };
        let clock = || mostly(&is_clock).then(|| Guess::of(name, Type::Time));
        if name.to_lowercase().contains("time") && clock().is_some() {
            return clock();
        }
        let mut shapes = values.texts().take(20).map(date_shape).collect::<Vec<_>>();
        shapes.sort_unstable();
        let dated = match shapes[shapes.len() / 2] {
            Some(('.', "yy")) if !names::is_time(name) && !values.texts().any(|text| text.contains(':')) => None,
            Some((separator, year)) => self.day_and_month(name, values, separator, year),
            None => best(values, [None].into_iter().chain(OTHER_PATTERNS.map(Some)).map(patterned), false)
                .and_then(|reading| self.timestamp(name, values, reading)),
        };
        dated.or_else(clock)
    }

    /// The values as timestamps in the pattern, if they are that.
    pub(super) fn in_pattern(&self, name: &str, values: &Values, pattern: &str) -> Option<Guess> {
        self.timestamp(name, values, best(values, [patterned(Some(pattern))].into_iter(), false)?)
    }

    /// The order is written down even where every day is above 12, as tomorrow's may not be.
    fn day_and_month(&self, name: &str, values: &Values, separator: char, year: &str) -> Option<Guess> {
        let read = |first: &str, second: &str| {
            let patterns = CLOCKS.map(|clock| format!("{first}{separator}{second}{separator}{year}{clock}"));
            best(values, patterns.iter().map(|pattern| patterned(Some(pattern))), false)
        };
        let (day, month) = (read("dd", "MM"), read("MM", "dd"));
        let [day_strays, month_strays] = [&day, &month].map(|it| it.as_ref().map_or(u64::MAX, |it| it.strays));
        let shown = (day_strays != month_strays).then_some(day_strays < month_strays);
        let asked = self.options.day_first.filter(|day_first| if *day_first { day.is_some() } else { month.is_some() });
        // Nobody writes the month first with points.
        let settled = asked.or(shown).or(self.day_first).or((separator == '.').then_some(true));
        // Readings lie close together, so the order that spreads them less is the likelier.
        let is_day_first = settled.unwrap_or_else(|| span(values, &day) <= span(values, &month));
        let mut guess = self.timestamp(name, values, if is_day_first { day? } else { month? })?;

        let (first, example) = (if is_day_first { "day" } else { "month" }, values.text(0));
        if settled.is_none() {
            guess.doubts.push(format!(
                "Ambiguous: `{example}` in `{name}` may have the day or the month first. Assumed the {first}; \
                 --day-first or --month-first settles it."
            ));
        } else if self.options.day_first == Some(!is_day_first) {
            guess.doubts.push(format!("`{name}` can only be read with the {first} first, so the option is set aside."));
        }
        Some(Guess { shows_day_first: shown, ..guess })
    }

    fn timestamp(&self, name: &str, values: &Values, Reading { notation, reader, .. }: Reading) -> Option<Guess> {
        let readable = values.texts().filter(|text| reader.timestamp(text).is_ok());
        // Written out, midnight is a time like any other.
        let has_clock = notation.epoch_nanos.is_some()
            || notation.time_format.as_ref().is_some_and(|pattern| pattern.text.contains(['H', 'h']))
            || readable.clone().any(|text| text.contains(':') || reader.date(text).is_err());
        let zoned = TimeReader::new(&Notation { has_offset: Some(true), ..notation.clone() }).ok()?;
        let is_zoneless = has_clock && readable.clone().any(|text| zoned.timestamp(text).is_err());
        let mut guess = Guess { is_zoneless, ..Guess::of(name, if has_clock { Type::Timestamp } else { Type::Date }) };
        let zone = self.options.zone.filter(|_| has_clock && notation.epoch_nanos.is_none());
        guess.property.notation = Notation { zone: zone.unwrap_or(Zone::Utc), ..notation };
        Some(guess)
    }
}

/// Times written as one number: `20240301`, or a count since 1970.
fn counted(values: &Values) -> Option<Reading> {
    let length = values.text(0).len();
    let compact = ["yyyyMMdd"].into_iter().chain(OTHER_PATTERNS).filter(|pattern| pattern.len() == length);
    let epochs =
        [1_000_000_000, 1_000_000, 1_000, 1].map(|it| Notation { epoch_nanos: Some(it), ..Notation::default() });
    best(values, compact.map(Some).map(patterned).chain(epochs), true)
}

fn patterned(pattern: Option<&str>) -> Notation {
    Notation { time_format: pattern.map(literal), ..Notation::default() }
}

/// The first of the notations that read the most values. Many numbers read as some time, so they must be likely ones.
fn best(values: &Values, notations: impl Iterator<Item = Notation>, must_be_likely: bool) -> Option<Reading> {
    let (mut best, mut most) = (None, most_strays(values.total()));
    for notation in notations {
        let reader = TimeReader::new(&notation).ok()?;
        let reads = |cell: &Cell| {
            reader.timestamp(&cell.text).is_ok_and(|time| !must_be_likely || LIKELY_MICROS.contains(&time.micros))
        };
        let Some(strays) = strays(values, most, reads) else { continue };
        best = Some(Reading { notation, reader, strays });
        let Some(fewer) = strays.checked_sub(1) else { break };
        most = fewer;
    }
    best
}

/// For a date that starts with the day or the month: its separator, and the pattern of its year.
fn date_shape(text: &str) -> Option<(char, &'static str)> {
    let separator = text.chars().find(|c| !c.is_ascii_digit()).filter(|c| matches!(c, '/' | '-' | '.'))?;
    let digits = |part: &str| part.bytes().take_while(u8::is_ascii_digit).count();
    match text.splitn(3, separator).map(digits).collect::<Vec<_>>()[..] {
        [1..=2, 1..=2, 4] => Some((separator, "yyyy")),
        [1..=2, 1..=2, 2] => Some((separator, "yy")),
        _ => None,
    }
}

fn span(values: &Values, reading: &Option<Reading>) -> Option<i64> {
    let reader = &reading.as_ref()?.reader;
    let times = values.texts().filter_map(|text| Some(reader.timestamp(text).ok()?.micros));
    Some(times.clone().max()? - times.min()?)
}

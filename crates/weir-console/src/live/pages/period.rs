//! The stretch of time that a chart shows, and the links that move it.

use std::ops::Range;

use maud::{Markup, html};
use weir_core::clock::{self, MICROS_PER_SECOND};
use weir_core::{Error, Result, text};

use crate::live::rows::time_literal;
use crate::live::visit::Visit;
use crate::live::widgets::{instant, tabs};

const LENGTHS: [(&str, i64); 6] = [
    ("1 h", 3600),
    ("6 h", 21_600),
    ("1 day", 86_400),
    ("7 days", 604_800),
    ("30 days", 2_592_000),
    ("1 year", 31_536_000),
];
/// A default period has room for this many of a series' readings.
const LEAST_READINGS: f64 = 60.0;

pub struct Period {
    pub times: Range<i64>,
    /// The name of its length, unless the address says where it starts and ends.
    last: Option<&'static str>,
}

impl Period {
    /// Unless the address says otherwise, it ends now; or with the `latest` reading, if that is long past.
    pub fn of(visit: &Visit, latest: Option<i64>, every_seconds: Option<f64>) -> Result<Self> {
        if let (Some(from), Some(to)) = (visit.given("from"), visit.given("to")) {
            let read = |time: &str| {
                clock::from_rfc3339(time).filter(|micros| micros.abs() < 1 << 58).ok_or_else(|| {
                    Error::invalid(format!("`{}` is not a time", text::clipped(time)))
                        .hint("write it as 2026-03-01T08:00:00Z")
                })
            };
            let (from, to) = (read(from)?, read(to)?);
            return Ok(Self { times: from..to.max(from + MICROS_PER_SECOND), last: None });
        }
        let asked = LENGTHS.into_iter().find(|(name, _)| *name == visit.text("last"));
        let fitting = LENGTHS.into_iter().find(|(_, it)| *it as f64 >= every_seconds.unwrap_or(0.0) * LEAST_READINGS);
        let (name, seconds) = asked.or(fitting).unwrap_or(LENGTHS[LENGTHS.len() - 1]);
        let (now, length) = (clock::now_micros(), seconds * MICROS_PER_SECOND);
        let end = latest.filter(|latest| *latest < now - length).map_or(now, |latest| latest + 1);
        Ok(Self { times: end - length..end, last: Some(name) })
    }

    pub fn is_moving(&self) -> bool {
        self.last.is_some()
    }

    pub fn condition(&self, time: &str) -> String {
        format!("{time} >= {} and {time} < {}", time_literal(self.times.start), time_literal(self.times.end))
    }

    pub fn slot_micros(&self, slots: i64) -> i64 {
        (self.times.end - self.times.start + slots - 1) / slots
    }

    /// Which of that many equal parts a time is in, from 0.
    pub fn slot(&self, time: &str, slots: i64) -> String {
        let micros = format!("cast(arrow_cast({time}, 'Timestamp(Microsecond, None)') as bigint)");
        format!("({micros} - ({})) / {}", self.times.start, self.slot_micros(slots))
    }

    pub fn controls(&self, visit: &Visit) -> Markup {
        let (Range { start, end }, half) = (self.times.clone(), (self.times.end - self.times.start) / 2);
        let moved = |from, to| visit.link_with(&[("from", &clock::to_rfc3339(from)), ("to", &clock::to_rfc3339(to))]);
        let last =
            |(name, _)| (name, visit.link_with(&[("last", name), ("from", ""), ("to", "")]), self.last == Some(name));
        html! {
            div.actions.spread {
                (tabs(LENGTHS.map(last)))
                small { (instant(start)) " to " (instant(end)) " UTC" }
                (tabs([
                    ("Earlier", moved(start - half, end - half), false),
                    ("Zoom in", moved(start + half / 2, end - half / 2), false),
                    ("Zoom out", moved(start - half, end + half), false),
                    ("Later", moved(start + half, end + half), false),
                ]))
            }
        }
    }
}

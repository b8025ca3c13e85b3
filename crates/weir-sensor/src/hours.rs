//! The wall clock and the calendar.

use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};
use weir_contract::{Calendar, MINUTES_PER_DAY, Object, Zone};

use crate::HOUR;

const MINUTE: i64 = 60_000_000;
/// No zone changes its offset at any other time than these.
const QUARTER: i64 = 15 * MINUTE;
/// 1970 began on a Thursday.
const HOURS_SINCE_MONDAY: i64 = 72;

/// Remembers its last answers, since one time is mostly near the last.
pub struct Hours {
    zone: Zone,
    calendar: Option<Calendar>,
    hour: (Range<i64>, i64),
    open: (Range<i64>, bool),
}

impl Hours {
    pub fn of(object: &Object) -> Self {
        let calendar = object.settings.watch.calendar.clone();
        let own = object.time_column().map(|column| object.properties[column].notation.zone);
        let zone = calendar.as_ref().map(|calendar| calendar.zone).or(own).unwrap_or_default();
        Self { zone, calendar, hour: (0..0, 0), open: (0..0, true) }
    }

    pub(crate) fn local(&self, time: i64) -> NaiveDateTime {
        DateTime::from_timestamp_micros(self.zone.local_micros(time)).unwrap_or_default().naive_utc()
    }

    /// Counted from a Monday's midnight.
    #[inline]
    pub(crate) fn hour(&mut self, time: i64) -> i64 {
        if !self.hour.0.contains(&time) {
            let start = time.saturating_sub(time.rem_euclid(QUARTER));
            let hour = self.zone.local_micros(time).div_euclid(HOUR) + HOURS_SINCE_MONDAY;
            self.hour = (start..start.saturating_add(QUARTER), hour);
        }
        self.hour.1
    }

    #[inline]
    pub(crate) fn is_open(&mut self, time: i64) -> bool {
        self.calendar.is_none() || self.stretch(time).1
    }

    pub fn is_open_throughout(&mut self, mut times: Range<i64>) -> bool {
        while self.calendar.is_some() && !times.is_empty() {
            match self.stretch(times.start) {
                (end, true) => times.start = end,
                _ => return false,
            }
        }
        true
    }

    /// A time up to which neither the hour nor the calendar changes, and whether it is open.
    pub(crate) fn stretch(&mut self, time: i64) -> (i64, bool) {
        if !self.open.0.contains(&time) {
            let local = self.local(time);
            let (minute, whole_day) = (local.hour() * 60 + local.minute(), 0..MINUTES_PER_DAY);
            let (mut is_open, mut minutes_left) = (self.calendar.is_none(), 60 - local.minute());
            for (calendar, days_ago) in self.calendar.iter().flat_map(|calendar| [(calendar, 0), (calendar, 1)]) {
                let date = local.date().checked_sub_days(chrono::Days::new(days_ago)).unwrap_or_default();
                let is_worked = (calendar.days.is_empty() || calendar.days.contains(&date.weekday()))
                    && !calendar.except.iter().any(|dates| dates.contains(&date));
                let shifts = if calendar.hours.is_empty() { std::slice::from_ref(&whole_day) } else { &calendar.hours };
                let minute = minute + days_ago as u32 * MINUTES_PER_DAY;
                is_open |= is_worked && shifts.iter().any(|shift| shift.contains(&minute));
                let edges = shifts.iter().flat_map(|shift| [shift.start, shift.end]).filter(|edge| *edge > minute);
                minutes_left = edges.map(|edge| edge - minute).fold(minutes_left, u32::min);
            }
            let start = time.saturating_sub(time.rem_euclid(MINUTE));
            self.open = (start..start.saturating_add(i64::from(minutes_left) * MINUTE), is_open);
        }
        (self.open.0.end, self.open.1)
    }
}

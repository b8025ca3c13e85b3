//! Who must deliver to a stream, and by when.

use chrono::{DateTime, Datelike, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Timelike};

use crate::{Calendar, Settings, Zone};

/// A calendar with no day in this many has no deadline.
const MOST_DAYS_APART: i64 = 2 * 366;

/// One entry of `deliveries`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Deadline {
    /// If empty, each partner of the stream that no other entry names.
    pub from: Vec<String>,
    /// On the calendar's clock.
    pub by: Vec<NaiveTime>,
    pub calendar: Calendar,
}

/// The deadlines of one partner.
#[derive(Debug, Clone, PartialEq)]
pub struct Timetable(pub Vec<Deadline>);

/// A partner's name is also a value in records, a part of messages, and the end of `_producer`.
pub fn is_partner_name(name: &str) -> bool {
    (1..=64).contains(&name.chars().count()) && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

impl Settings {
    pub fn timetable_of(&self, partner: &str) -> Timetable {
        let is_named = |it: &Deadline| it.from.iter().any(|name| name == partner);
        let has_own = self.deliveries.iter().any(is_named);
        let applies = |it: &&Deadline| if has_own { is_named(it) } else { it.from.is_empty() };
        Timetable(self.deliveries.iter().filter(applies).cloned().collect())
    }
}

impl Timetable {
    pub fn next_after(&self, micros: i64) -> Option<i64> {
        self.0.iter().filter_map(|it| it.days_from(micros, 1).find_map(|day| day.filter(|at| *at > micros).min())).min()
    }

    pub fn last_before(&self, micros: i64) -> Option<i64> {
        self.0
            .iter()
            .filter_map(|it| it.days_from(micros, -1).find_map(|day| day.filter(|at| *at < micros).max()))
            .max()
    }
}

impl Deadline {
    /// `23:00`, or `23:00:30`.
    pub(crate) fn time_named(text: &str) -> Option<NaiveTime> {
        ["%H:%M", "%H:%M:%S"].iter().find_map(|pattern| NaiveTime::parse_from_str(text.trim(), pattern).ok())
    }

    pub(crate) fn times_spelt(&self) -> Vec<String> {
        self.by.iter().map(|it| it.format(if it.second() == 0 { "%H:%M" } else { "%H:%M:%S" }).to_string()).collect()
    }

    /// Each day's deadlines, going `step` days at a time from the day before `micros`.
    fn days_from(&self, micros: i64, step: i64) -> impl Iterator<Item = impl Iterator<Item = i64>> {
        let Calendar { zone, days, except, .. } = &self.calendar;
        let today = DateTime::from_timestamp_micros(zone.local_micros(micros)).unwrap_or_default().date_naive();
        let is_due = |day: &NaiveDate| {
            (days.is_empty() || days.contains(&day.weekday())) && !except.iter().any(|dates| dates.contains(day))
        };
        let all =
            (-1..MOST_DAYS_APART).filter_map(move |count| today.checked_add_signed(TimeDelta::days(count * step)));
        all.filter(is_due).map(move |day| self.by.iter().filter_map(move |time| instant(*zone, day.and_time(*time))))
    }
}

/// The sender has the benefit of the doubt: a time that comes twice is its second, and one that is skipped is the
/// first minute after the gap.
fn instant(zone: Zone, local: NaiveDateTime) -> Option<i64> {
    let exact = |local: NaiveDateTime| match zone {
        Zone::Utc => MappedLocalTime::Single(local.and_utc().timestamp_micros()),
        Zone::Fixed(offset) => offset.from_local_datetime(&local).map(|it| it.timestamp_micros()),
        Zone::Named(zone) => zone.from_local_datetime(&local).map(|it| it.timestamp_micros()),
    };
    (0..=24 * 60).find_map(|minutes| exact(local + TimeDelta::minutes(minutes)).latest())
}

/// `by 23:00 (Europe/Berlin) on mon, tue, except 2027-01-01`
impl std::fmt::Display for Deadline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let zone = crate::write::zone_name(self.calendar.zone).unwrap_or("UTC".to_owned());
        let [(_, days), ..] = self.calendar.spelt();
        let days = if days.is_empty() { "every day".to_owned() } else { format!("on {}", days.join(", ")) };
        write!(f, "by {} ({zone}) {days}", self.times_spelt().join(" and "))?;
        self.calendar.except.iter().try_for_each(|dates| match (dates.start(), dates.end()) {
            (first, last) if first == last => write!(f, ", except {first}"),
            (first, last) => write!(f, ", except {first} to {last}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use weir_core::clock::{from_rfc3339, to_rfc3339};

    use super::*;

    fn timetable(by: &str, days: &str, except: &str) -> Timetable {
        let calendar = Calendar {
            zone: "Europe/Berlin".parse().unwrap(),
            days: Calendar::days_named(days).unwrap(),
            except: Vec::from_iter(Calendar::dates_named(except)),
            hours: Vec::new(),
        };
        Timetable(vec![Deadline { from: Vec::new(), by: vec![Deadline::time_named(by).unwrap()], calendar }])
    }

    fn next_three(timetable: &Timetable, after: &str) -> Vec<String> {
        let times = std::iter::successors(from_rfc3339(after), |at| timetable.next_after(*at));
        let times: Vec<_> = times.skip(1).take(3).collect();
        assert_eq!(timetable.last_before(times[2]), Some(times[1]));
        times.into_iter().map(to_rfc3339).collect()
    }

    #[test]
    fn a_deadline_keeps_to_the_local_clock() {
        assert_eq!(
            next_three(&timetable("23:00", "mon-sun", ""), "2027-03-27T12:00:00Z"),
            ["2027-03-27T22:00:00Z", "2027-03-28T21:00:00Z", "2027-03-29T21:00:00Z"]
        );
    }

    #[test]
    fn a_time_that_is_skipped_or_repeated_is_due_once() {
        let nightly = timetable("02:30", "mon-sun", "");
        assert_eq!(
            next_three(&nightly, "2027-03-27T00:00:00Z"),
            ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
        );
        assert_eq!(
            next_three(&nightly, "2027-10-30T00:00:00Z"),
            ["2027-10-30T00:30:00Z", "2027-10-31T01:30:00Z", "2027-11-01T01:30:00Z"]
        );
    }

    #[test]
    fn days_and_holidays_are_local_ones() {
        assert_eq!(
            next_three(&timetable("00:30", "mon-fri", "2027-01-11"), "2027-01-07T12:00:00Z"),
            ["2027-01-07T23:30:00Z", "2027-01-11T23:30:00Z", "2027-01-12T23:30:00Z"]
        );
    }
}

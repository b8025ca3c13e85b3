//! The settings that say how a stream's series are tested and its quality is watched.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use chrono::{NaiveDate, Weekday};

use crate::{Literal, Reference, Sensor, Zone};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Watch {
    /// `monitor: false`.
    pub is_off: bool,
    /// The tests that run with learnt limits where the contract states none. `None` for all of them.
    pub learn: Option<Vec<Sensor>>,
    /// `every: event`. Such a source has no period, and cannot fall silent.
    pub is_on_events: bool,
    /// The object that has a row of limits for each series.
    pub master_data: Option<Reference>,
    /// The column of the master data that has each series' period.
    pub every_from: Option<String>,
    /// An SQL condition on a record, or on its master data. Where it is false, the machine is at rest.
    pub active: Option<Literal>,
    pub calendar: Option<Calendar>,
    /// How much time one row of scores covers.
    pub window: Option<Duration>,
    /// Pipelines wait while a rule over many rows fails.
    pub hold: bool,
    /// The service level `frequency`: the longest that the stream may go without records.
    pub frequency: Option<Duration>,
}

/// When records are expected.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Calendar {
    pub zone: Zone,
    /// None for every day.
    pub days: Vec<Weekday>,
    /// Minutes from the midnight that starts a listed day; a night shift ends past 1440. None for the whole day.
    pub hours: Vec<Range<u32>>,
    pub except: Vec<RangeInclusive<NaiveDate>>,
}

pub const MINUTES_PER_DAY: u32 = 1440;

impl Calendar {
    /// `mon`, or `mon-fri`.
    pub(crate) fn days_named(text: &str) -> Option<Vec<Weekday>> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last): (Weekday, Weekday) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        Some(std::iter::successors(Some(first), |day| (*day != last).then(|| day.succ())).collect())
    }

    /// `06:00-22:00`, or `22:00-06:00`.
    pub(crate) fn hours_named(text: &str) -> Option<Range<u32>> {
        let minute = |text: &str| {
            let (hour, minute) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
            let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
            Some(u32::from(hour) * 60 + u32::from(minute)).filter(|total| minute < 60 && *total <= MINUTES_PER_DAY)
        };
        let (start, end) = text.split_once('-')?;
        let (start, end) = (minute(start)? % MINUTES_PER_DAY, minute(end)?);
        Some(start..if end <= start { end + MINUTES_PER_DAY } else { end })
    }

    /// `2027-01-01`, or `2027-08-02..2027-08-15`.
    pub(crate) fn dates_named(text: &str) -> Option<RangeInclusive<NaiveDate>> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|dates| !dates.is_empty())
    }

    /// `days`, `hours` and `except`, as a contract spells them.
    pub(crate) fn spelt(&self) -> [(&'static str, Vec<String>); 3] {
        let clock = |minute: u32| format!("{:02}:{:02}", minute % MINUTES_PER_DAY / 60, minute % 60);
        [
            ("days", self.days.iter().map(|day| day.to_string().to_lowercase()).collect()),
            ("hours", self.hours.iter().map(|it| format!("{}-{}", clock(it.start), clock(it.end))).collect()),
            ("except", self.except.iter().map(|it| format!("{}..{}", it.start(), it.end())).collect()),
        ]
    }
}

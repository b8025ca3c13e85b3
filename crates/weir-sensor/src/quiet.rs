//! The hours in which a source is usually quiet, and so how much of a pause is unexpected.

use serde::{Deserialize, Serialize};

use crate::{DAY, HOUR, Hours};

const WEEK_HOURS: i64 = 168;
/// A longer pause is an outage or a holiday, and no part of a rhythm.
const LONGEST_HABIT: i64 = 4 * DAY;
/// Beyond this, a pause counts whole.
const LONGEST_RECKONED: i64 = 60 * DAY;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct QuietHours {
    /// A bit for each hour of each weekday: quiet last week, and in both of the last two.
    last_week: [u32; 7],
    two_weeks: [u32; 7],
    /// For each hour of the day, the days in a row on which it was quiet.
    days: [u8; 24],
    /// The first hour that is noted, and the next to be.
    noted: Option<(i64, i64)>,
}

fn place(hour: i64) -> (usize, usize) {
    (hour.div_euclid(24).rem_euclid(7) as usize, hour.rem_euclid(24) as usize)
}

impl QuietHours {
    /// A record came in this hour, after a `pause` that was a gap, or else 0.
    #[inline]
    pub(crate) fn note(&mut self, hour: i64, pause: i64) {
        let (first, next) = *self.noted.get_or_insert((hour, hour));
        let was_quiet = (HOUR..=LONGEST_HABIT).contains(&pause);
        let end = hour + i64::from(was_quiet);
        if end <= next {
            return;
        }
        for (day, hour) in (next..end).filter(|_| pause <= LONGEST_HABIT).take(WEEK_HOURS as usize).map(place) {
            let bit = u32::from(was_quiet) << hour;
            self.two_weeks[day] = self.two_weeks[day] & !(1 << hour) | bit & self.last_week[day];
            self.last_week[day] = self.last_week[day] & !(1 << hour) | bit;
            self.days[hour] = if was_quiet { self.days[hour].saturating_add(1) } else { 0 };
        }
        self.noted = Some((first, end));
    }

    fn has(&self, hour: i64) -> bool {
        let ((day, hour), is_young) = (place(hour), self.noted.is_none_or(|(first, next)| next - first < WEEK_HOURS));
        let was_in = |weeks: &[u32; 7]| weeks[day] >> hour & 1 == 1;
        was_in(&self.two_weeks) || (self.days[hour] >= 3 && (is_young || was_in(&self.last_week)))
    }

    /// The time between two others in which records were expected.
    pub fn expected(&self, mut from: i64, to: i64, hours: &mut Hours) -> i64 {
        let reckoned_to = to.min(from.saturating_add(LONGEST_RECKONED));
        let mut expected = to.saturating_sub(reckoned_to);
        while from < reckoned_to {
            let (end, is_open) = hours.stretch(from);
            if is_open && !self.has(hours.hour(from)) {
                expected = expected.saturating_add(end.min(reckoned_to) - from);
            }
            from = end;
        }
        expected
    }
}

/// How long a record has been awaited. It adds up, so that a long weekend is not worked out again each second.
#[derive(Debug, Clone, Default)]
pub struct Waiting {
    since: i64,
    reckoned_to: i64,
    expected: i64,
}

impl Waiting {
    pub fn is_past(&mut self, limit: i64, since: i64, now: i64, quiet: &QuietHours, hours: &mut Hours) -> bool {
        if now.saturating_sub(since) <= limit {
            return false;
        }
        if self.since != since {
            *self = Self { since, reckoned_to: since, expected: 0 };
        }
        self.expected += quiet.expected(self.reckoned_to, now, hours);
        self.reckoned_to = self.reckoned_to.max(now);
        self.expected > limit
    }
}

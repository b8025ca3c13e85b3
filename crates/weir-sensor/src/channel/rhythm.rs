//! Seasonal range: stated for seasons, or learnt for each hour of the day and of the week.

use chrono::{Datelike, Timelike};
use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use super::range::{stated_ends, test_ends};
use crate::case::{Case, Limits, Order};
use crate::plan::Stated;
use crate::{Hours, MICROS};

const WEEK_HOURS: i64 = 168;
/// A series that is younger has no table, so that one which is seen only briefly costs none.
const HOURS_BEFORE_TABLE: i64 = 3;
/// The upper half of an `f32`, which is as exact as a margin needs.
type Coarse = u16;
const EMPTY: Coarse = 0x7fc0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Rhythm {
    /// The first hour, and the one in hand with its least and greatest value and its limits.
    first: Option<i64>,
    hour: i64,
    seen: [f64; 2],
    limits: [f64; 2],
    table: Option<Box<Table>>,
}

/// The least and greatest value in each hour of each weekday, as differences from `origin`.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Table {
    origin: f64,
    hours: [[[Coarse; 2]; 24]; 7],
}

impl Default for Rhythm {
    fn default() -> Self {
        Self { first: None, hour: 0, seen: [f64::NAN; 2], limits: [f64::NAN; 2], table: None }
    }
}

impl Table {
    fn get(&self, hour: i64) -> [f64; 2] {
        let ends = self.hours.as_flattened()[hour.rem_euclid(WEEK_HOURS) as usize];
        ends.map(|end| self.origin + f64::from(f32::from_bits(u32::from(end) << 16)))
    }

    /// What earlier weeks had shrinks a little, so that the table follows the seasons.
    fn add(&mut self, hour: i64, [low, high]: [f64; 2]) {
        let [least, most] = self.get(hour);
        let ends = [low.min(least + (most - least) / 8.0), high.max(most - (most - least) / 8.0)];
        let coarse = |end: f64| (((end - self.origin) as f32).to_bits() >> 16) as Coarse;
        self.hours.as_flattened_mut()[hour.rem_euclid(WEEK_HOURS) as usize] = ends.map(coarse);
    }
}

fn is_in_season(rule: &Stated, hours: &Hours, case: &Case) -> bool {
    let (local, Some(ends)) = (hours.local(case.at.time), rule.list.first_chunk::<2>()) else { return false };
    let place = match rule.choice.as_str() {
        "month" => local.month().into(),
        "week" => local.iso_week().week().into(),
        "dayOfYear" => local.ordinal().into(),
        "weekday" => local.weekday().number_from_monday().into(),
        "hour" => local.hour().into(),
        _ => case.at.time as f64 / MICROS,
    };
    let [first, last] = ends.map(|end| case.value(end));
    if first > last { place >= first || place <= last } else { !(place < first || place > last) }
}

impl Rhythm {
    /// `least_margin` is NaN for a series whose rhythm says nothing.
    #[inline]
    pub fn test(&mut self, value: f64, hours: &Hours, least_margin: impl FnOnce() -> f64, case: &mut Case) {
        let rule = case.stated(Sensor::SeasonalRange);
        if value.is_nan() || (rule.is_none() && !case.tests.unasked.has(Sensor::SeasonalRange)) {
            return;
        }
        if rule.is_some_and(|rule| !rule.list.is_empty()) {
            let mut rules = case.all_stated(Sensor::SeasonalRange);
            return match rules.find(|rule| is_in_season(rule, hours, case)).and_then(|rule| stated_ends(rule, case)) {
                Some(ends) => _ = test_ends(Sensor::SeasonalRange, value, ends, " for the season", case),
                None => case.undecided(Sensor::SeasonalRange, case.reading(value), "it lies in none of the seasons"),
            };
        }
        if !case.at.is_typical || case.at.order == Order::Stray {
            return;
        }
        if case.at.hour != self.hour {
            self.turn_to(case.at.hour, least_margin);
        }
        if !self.limits[0].is_nan() {
            let ends = self.limits.map(|suspect| Limits { suspect, fail: f64::NAN, rule, is_stated: false });
            test_ends(Sensor::SeasonalRange, value, ends, " for this hour", case);
        }
    }

    #[inline]
    pub fn learn(&mut self, value: f64) {
        self.seen = [self.seen[0].min(value), self.seen[1].max(value)];
    }

    /// After a week, an hour is compared with that hour of any day. After two, with that hour of its weekday.
    fn turn_to(&mut self, hour: i64, least_margin: impl FnOnce() -> f64) {
        let (age, seen) = (hour - *self.first.get_or_insert(hour), std::mem::replace(&mut self.seen, [f64::NAN; 2]));
        if age >= HOURS_BEFORE_TABLE && !seen[0].is_nan() {
            let fresh = || Box::new(Table { origin: seen[0], hours: [[[EMPTY; 2]; 24]; 7] });
            self.table.get_or_insert_with(fresh).add(self.hour, seen);
        }
        (self.hour, self.limits) = (hour, [f64::NAN; 2]);
        let Some(table) = self.table.as_ref().filter(|_| age >= WEEK_HOURS + HOURS_BEFORE_TABLE) else { return };
        let is_weekly = age >= 2 * WEEK_HOURS + HOURS_BEFORE_TABLE && !table.get(hour)[0].is_nan();
        let alike = (0..if is_weekly { 1 } else { 7 }).flat_map(|day| (-1..=1).map(move |near| hour + day * 24 + near));
        let [low, high] =
            alike.map(|it| table.get(it)).fold([f64::NAN; 2], |all, it| [all[0].min(it[0]), all[1].max(it[1])]);
        let least = least_margin();
        if !least.is_nan() {
            let margin = least.max((high - low) * 0.75);
            self.limits = [low - margin, high + margin];
        }
    }
}

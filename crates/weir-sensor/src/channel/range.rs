//! Gross range. The learnt range is what ordinary steps have reached, with a margin.

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use super::is_common;
use crate::case::{Case, FAIL_FACTOR, Limits};
use crate::plan::Stated;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Range {
    pub low: f64,
    pub high: f64,
    /// The readings that it was learnt from, and those that were outside since it last took such a one in.
    readings: u32,
    outside: u32,
}

/// The margin is half of the range, and more until it has had twice this many readings: they may be half a cycle.
const YOUNG: f64 = 300.0;

impl Default for Range {
    fn default() -> Self {
        Self { low: f64::NAN, high: f64::NAN, readings: 0, outside: 0 }
    }
}

/// The lower limits, and the upper.
pub(super) fn stated_ends<'a>(rule: &'a Stated, case: &Case) -> Option<[Limits<'a>; 2]> {
    let end = |end: usize| Limits {
        suspect: case.value(rule.suspect[end]),
        fail: case.value(rule.fail[end]),
        rule: Some(rule),
        is_stated: true,
    };
    Some([end(0), end(1)]).filter(|ends| ends.iter().any(Limits::exist))
}

/// Says whether the value is outside them. `when` ends the reason.
#[inline]
pub(super) fn test_ends(sensor: Sensor, value: f64, [low, high]: [Limits; 2], when: &str, case: &mut Case) -> bool {
    case.judged.add(sensor);
    let breaches = [low.below(value).map(|it| (it, "below")), high.above(value).map(|it| (it, "above"))];
    let Some((breach, side)) = breaches.into_iter().flatten().max_by_key(|(breach, _)| breach.grade) else {
        return false;
    };
    case.flag(
        sensor,
        breach.grade,
        breach.weight(),
        case.reading(value),
        format_args!("{value} is {side} {breach}{when}"),
    );
    true
}

impl Range {
    pub fn rewound(&self) -> Self {
        Self { outside: 0, ..*self }
    }

    /// `noise` is the learnt limit of spikes.
    fn margin(&self, noise: f64) -> f64 {
        let share = (YOUNG / f64::from(self.readings)).max(0.5);
        if noise.is_nan() { f64::NAN } else { ((self.high - self.low) * share).max(noise * 2.0) }
    }

    /// For `suspect`, and for `fail`.
    pub fn limits(&self, noise: f64) -> [[f64; 2]; 2] {
        [1.0, FAIL_FACTOR].map(|factor| self.margin(noise) * factor).map(|it| [self.low - it, self.high + it])
    }

    pub fn is_new_level(&self, value: f64, noise: f64) -> bool {
        (self.low - value).max(value - self.high) > self.margin(noise) / 2.0
    }

    /// With no range yet, only what is far below zero is.
    pub fn is_far_from(&self, value: f64) -> bool {
        let room = (self.high - self.low).max(value.abs() / 2.0);
        if self.low.is_nan() { value <= -999.0 } else { value < self.low - room || value > self.high + room }
    }

    /// Says whether the value is outside.
    #[inline]
    pub fn test(&self, value: f64, noise: f64, case: &mut Case) -> bool {
        if value.is_nan() {
            return false;
        }
        let rule = case.stated(Sensor::GrossRange);
        if let Some(ends) = rule.and_then(|rule| stated_ends(rule, case)) {
            return test_ends(Sensor::GrossRange, value, ends, "", case);
        }
        if noise.is_nan() || !case.at.is_typical || !(rule.is_some() || case.tests.unasked.has(Sensor::GrossRange)) {
            return false;
        }
        case.judged.add(Sensor::GrossRange);
        !(self.low..=self.high).contains(&value) && {
            let [suspect, fail] = self.limits(noise);
            let ends = [0, 1].map(|end| Limits { suspect: suspect[end], fail: fail[end], rule, is_stated: false });
            test_ends(Sensor::GrossRange, value, ends, "", case)
        }
    }

    #[inline]
    pub fn learn(&mut self, value: f64, is_outside: bool, is_plain: bool, values: u64) {
        (self.readings, self.outside) = (self.readings.saturating_add(1), self.outside + u32::from(is_outside));
        let is_adopted = is_outside && is_common(self.outside, values);
        if is_plain || is_adopted {
            (self.low, self.high) = (self.low.min(value), self.high.max(value));
            self.outside = if is_adopted { 0 } else { self.outside };
        }
    }
}

//! The tests of one property of one series, and all that they have learnt of it.

mod drift;
mod jumps;
mod range;
mod recent;
mod rhythm;
mod stillness;
mod track;
mod window;

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;
use weir_core::clock::to_rfc3339;

use self::drift::Drift;
use self::jumps::Jumps;
use self::range::Range;
use self::recent::Recent;
use self::rhythm::Rhythm;
use self::stillness::Stillness;
use self::track::Track;
use crate::case::{Case, Order, Reading, Turn, Weight, or};
use crate::trouble::{Subject, Tracker, USUAL_RELIEF};
use crate::{Grade, Hours, Learnt, MICROS};

/// Readings before any learnt limit applies.
const WARM_UP: u64 = 100;
/// Limits are worked out again this often: every so many readings at first, and later eight times as seldom.
const RELEARN_EVERY: u64 = 25;
/// The ends of 16-bit registers, and what some loggers write for a failed measurement.
const REGISTER_ENDS: [f64; 6] = [-32768.0, -32767.0, 32767.0, 65535.0, -6999.0, -7999.0];
pub(crate) const COPIED_READINGS: f64 = 10.0;

/// `-999`, `9999.9` and their kin.
pub fn is_conventional_marker(number: f64) -> bool {
    let has_only_nines = || {
        let digits = number.abs().to_string().replace('.', "");
        digits.len() >= if number < 0.0 { 2 } else { 3 } && digits.bytes().all(|digit| digit == b'9')
    };
    REGISTER_ENDS.contains(&number) || (number.abs() >= 99.0 && number.abs() % 100.0 >= 99.0 && has_only_nines())
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Channel {
    /// Typical readings with a value, and without.
    values: u64,
    nulls: u64,
    /// The time of the first reading that a test of values could judge.
    judged_from: Option<i64>,
    copied: u32,
    pub tracker: Tracker,
    range: Range,
    drift: Drift,
    jumps: Jumps,
    recent: Recent,
    stillness: Stillness,
    rhythm: Rhythm,
    track: Option<Box<Track>>,
}

/// Whether something that was flagged so often is in truth how this series behaves.
fn is_common(flagged: u32, values: u64) -> bool {
    u64::from(flagged) > (values / 100).max(200)
}

impl Channel {
    /// Keeps the limits that all of the readings gave, for a second look at the same ones.
    pub fn rewind(&mut self) {
        self.relearn();
        let (values, nulls, range) = (self.values, self.nulls, self.range.rewound());
        let (jumps, recent, stillness) = (self.jumps.rewound(), self.recent.rewound(), self.stillness.rewound());
        *self = Self { values, nulls, range, jumps, recent, stillness, ..Self::default() };
    }

    #[cold]
    pub fn relearn(&mut self) {
        if self.values >= WARM_UP {
            self.jumps.relearn();
            self.stillness.relearn(self.jumps.resolution);
            if !self.jumps.step_limit.is_nan() {
                self.recent.relearn();
            }
        }
    }

    #[inline]
    pub fn take<'a>(&mut self, sent: f64, hours: &Hours, case: &mut Case<'a>, series: impl FnOnce() -> &'a str) {
        let (at, value) = (case.at, self.unless_missing(sent, case));
        if !case.tests.listed.is_empty() {
            self.stated_only(value, case);
        }
        let is_outside = self.range.test(value, self.jumps.spike_limit, case);
        if at.order == Order::First {
            self.jumps.end_run(case);
            self.stillness.end_run();
        }
        let (range, jumps) = (&self.range, &self.jumps);
        let least_margin = || match jumps.is_trending() || jumps.step_limit.is_nan() {
            true => f64::NAN,
            false => ((range.high - range.low) / 4.0).max(jumps.steps.quantile(0.5) * 6.0),
        };
        self.rhythm.test(value, hours, least_margin, case);
        if at.order != Order::Stray {
            let moved = self.jumps.take(value, &self.range, case);
            self.recent.take(value, &moved, self.jumps.resolution, case);
            self.stillness.take(value, &moved, self.values, case);
            if self.stillness.has_just_repeated() && !self.jumps.step_limit.is_nan() && case.runs(Sensor::Held) {
                case.turn = Turn::Repeated;
            }
            if at.is_typical && !value.is_nan() {
                self.values += 1;
                let is_plain = !is_outside && !moved.is_jump;
                self.range.learn(moved.steady, is_outside, is_plain, self.values);
                self.rhythm.learn(if is_plain { moved.steady } else { f64::NAN });
                if self.values.is_multiple_of(RELEARN_EVERY * if self.values > 1000 { 8 } else { 1 }) {
                    self.relearn();
                }
            }
            self.drift.take(value, &moved, &self.jumps, case);
        }
        if self.judged_from.is_none() && case.judged.has_accuracy() {
            self.judged_from = Some(at.time);
        }
        let relief = || if self.nulls == 0 { 0.0 } else { 4.0 * self.nulls as f32 / (self.values + self.nulls) as f32 };
        let subject = || Subject { series: series(), property: Some(&case.tests.name), period: at.period };
        self.tracker.note(case.worst, at.time, USUAL_RELIEF.max(relief()), case.out, subject);
    }

    /// NaN for what stands for no value.
    #[inline]
    fn unless_missing(&mut self, value: f64, case: &mut Case) -> f64 {
        let rule = case.stated(Sensor::Missing);
        let runs = rule.is_some() || case.tests.unasked.has(Sensor::Missing);
        if runs {
            case.judged.add(Sensor::Missing);
        }
        let is_marker = match rule.filter(|rule| !rule.list.is_empty()) {
            Some(rule) => rule.list.iter().any(|marker| case.value(*marker) == value),
            None => runs && value.abs() >= 99.0 && self.range.is_far_from(value) && is_conventional_marker(value),
        };
        if value.is_finite() && !is_marker {
            return value;
        }
        // A column that is mostly empty lacks nothing.
        let is_usually_there = self.values > self.nulls || self.tracker.open.is_some();
        if rule.is_some() || is_marker || (!case.at.rests && (is_usually_there || !case.tests.listed.is_empty())) {
            let reason =
                if value.is_nan() { "it has no value".to_owned() } else { format!("{value} stands for no value") };
            let weight = if is_usually_there { Weight::Some } else { Weight::None };
            if runs || !case.tests.listed.is_empty() {
                case.flag(Sensor::Missing, Grade::Missing, weight, case.reading(value), format_args!("{reason}"));
            }
        }
        // Values that go missing often say nothing of the instrument.
        if !self.jumps.last.value.is_nan() && self.values > self.nulls * 20 {
            case.turn = Turn::WentMissing;
        }
        self.nulls += u64::from(case.at.is_typical && self.tracker.open.is_none());
        f64::NAN
    }

    /// The tests that have nothing to learn.
    fn stated_only(&mut self, value: f64, case: &mut Case) {
        if case.tests.listed.has(Sensor::Position) || case.tests.listed.has(Sensor::Speed) {
            self.track.get_or_insert_default().take(value, case);
        }
        if let Some(rule) = case.stated(Sensor::Calibration).filter(|_| !value.is_nan()) {
            let due = (case.value(rule.amount) + or(case.value(rule.span), 0.0)) * MICROS;
            case.judged.add_all((!due.is_nan()).then_some(Sensor::Calibration).into_iter().collect());
            if case.at.time as f64 > due {
                let reason = format_args!("its calibration was due at {}", to_rfc3339(due as i64));
                case.flag(Sensor::Calibration, Grade::Suspect, Weight::Decisive, case.reading(value), reason);
            }
        }
        if let Some((rule, other)) = case.stated(Sensor::Copy).and_then(|rule| Some((rule, rule.other?))) {
            case.judged.add(Sensor::Copy);
            let is_same = value == case.readings.numbers[other][case.at.index as usize];
            // Two channels that both stand still agree by chance.
            self.copied = if is_same { self.copied + u32::from(value != self.jumps.last.value) } else { 0 };
            if f64::from(self.copied) >= or(case.value(rule.readings), COPIED_READINGS) {
                let reason = format_args!("it has equalled `{}` through {} changes", rule.other_name, self.copied);
                case.flag(Sensor::Copy, Grade::Suspect, Weight::Decisive, case.reading(value), reason);
            }
        }
    }

    /// The last reading, if its test for spikes waits for another.
    pub fn undecided(&self) -> Option<Reading> {
        Some(self.jumps.last).filter(|last| self.jumps.is_spike_stated && !last.value.is_nan())
    }

    pub fn learnt(&self) -> Learnt {
        Learnt {
            last_value: self.jumps.last.value,
            values: self.values,
            judged_from: self.judged_from,
            range: self.range.limits(self.jumps.spike_limit),
            spike: self.jumps.spike_limit,
            step: self.jumps.step_limit,
            repeats: self.stillness.repeat_limit,
            is_trending: self.jumps.is_trending(),
            has_habitual_jumps: self.jumps.has_habits(),
        }
    }
}

//! Spike, rate of change and level shift: the tests of a reading against its neighbours.

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use super::range::Range;
use crate::Sizes;
use crate::case::{Case, Reading, Weight, or};
use crate::wording::{lasting, rough};

/// A learnt limit is this many times what is usual at most. With normal noise, that is over five deviations.
const ROOM: f64 = 2.0;
/// No limit is under this many of the sensor's smallest steps, so a digit that flickers is no fault.
pub(super) const LEAST_DIGITS: f64 = 3.5;
/// A signal that has moved less often than this is a state or a setting.
const LEAST_MOVES: u32 = 30;
const SHIFT_READINGS: f64 = 5.0;
/// Jumps of one size in the same hour on this many days are how the machine is run.
const DAYS_FOR_HABIT: u8 = 3;
const NO_READING: Reading = Reading { time: 0, row: 0, value: f64::NAN };

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Jumps {
    pub last: Reading,
    before: f64,
    /// The last step, which is learnt once it is known not to be half of a spike.
    last_step: f64,
    pub step_limit: f64,
    pub spike_limit: f64,
    pub resolution: f64,
    /// From -1 for a signal that only falls to 1 for one that only rises.
    lean: f32,
    pub is_spike_stated: bool,
    shift: Option<Shift>,
    pub steps: Sizes,
    spikes: Sizes,
    habits: Option<Box<[Habit; 24]>>,
}

/// A jump that may turn out to be a level shift.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Shift {
    from: f64,
    to: Reading,
    stayed: u32,
    is_new_level: bool,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Habit {
    size: f32,
    last_day: u16,
    days: u8,
}

/// How a reading moved.
pub(super) struct Moved {
    /// From a close neighbour.
    pub step: f64,
    /// The middle one of the last three readings, which no spike is.
    pub steady: f64,
    /// From the reading before, close or not.
    pub change: f64,
    pub is_jump: bool,
    pub has_shifted: bool,
}

impl Default for Jumps {
    fn default() -> Self {
        Self {
            last: NO_READING,
            before: f64::NAN,
            last_step: f64::NAN,
            step_limit: f64::NAN,
            spike_limit: f64::NAN,
            resolution: f64::NAN,
            lean: 0.0,
            is_spike_stated: false,
            shift: None,
            steps: Sizes::default(),
            spikes: Sizes::default(),
            habits: None,
        }
    }
}

/// What is left of a difference that is only the rounding of floats.
#[inline]
fn size(difference: f64, value: f64) -> f64 {
    if difference.abs() <= value.abs() * 1e-12 { 0.0 } else { difference.abs() }
}

impl Jumps {
    pub fn rewound(&self) -> Self {
        Self { last: NO_READING, before: f64::NAN, last_step: f64::NAN, shift: None, ..self.clone() }
    }

    pub fn is_trending(&self) -> bool {
        self.lean.abs() > 0.8
    }

    pub fn has_habits(&self) -> bool {
        self.habits.iter().flat_map(|habits| habits.iter()).any(|habit| habit.days >= DAYS_FOR_HABIT)
    }

    pub fn relearn(&mut self) {
        self.steps.keep_centred();
        self.spikes.keep_centred();
        if self.steps.count() >= LEAST_MOVES {
            let least = self.resolution * LEAST_DIGITS;
            self.step_limit = least.max(self.steps.usual_most() * ROOM);
            self.spike_limit = least.max(self.spikes.usual_most_of_bulk() * ROOM);
        }
    }

    pub fn end_run(&mut self, case: &mut Case) {
        self.test_spike(f64::NAN, false, case);
        *self = self.rewound();
    }

    #[inline]
    pub fn take(&mut self, value: f64, range: &Range, case: &mut Case) -> Moved {
        let (at, change) = (case.at, value - self.last.value);
        let is_close = at.is_close && at.is_typical && at.elapsed > 0.0;
        let step = if is_close { size(change, value) } else { f64::NAN };
        let is_spike = self.test_spike(value, !step.is_nan() && !self.last_step.is_nan(), case);
        if !is_spike && !self.last_step.is_nan() {
            self.steps.add(self.last_step, 1);
        }
        if step > 0.0 {
            self.resolution = self.resolution.min(step);
            self.lean += (change.signum() as f32 - self.lean) / 64.0;
        }
        let is_jump = step > self.step_limit;
        let learnt = if !is_close || (is_jump && self.is_habit(step, at.hour)) { f64::NAN } else { self.step_limit };
        // The way back from a spike is a good reading.
        self.test_rate(value, if is_spike { f64::NAN } else { learnt }, case);
        let has_shifted = self.test_shift(value, learnt, range, case);

        let steady = value.min(self.last.value).max(value.max(self.last.value).min(or(self.before, value)));
        let steady = if self.before.is_nan() || change.is_nan() { f64::NAN } else { steady };
        (self.before, self.last) = (self.last.value, case.reading(value));
        self.last_step = if is_spike { f64::NAN } else { step };
        Moved { step, steady, change, is_jump, has_shifted }
    }

    #[cold]
    fn is_habit(&mut self, step: f64, hour: i64) -> bool {
        let (habit, day) = (&mut self.habits.get_or_insert_default()[hour.rem_euclid(24) as usize], (hour / 24) as u16);
        let is_alike = (0.5..2.0).contains(&(step as f32 / habit.size));
        let is_recent = day.abs_diff(habit.last_day) <= 7;
        if is_alike && (is_recent || habit.days >= DAYS_FOR_HABIT) {
            habit.days = habit.days.saturating_add(u8::from(day != habit.last_day));
            habit.last_day = day;
        } else if !is_recent || habit.days < 2 {
            *habit = Habit { size: step as f32, last_day: day, days: 1 };
        }
        is_alike && habit.days >= DAYS_FOR_HABIT
    }

    /// Decides on the last reading, now that it has both neighbours. Says whether it is a spike by what was learnt.
    #[inline]
    fn test_spike(&mut self, next: f64, are_close: bool, case: &mut Case) -> bool {
        let (last, limits) =
            (self.last, case.limits(Sensor::Spike, if are_close { self.spike_limit } else { f64::NAN }));
        let (rise, fall) = (last.value - self.before, last.value - next);
        let from_average = (last.value - (self.before + next) / 2.0).abs();
        let from_both = if rise * fall > 0.0 { rise.abs().min(fall.abs()) } else { 0.0 };
        if are_close {
            self.spikes.add(size(from_average, last.value), 1);
        }
        self.is_spike_stated = limits.is_stated;
        if from_average.is_nan() {
            if limits.is_stated && !last.value.is_nan() {
                case.undecided(Sensor::Spike, last, "it lacks a reading on one side");
            }
            return false;
        }
        if limits.exist() {
            case.judged.add(Sensor::Spike);
            // The average also flags a spike's neighbours, so it is only for those who ask for QARTOD's own test.
            let is_average =
                limits.rule.is_some_and(|it| it.choice == "average" || (it.choice.is_empty() && limits.is_stated));
            let height = if is_average { from_average } else { from_both };
            if let Some(breach) = limits.above(height) {
                let reason = format_args!("{} stands {} from its neighbours, past {breach}", last.value, rough(height));
                case.flag(Sensor::Spike, breach.grade, breach.weight(), last, reason);
            }
        }
        are_close && from_both > self.spike_limit
    }

    #[inline]
    fn test_rate(&self, value: f64, learnt: f64, case: &mut Case) {
        let (limits, change, elapsed) =
            (case.limits(Sensor::RateOfChange, learnt), value - self.last.value, case.at.elapsed);
        if !limits.exist() || change.is_nan() || elapsed <= 0.0 {
            return;
        }
        case.judged.add(Sensor::RateOfChange);
        let per = limits.rule.filter(|_| limits.is_stated).map(|rule| or(case.value(rule.span), 1.0));
        if let Some(breach) = limits.above(per.map_or(change.abs(), |per| change.abs() / (elapsed / per))) {
            // One jump, however large, may be a machine that starts or stops.
            let weight = if limits.is_stated { breach.weight() } else { Weight::Some };
            let (per, way) = (lasting(per.unwrap_or(elapsed)), if change > 0.0 { "rose" } else { "fell" });
            let reason =
                format_args!("it {way} by {} in {}, past {breach} in {per}", rough(change.abs()), lasting(elapsed));
            case.flag(Sensor::RateOfChange, breach.grade, weight, case.reading(value), reason);
        }
    }

    /// Says whether a shift was confirmed.
    #[inline]
    fn test_shift(&mut self, value: f64, learnt: f64, range: &Range, case: &mut Case) -> bool {
        let limits = case.limits(Sensor::LevelShift, learnt);
        if !limits.exist() || value.is_nan() {
            self.shift = None;
            return false;
        }
        case.judged.add(Sensor::LevelShift);
        let stays = |shift: &Shift| (value - shift.to.value).abs() < (shift.to.value - shift.from).abs() / 2.0;
        let Some(shift) = self.shift.as_mut().filter(|shift| stays(shift)) else {
            // The way back from a spike or a short excursion is no shift.
            let is_return = self.shift.is_some_and(|it| (value - it.from).abs() < (it.to.value - it.from).abs() / 2.0);
            let (from, to) = (self.last.value, case.reading(value));
            let starts = !is_return && limits.above((value - from).abs()).is_some();
            self.shift = starts.then(|| Shift {
                from,
                to,
                stayed: 0,
                is_new_level: range.is_new_level(value, self.spike_limit),
            });
            return false;
        };
        shift.stayed += 1;
        let needed = or(limits.rule.map_or(f64::NAN, |rule| case.value(rule.readings)), SHIFT_READINGS);
        let Some(Shift { from, to, is_new_level, .. }) = self.shift.take_if(|it| f64::from(it.stayed) >= needed) else {
            return false;
        };
        if let Some(breach) = limits.above((to.value - from).abs()) {
            let weight = if limits.is_stated || is_new_level { Weight::Decisive } else { Weight::None };
            let reason = format_args!("it moved from {from} to {} and stayed there, past {breach}", to.value);
            case.flag(Sensor::LevelShift, breach.grade, weight, to, reason);
        }
        true
    }
}

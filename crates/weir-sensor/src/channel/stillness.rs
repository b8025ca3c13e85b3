//! Flat line and attenuated signal: a sensor that moves too little.

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use super::is_common;
use super::jumps::Moved;
use super::window::{Extremes, Spread};
use crate::case::{Case, Limits, Weight, or};
use crate::wording::{lasting, rough};
use crate::{MICROS, Sizes};

/// A learnt flat line is this many times as long as the runs of one value that 19 in 20 readings stay within.
const RUN_ROOM: f64 = 4.0;
const LEAST_REPEATS: f64 = 12.0;
const LEAST_RUNS: u32 = 30;
/// Activity is the mean step over about this many readings, and is sampled as often.
const ACTIVITY_READINGS: u32 = 24;
const LEAST_SAMPLES: u32 = 12;
/// A learnt attenuation is this share of the activity of the calmest tenth of the time.
const CALM_SHARE: f64 = 0.2;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Stillness {
    /// Readings in a row that equal the one before, and the time of the one that they equal.
    repeats: u32,
    since: i64,
    pub repeat_limit: f64,
    activity: f64,
    activity_limit: f64,
    steps: u32,
    calm: u32,
    run_count: u32,
    band: Option<Box<Band>>,
    spread: Option<Box<(i64, Spread)>>,
    runs: Sizes,
    activities: Sizes,
}

/// The latest readings that lie within a tolerance. They are placed a period apart, so that a gap is no flat line.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Band {
    extremes: Extremes,
    start: i64,
    place: i64,
}

impl Default for Stillness {
    fn default() -> Self {
        Self {
            repeats: 0,
            since: 0,
            repeat_limit: f64::NAN,
            activity: 0.0,
            activity_limit: f64::NAN,
            steps: 0,
            calm: 0,
            run_count: 0,
            band: None,
            spread: None,
            runs: Sizes::default(),
            activities: Sizes::default(),
        }
    }
}

impl Stillness {
    pub fn rewound(&self) -> Self {
        Self { repeats: 0, activity: 0.0, steps: 0, calm: 0, band: None, spread: None, ..self.clone() }
    }

    /// It stood still in the last reading, and has not been doing so for long.
    pub fn has_just_repeated(&self) -> bool {
        (1..=3).contains(&self.repeats)
    }

    pub fn end_run(&mut self) {
        (self.repeats, self.band, self.spread) = (0, None, None);
    }

    pub fn relearn(&mut self, resolution: f64) {
        if self.run_count >= LEAST_RUNS {
            self.repeat_limit = LEAST_REPEATS.max((self.runs.quantile(0.95) * RUN_ROOM).ceil());
        }
        self.activities.keep_centred();
        // A signal that is often down to its last digit cannot be told from one that is damped.
        let calm = Some(self.activities.quantile(0.1))
            .filter(|it| *it >= resolution && self.activities.count() >= LEAST_SAMPLES);
        self.activity_limit = calm.map_or(f64::NAN, |calm| calm * CALM_SHARE);
    }

    #[inline]
    pub fn take(&mut self, value: f64, moved: &Moved, values: u64, case: &mut Case) {
        let step = moved.step;
        if case.at.rests {
            return self.end_run();
        }
        if step == 0.0 {
            self.repeats += 1;
        } else if moved.change != 0.0 || self.repeats == 0 {
            if step > 0.0 {
                self.runs.add(f64::from(self.repeats + 1), self.repeats.min(30_000) as u16 + 1);
                self.run_count = self.run_count.saturating_add(1);
            }
            (self.repeats, self.since) = (0, case.at.time);
        }
        let limits = case.limits(Sensor::FlatLine, self.repeat_limit);
        if limits.is_stated {
            self.test_band(value, limits, case);
        } else if limits.exist() {
            case.judged.add(Sensor::FlatLine);
            if let Some(breach) = limits.above(f64::from(self.repeats)) {
                let (lasted, limit) =
                    ((case.at.time - self.since) as f64 / MICROS, format!("{} readings", breach.limit));
                let reason = format_args!("it has been {value} for {}, past {}", lasting(lasted), breach.spelt(limit));
                case.flag(Sensor::FlatLine, breach.grade, Weight::Decisive, case.reading(value), reason);
                case.worst.2 = case.worst.2.min(self.since);
            }
        }

        let limits = case.limits(Sensor::Attenuated, self.activity_limit);
        if limits.is_stated {
            self.test_spread(value, limits, case);
        } else if !step.is_nan() && self.repeats < ACTIVITY_READINGS / 3 {
            self.test_activity(value, step, Limits { fail: f64::NAN, ..limits }, values, case);
        }
    }

    fn test_band(&mut self, value: f64, limits: Limits, case: &mut Case) {
        let (period, is_first) = ((or(case.at.period, 0.0) * MICROS + 0.5) as i64, self.band.is_none());
        let band = self.band.get_or_insert_default();
        let before = band.place;
        band.place += if is_first {
            0
        } else if period > 0 {
            period
        } else {
            (case.at.elapsed * MICROS) as i64
        };
        if value.is_nan() {
            return;
        }
        case.judged.add(Sensor::FlatLine);
        let tolerance = limits.rule.map_or(f64::NAN, |rule| case.value(rule.amount)).max(f64::MIN_POSITIVE);
        if let Some(outside) = band.extremes.drop_while(|_, earlier| (earlier - value).abs() >= tolerance) {
            band.start = band.start.max(if outside == before { band.place } else { outside + period });
        }
        let horizon = band.start.max(band.place - period - (limits.suspect.max(limits.fail) * MICROS) as i64);
        band.extremes.drop_while(|place, _| place < horizon);
        band.extremes.push(band.place, value);
        let lasted = band.place - band.start;
        if let Some(breach) = limits.above((lasted + period) as f64 / MICROS).filter(|_| lasted > 0) {
            let (near, limit) = (if tolerance > f64::MIN_POSITIVE { "near " } else { "" }, lasting(breach.limit));
            let reason = format_args!(
                "it has been {near}{value} for {}, past {}",
                lasting(lasted as f64 / MICROS),
                breach.spelt(limit)
            );
            case.flag(Sensor::FlatLine, breach.grade, Weight::Decisive, case.reading(value), reason);
            case.worst.2 = case.worst.2.min(case.at.time - lasted);
        }
    }

    fn test_spread(&mut self, value: f64, limits: Limits, case: &mut Case) {
        let (Some(rule), false) = (limits.rule, value.is_nan()) else { return };
        let (time, over, is_range) = (case.at.time, case.value(rule.span), rule.choice == "range");
        let (first, spread) = &mut **self.spread.get_or_insert_with(|| Box::new((time, Spread::default())));
        spread.push(time, value, (over * MICROS) as i64);
        let is_full = match case.value(rule.readings) {
            least if least.is_nan() => (time - *first) as f64 >= over * MICROS && spread.readings.len() > 2,
            least => spread.readings.len() as f64 >= least,
        };
        if !is_full {
            return case.undecided(Sensor::Attenuated, case.reading(value), "too few readings came before it");
        }
        case.judged.add(Sensor::Attenuated);
        let (what, measured) =
            if is_range { ("range", spread.extremes.range()) } else { ("deviation", spread.deviation()) };
        if let Some(breach) = limits.below(measured) {
            let reason = format_args!("its {what} over {} is {}, under {breach}", lasting(over), rough(measured));
            case.flag(Sensor::Attenuated, breach.grade, Weight::Decisive, case.reading(value), reason);
        }
    }

    #[inline]
    fn test_activity(&mut self, value: f64, step: f64, limits: Limits, values: u64, case: &mut Case) {
        self.steps = self.steps.wrapping_add(1);
        self.activity += (step - self.activity) / f64::from(self.steps.clamp(1, ACTIVITY_READINGS));
        let breach = limits.below(self.activity).filter(|_| self.steps >= ACTIVITY_READINGS);
        if limits.exist() {
            case.judged.add(Sensor::Attenuated);
        }
        if let Some(breach) = breach {
            self.calm = self.calm.saturating_add(1);
            let reason = format_args!("it moves by {} a reading, under {breach}", rough(self.activity));
            case.flag(Sensor::Attenuated, breach.grade, Weight::Decisive, case.reading(value), reason);
        }
        if self.steps.is_multiple_of(ACTIVITY_READINGS) && (breach.is_none() || is_common(self.calm, values)) {
            self.activities.add(self.activity, 1);
        }
    }
}

//! One reading before its tests: the limits that hold for it, and where their flags go.

use std::fmt;

use weir_contract::Sensor;

use crate::plan::{Limit, Set, Stated, Tests};
use crate::readings::Readings;
use crate::wording::rough;
use crate::{Findings, Flag, Grade};

/// A learnt limit for `fail` lies this many times as far out as that for `suspect`.
pub(crate) const FAIL_FACTOR: f64 = 4.0;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Order {
    #[default]
    Next,
    /// It starts a run: no earlier reading is its neighbour.
    First,
    /// Its time puts it outside the run, so only tests of one reading apply.
    Stray,
}

/// What a record's time says of it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Moment {
    pub series: u32,
    /// In the batch.
    pub index: u32,
    pub row: u64,
    pub time: i64,
    /// By the wall clock, counted from a Monday's midnight.
    pub hour: i64,
    /// In seconds.
    pub elapsed: f64,
    pub period: f64,
    pub order: Order,
    pub rests: bool,
    /// Neither a gap nor a rest lies between it and the reading before.
    pub is_close: bool,
    /// Whether limits are learnt from it, and learnt limits apply.
    pub is_typical: bool,
}

/// The reading that a flag is about.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Reading {
    pub time: i64,
    pub row: u64,
    pub value: f64,
}

/// How much a flag says for there being trouble.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum Weight {
    #[default]
    None,
    /// Several of these in a short time do.
    Some,
    Decisive,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub suspect: f64,
    pub fail: f64,
    /// It may give a method without giving limits.
    pub rule: Option<&'a Stated>,
    pub is_stated: bool,
}

/// A limit that a reading went past.
#[derive(Clone, Copy)]
pub(crate) struct Breach {
    pub grade: Grade,
    pub limit: f64,
    pub is_stated: bool,
}

impl Limits<'_> {
    #[inline]
    pub fn exist(&self) -> bool {
        !(self.suspect.is_nan() && self.fail.is_nan())
    }

    #[inline]
    fn breach(&self, is_past: impl Fn(f64) -> bool) -> Option<Breach> {
        let past = [(Grade::Fail, self.fail), (Grade::Suspect, self.suspect)].into_iter().find(|(_, it)| is_past(*it));
        past.map(|(grade, limit)| Breach { grade, limit, is_stated: self.is_stated })
    }

    #[inline]
    pub fn above(&self, measured: f64) -> Option<Breach> {
        self.breach(|limit| measured > limit)
    }

    #[inline]
    pub fn below(&self, measured: f64) -> Option<Breach> {
        self.breach(|limit| measured < limit)
    }
}

impl Breach {
    pub fn weight(self) -> Weight {
        if self.grade == Grade::Fail { Weight::Decisive } else { Weight::Some }
    }

    /// With the limit spelt in another way than as a number.
    pub fn spelt(self, limit: impl fmt::Display) -> String {
        format!("the {}limit of {limit}", if self.is_stated { "" } else { "learnt " })
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelt(if self.is_stated { self.limit } else { rough(self.limit) }))
    }
}

/// What a value did that the record's other values are tested against.
pub(crate) enum Turn {
    WentMissing,
    Repeated,
    Other,
}

pub(crate) struct Case<'a> {
    pub at: &'a Moment,
    pub tests: &'a Tests,
    pub readings: &'a Readings,
    pub given: &'a [f64],
    pub out: &'a mut Findings,
    /// The tests that came to a verdict.
    pub judged: Set,
    pub turn: Turn,
    /// The weightiest flag: its place in `out`, and when the fault began.
    pub worst: (Weight, usize, i64),
}

impl<'a> Case<'a> {
    #[inline]
    pub fn new(
        at: &'a Moment,
        tests: &'a Tests,
        readings: &'a Readings,
        given: &'a [f64],
        out: &'a mut Findings,
    ) -> Self {
        Self { at, tests, readings, given, out, judged: Set::default(), turn: Turn::Other, worst: Default::default() }
    }

    #[inline]
    pub fn value(&self, limit: Limit) -> f64 {
        limit.of(self.given)
    }

    #[inline]
    pub fn reading(&self, value: f64) -> Reading {
        Reading { time: self.at.time, row: self.at.row, value }
    }

    /// The rules that apply, the last one first.
    pub fn all_stated(&self, sensor: Sensor) -> impl Iterator<Item = &'a Stated> + use<'a> {
        let (applies, index) = (&self.readings.applies, self.at.index as usize);
        let applies = move |it: &&Stated| it.sensor == sensor && it.filter.is_none_or(|it| applies[it].value(index));
        self.tests.stated.iter().rev().filter(applies)
    }

    #[inline]
    pub fn stated(&self, sensor: Sensor) -> Option<&'a Stated> {
        if self.tests.listed.has(sensor) { self.all_stated(sensor).next() } else { None }
    }

    #[inline]
    pub fn runs(&self, sensor: Sensor) -> bool {
        self.tests.unasked.has(sensor) || self.stated(sensor).is_some()
    }

    /// The stated limits, or else the learnt ones, given that for `suspect`.
    #[inline]
    pub fn limits(&self, sensor: Sensor, learnt: f64) -> Limits<'a> {
        let rule = self.stated(sensor);
        if let Some(stated) = rule {
            let limits = Limits {
                suspect: self.value(stated.suspect[0]),
                fail: self.value(stated.fail[0]),
                rule,
                is_stated: true,
            };
            if limits.exist() {
                return limits;
            }
        }
        let applies = self.at.is_typical && (rule.is_some() || self.tests.unasked.has(sensor));
        let suspect = if applies { learnt } else { f64::NAN };
        Limits { suspect, fail: suspect * FAIL_FACTOR, rule, is_stated: false }
    }

    #[cold]
    pub fn flag(&mut self, sensor: Sensor, grade: Grade, weight: Weight, about: Reading, reason: fmt::Arguments) {
        if weight > self.worst.0 {
            self.worst = (weight, self.out.flags.len(), about.time);
        }
        self.out.flags.push(self.tests.flag(self.at.series, sensor, grade, about, reason));
    }

    /// A test with stated limits says so when it cannot come to a verdict. One that is still learning does not.
    #[cold]
    pub fn undecided(&mut self, sensor: Sensor, about: Reading, reason: &str) {
        self.flag(sensor, Grade::Unknown, Weight::None, about, format_args!("{reason}"));
    }
}

impl Limit {
    #[inline]
    pub fn of(self, given: &[f64]) -> f64 {
        match self {
            Self::Fixed(number) => number,
            Self::Given(place) => given.get(place).copied().unwrap_or(f64::NAN),
        }
    }
}

impl Tests {
    pub fn flag(&self, series: u32, sensor: Sensor, grade: Grade, about: Reading, reason: fmt::Arguments) -> Flag {
        let (Reading { time, row, value }, is_open) = (about, !self.is_sensitive);
        let reason = if is_open { reason.to_string() } else { "the reason would show a classified value".to_owned() };
        let value = Some(value).filter(|value| is_open && value.is_finite());
        Flag { series, time, row, column: self.column, sensor, grade, value, reason }
    }
}

/// The first, unless it is not there.
#[inline]
pub(crate) fn or(first: f64, second: f64) -> f64 {
    if first.is_nan() { second } else { first }
}

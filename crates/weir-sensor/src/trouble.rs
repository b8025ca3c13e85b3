//! When flags add up to trouble, and when that is over.

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use crate::case::Weight;
use crate::{Findings, MICROS, Trouble};

/// Each flag adds one to the load, and each clean reading takes a share of one away.
const OPENS_AT_LOAD: f32 = 6.0;
pub(crate) const USUAL_RELIEF: f32 = 0.125;
/// More than the readings between two flags of a learnt drift.
const CLEAN_TO_CLOSE: u16 = 36;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tracker {
    load: f32,
    clean: u16,
    since: i64,
    last: i64,
    pub open: Option<Sensor>,
}

/// Whose trouble it is.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub series: &'a str,
    pub property: Option<&'a str>,
    /// In seconds.
    pub period: f64,
}

impl Subject<'_> {
    pub fn trouble(self, test: &str, since: i64, until: Option<i64>, reason: String) -> Trouble {
        let (series, property) = (self.series.to_owned(), self.property.map(str::to_owned));
        Trouble { series, property, test: test.to_owned(), since, until, reason, period: (self.period * MICROS) as i64 }
    }
}

impl Tracker {
    /// `worst` is as in `Case`.
    #[inline]
    pub fn note<'a>(
        &mut self,
        worst: (Weight, usize, i64),
        time: i64,
        relief: f32,
        out: &mut Findings,
        subject: impl FnOnce() -> Subject<'a>,
    ) {
        let (weight, flag, since) = worst;
        if weight == Weight::None {
            if self.load > 0.0 || self.open.is_some() {
                (self.load, self.clean) = ((self.load - relief).max(0.0), self.clean.saturating_add(1));
                if let Some(sensor) = self.open.take_if(|_| self.clean >= CLEAN_TO_CLOSE) {
                    out.troubles.push(subject().trouble(sensor.name(), self.since, Some(self.last), String::new()));
                    self.load = 0.0;
                }
            }
            return;
        }
        if self.load == 0.0 && self.open.is_none() {
            self.since = since;
        }
        (self.load, self.clean, self.last) = (OPENS_AT_LOAD.min(self.load + 1.0), 0, time);
        if self.open.is_none() && (weight == Weight::Decisive || self.load >= OPENS_AT_LOAD) {
            let flag = &out.flags[flag];
            (self.open, self.since) = (Some(flag.sensor), self.since.min(since));
            out.troubles.push(subject().trouble(flag.sensor.name(), self.since, None, flag.reason.clone()));
        }
    }

    pub fn current(&self, subject: Subject) -> Option<Trouble> {
        self.open.map(|sensor| subject.trouble(sensor.name(), self.since, None, String::new()))
    }
}

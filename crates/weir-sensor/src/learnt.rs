//! What is known of each series, for people to read.

use weir_contract::{Dimension, Sensor};

use crate::Sensors;

/// Of one property of one series. A limit is that for `suspect`, and is NaN until it is learnt.
#[derive(Debug, Clone)]
pub struct Learnt {
    pub last_value: f64,
    pub values: u64,
    pub judged_from: Option<i64>,
    /// For `suspect`, and for `fail`.
    pub range: [[f64; 2]; 2],
    pub spike: f64,
    /// From one reading to the next.
    pub step: f64,
    /// Of one value, in readings.
    pub repeats: f64,
    /// It goes nearly always one way, as a counter does.
    pub is_trending: bool,
    pub has_habitual_jumps: bool,
}

impl Learnt {
    pub const FAIL_FACTOR: f64 = crate::case::FAIL_FACTOR;
}

pub struct SeriesState<'a> {
    pub name: &'a str,
    /// Its value in each series column.
    pub parts: &'a [String],
    pub records: u64,
    pub newest: Option<i64>,
    pub arrived: i64,
    /// In seconds.
    pub period: Option<f64>,
    pub is_silent: bool,
    pub rests: bool,
    /// Each with its name, and the test that it is in trouble with.
    pub properties: Vec<(&'a str, Learnt, Option<Sensor>)>,
}

impl Sensors {
    pub fn series(&self) -> impl ExactSizeIterator<Item = SeriesState<'_>> {
        (0..self.memory.series.len()).map(|number| self.state_of(number))
    }

    pub fn series_named(&self, name: &str) -> Option<SeriesState<'_>> {
        self.numbers.get(name).map(|number| self.state_of(*number as usize))
    }

    fn state_of(&self, number: usize) -> SeriesState<'_> {
        let series = &self.memory.series[number];
        let (pace, channels) = (&series.pace, self.memory.channels.iter().map(|(name, it)| (name, &it[number])));
        SeriesState {
            name: &series.name,
            parts: &series.parts,
            records: pace.records,
            newest: Some(pace.newest).filter(|time| *time != i64::MIN),
            arrived: pace.absence.arrived,
            period: Some(pace.period(&self.plan, series.numbers())).filter(|period| !period.is_nan()),
            is_silent: pace.absence.silent.is_some(),
            rests: pace.absence.says_it_rests || series.given.as_ref().is_some_and(|given| given.rests),
            properties: channels.map(|(name, it)| (name.as_str(), it.learnt(), it.tracker.open)).collect(),
        }
    }
}

impl crate::Plan {
    /// Whether some test counts towards the dimension.
    pub fn measures(&self, dimension: Dimension) -> bool {
        self.tests().any(|(_, sensor, _)| sensor.dimension() == dimension)
    }
}

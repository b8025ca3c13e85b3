//! The readings of a stretch of time, for the tests whose contract states one.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// The least and the greatest of a sliding window. Each side keeps only readings that no later one outdoes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Extremes([VecDeque<(i64, f64)>; 2]);

impl Extremes {
    pub fn push(&mut self, place: i64, value: f64) {
        for (side, sign) in self.0.iter_mut().zip([1.0, -1.0]) {
            while side.pop_back_if(|(_, earlier)| *earlier * sign >= value * sign).is_some() {}
            side.push_back((place, value));
        }
    }

    /// Drops readings from the start while they meet the condition, and gives the place of the last to go.
    pub fn drop_while(&mut self, goes: impl Fn(i64, f64) -> bool) -> Option<i64> {
        let mut last = None;
        for side in &mut self.0 {
            while let Some((place, _)) = side.pop_front_if(|(place, value)| goes(*place, *value)) {
                last = last.max(Some(place));
            }
        }
        last
    }

    pub fn range(&self) -> f64 {
        self.0[0].front().zip(self.0[1].front()).map_or(f64::NAN, |((_, low), (_, high))| high - low)
    }
}

/// The deviation and the range of the readings of the last while.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Spread {
    pub readings: VecDeque<(i64, f64)>,
    pub extremes: Extremes,
    /// Sums are of differences from this, which keeps their digits. They are made afresh as the window turns over.
    origin: f64,
    sums: [f64; 2],
    until_afresh: usize,
}

impl Spread {
    pub fn push(&mut self, time: i64, value: f64, over: i64) {
        self.readings.push_back((time, value));
        self.extremes.push(time, value);
        self.extremes.drop_while(|earlier, _| earlier <= time - over);
        self.add(value, 1.0);
        while let Some((_, earlier)) = self.readings.pop_front_if(|(earlier, _)| *earlier <= time - over) {
            self.add(earlier, -1.0);
        }
        if self.until_afresh == 0 {
            (self.origin, self.until_afresh) = (value, self.readings.len());
            self.sums = [1, 2].map(|power| self.readings.iter().map(|(_, it)| (it - value).powi(power)).sum());
        }
        self.until_afresh = self.until_afresh.saturating_sub(1);
    }

    fn add(&mut self, value: f64, sign: f64) {
        self.sums[0] += sign * (value - self.origin);
        self.sums[1] += sign * (value - self.origin).powi(2);
    }

    pub fn deviation(&self) -> f64 {
        let [mean, mean_square] = self.sums.map(|sum| sum / self.readings.len() as f64);
        (mean_square - mean * mean).max(0.0).sqrt()
    }
}

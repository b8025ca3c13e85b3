//! The sampling period and the direction of time, from the times of some whole series.

use std::time::Duration;

const MOST_POINTS: usize = 1 << 18;
const DAY_MICROS: i64 = 86_400_000_000;
const ROUND_MICROS: [i64; 8] = [DAY_MICROS, 3_600_000_000, 60_000_000, 1_000_000, 100_000, 10_000, 1_000, 1];

#[derive(Default)]
pub(crate) struct Timeline {
    /// The hash of a series and a time, in the order of rows.
    points: Vec<(u64, i64)>,
    /// A series is followed if its hash has these bits as the first one's does.
    mask: u64,
}

#[derive(Default)]
pub(crate) struct Rhythm {
    /// Most steps are about equal.
    pub is_regular: bool,
    pub period: Option<Duration>,
    pub is_newest_first: bool,
}

impl Timeline {
    /// When there are too many points, half of the series are let go, so that the rest stay complete.
    pub fn add(&mut self, series: u64, micros: i64) {
        let first = self.points.first().map_or(series, |(first, _)| *first);
        while self.points.len() == MOST_POINTS && self.mask != u64::MAX {
            self.mask = self.mask << 1 | 1;
            self.points.retain(|(series, _)| (series ^ first) & self.mask == 0);
        }
        if (series ^ first) & self.mask == 0 && self.points.len() < MOST_POINTS {
            self.points.push((series, micros));
        }
    }

    pub fn rhythm(mut self) -> Rhythm {
        self.points.sort_by_key(|(series, _)| *series);
        let as_written = self.steps();
        let backward = as_written.iter().filter(|step| **step < 0).count();
        let is_newest_first = backward > 1 && backward * 10 >= as_written.len() * 9;

        self.points.sort_unstable();
        let mut steps = self.steps();
        steps.sort_unstable();
        let Some(&median) = steps.get(steps.len().saturating_sub(1) / 2) else { return Rhythm::default() };
        // Clocks jitter, and people set round periods.
        let mut rounded = ROUND_MICROS.iter().map(|unit| (median + unit / 2) / unit * unit);
        let period = rounded.find(|period| (period - median).abs() <= median / 50).unwrap_or(median);
        let on_time = steps.iter().filter(|step| (**step - period).abs() <= period / 10).count();
        let is_regular = on_time >= 2 && on_time * 3 >= steps.len() * 2;
        // Months and years have no one length.
        let period = (is_regular && period < 28 * DAY_MICROS).then(|| Duration::from_micros(period as u64));
        Rhythm { is_regular, period, is_newest_first }
    }

    fn steps(&self) -> Vec<i64> {
        let within_series = self.points.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        within_series.map(|pair| pair[1].1 - pair[0].1).filter(|step| *step != 0).collect()
    }
}

//! How numbers are spread: exact moments, and quantiles from an even sample.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

pub(super) struct Moments {
    pub count: u64,
    pub least: f64,
    pub most: f64,
    pub mean: f64,
    /// Of the distances from the mean, kept by Welford's method.
    squares: f64,
}

impl Default for Moments {
    fn default() -> Self {
        Self { count: 0, least: f64::INFINITY, most: f64::NEG_INFINITY, mean: 0.0, squares: 0.0 }
    }
}

impl Moments {
    pub fn add(&mut self, number: f64) {
        let distance = number - self.mean;
        self.count += 1;
        self.mean += distance / self.count as f64;
        self.squares += distance * (number - self.mean);
        (self.least, self.most) = (self.least.min(number), self.most.max(number));
    }

    pub fn stddev(&self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }
}

pub(super) struct Spread {
    pub moments: Moments,
    kept: Vec<f64>,
    most_kept: usize,
}

impl Spread {
    pub fn new(most_kept: usize) -> Self {
        Self { moments: Moments::default(), kept: Vec::new(), most_kept }
    }

    pub fn add(&mut self, number: f64) {
        self.moments.add(number);
        if self.kept.len() < self.most_kept {
            return self.kept.push(number);
        }
        // A reservoir whose dice are a hash, so that two runs agree.
        let place = FixedState::default().hash_one(self.moments.count) % self.moments.count;
        if let Some(kept) = self.kept.get_mut(place as usize) {
            *kept = number;
        }
    }

    pub fn is_exact(&self) -> bool {
        self.moments.count == self.kept.len() as u64
    }

    /// Interpolated between neighbours.
    pub fn quartiles(&mut self) -> Option<[f64; 3]> {
        let last = self.kept.len().checked_sub(1)?;
        self.kept.sort_unstable_by(f64::total_cmp);
        Some([0.25, 0.5, 0.75].map(|share| {
            let place = share * last as f64;
            let (below, above) = (self.kept[place.floor() as usize], self.kept[place.ceil() as usize]);
            below + (above - below) * place.fract()
        }))
    }

    /// The edges and the count of each of some bins of one width. Empty if all numbers are the same.
    pub fn histogram(&self, bins: usize) -> Vec<(f64, f64, u64)> {
        let Moments { least, most, count, .. } = self.moments;
        let width = (most - least) / bins as f64;
        if !(width > 0.0 && width.is_finite()) {
            return Vec::new();
        }
        let mut counts = vec![0_u64; bins];
        self.kept.iter().for_each(|number| counts[(((number - least) / width) as usize).min(bins - 1)] += 1);
        let edge = |bin: usize| if bin == bins { most } else { least + width * bin as f64 };
        let scaled = |kept: u64| (kept as f64 * count as f64 / self.kept.len() as f64).round() as u64;
        counts.into_iter().enumerate().map(|(bin, kept)| (edge(bin), edge(bin + 1), scaled(kept))).collect()
    }
}

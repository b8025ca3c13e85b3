//! Slow drift: a mean that leaves its baseline without any one step that is out of the ordinary.

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use super::jumps::{Jumps, Moved};
use crate::case::{Case, Limits, Weight, or};
use crate::wording::{lasting, rough};
use crate::{DAY, Grade, MICROS};

/// A learnt drift is judged, and flagged, once in this many readings.
const BLOCK_READINGS: u32 = 32;
const LEAST_BLOCKS: f64 = 16.0;
const MOST_BLOCKS: f64 = 2048.0;
/// In deviations of the blocks' means. The baseline learns only from nearer blocks, or it would follow the drift.
const DRIFTED: f64 = 6.0;
const LEARNT_WITHIN: f64 = 3.0;
const BLOCKS_TO_FLAG: u32 = 3;
/// After so many blocks and a day, the baseline widens to take the new level in.
const BLOCKS_TO_ADOPT: u32 = 12;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Drift {
    /// Of the block in hand; with stated limits, the recent mean.
    sum: f64,
    readings: u32,
    /// The baseline: how many means it has, their mean and variance, and when it began.
    blocks: f64,
    mean: f64,
    variance: f64,
    began: i64,
    /// Blocks in a row that have drifted, and when the first ended.
    beyond: u32,
    since: i64,
}

impl Drift {
    #[inline]
    pub fn take(&mut self, value: f64, moved: &Moved, jumps: &Jumps, case: &mut Case) {
        let limits = case.limits(Sensor::SlowDrift, DRIFTED);
        if limits.is_stated {
            return self.test_stated(value, limits, case);
        }
        if moved.has_shifted && self.is_ready(case.at.time) && self.deviations(value, jumps) > LEARNT_WITHIN {
            *self = Self::default();
        }
        // A reading that has another flag has another fault.
        if limits.exist() && !moved.steady.is_nan() && case.worst.0 == Weight::None {
            (self.sum, self.readings) = (self.sum + moved.steady, self.readings + 1);
            if self.readings == BLOCK_READINGS {
                self.end_block(value, jumps, case);
            }
        }
    }

    /// A day must be in the baseline, or each evening would be a drift.
    fn is_ready(&self, time: i64) -> bool {
        self.blocks >= LEAST_BLOCKS && time - self.began >= DAY
    }

    fn deviations(&self, level: f64, jumps: &Jumps) -> f64 {
        (level - self.mean).abs() / self.variance.sqrt().max(jumps.resolution / 2.0)
    }

    fn end_block(&mut self, value: f64, jumps: &Jumps, case: &mut Case) {
        let (time, level) =
            (case.at.time, std::mem::take(&mut self.sum) / f64::from(std::mem::take(&mut self.readings)));
        let is_judged = self.is_ready(time) && !jumps.is_trending() && !jumps.step_limit.is_nan();
        let (deviations, away) = (if is_judged { self.deviations(level, jumps) } else { 0.0 }, level - self.mean);
        if is_judged {
            case.judged.add(Sensor::SlowDrift);
        }
        if deviations < LEARNT_WITHIN {
            self.began = if self.blocks == 0.0 { time } else { self.began };
            self.blocks = MOST_BLOCKS.min(self.blocks + 1.0);
            self.mean += away / self.blocks;
            self.variance += (away * (level - self.mean) - self.variance) / self.blocks;
        }
        let has_drifted = deviations > if self.beyond >= BLOCKS_TO_FLAG { LEARNT_WITHIN } else { DRIFTED };
        self.since = if self.beyond == 0 { time } else { self.since };
        self.beyond = if has_drifted { self.beyond + 1 } else { 0 };
        if self.beyond >= BLOCKS_TO_FLAG {
            let reason =
                format_args!("its mean has drifted to {}, from the {} that it kept to", rough(level), rough(self.mean));
            case.flag(Sensor::SlowDrift, Grade::Suspect, Weight::Decisive, case.reading(value), reason);
            case.worst.2 = self.since;
        }
        if self.beyond >= BLOCKS_TO_ADOPT && time - self.since >= DAY {
            (self.mean, self.variance, self.beyond) = (self.mean + away / 2.0, (away / 2.0).powi(2), 0);
        }
    }

    /// The recent mean fades over the stated time. The baseline is stated, or is the mean of the first such time.
    fn test_stated(&mut self, value: f64, limits: Limits, case: &mut Case) {
        let (Some(rule), false) = (limits.rule, value.is_nan() || case.at.rests) else { return };
        let (time, over) = (case.at.time, case.value(rule.span));
        self.began = if self.blocks == 0.0 { time } else { self.began };
        if (time - self.began) as f64 / MICROS < over {
            self.blocks += 1.0;
            self.mean += (value - self.mean) / self.blocks;
            self.sum = self.mean;
            return;
        }
        case.judged.add(Sensor::SlowDrift);
        self.sum += (value - self.sum) * (2.0 * case.at.elapsed.min(case.at.period) / over).min(1.0);
        let baseline = or(case.value(rule.amount), self.mean);
        if let Some(breach) = limits.above((self.sum - baseline).abs()) {
            let (mean, baseline) = (rough(self.sum), rough(baseline));
            let reason =
                format_args!("its mean over {} is {mean}, which is past {breach} from {baseline}", lasting(over));
            case.flag(Sensor::SlowDrift, breach.grade, Weight::Decisive, case.reading(value), reason);
        }
    }
}

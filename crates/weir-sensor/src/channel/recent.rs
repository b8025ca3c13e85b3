//! Jump and stall: a step that is out of keeping with how the signal has been moving of late. Limits for all time must
//! allow for its wildest days, and so miss these on calm ones.

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use super::jumps::{LEAST_DIGITS, Moved};
use crate::case::{Case, Limits, Reading, Weight};
use crate::wording::rough;
use crate::{Grade, Sizes};

const RECENT_READINGS: u32 = 24;
/// In recent mean steps. With normal noise, that is over six deviations.
const LEAST_JUMP: f64 = 8.0;
/// One step moves a mean no more than a step of this many times that mean would.
const MOST_PULL: f64 = 4.0;
/// A climb is steady if its steps are this many times their usual difference.
const STEADY: f64 = 3.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Recent {
    steps: u32,
    /// The mean size of steps, and of the differences between one step and the next.
    mean_step: f64,
    mean_bend: f64,
    last_change: f64,
    was_jump: bool,
    /// The last reading of a standstill, and the steady step before it.
    standstill: Option<(Reading, f64)>,
    jump_limit: Option<f64>,
    jumps: Sizes,
}

impl Recent {
    pub fn rewound(&self) -> Self {
        Self { jump_limit: self.jump_limit, jumps: self.jumps.clone(), ..Self::default() }
    }

    /// For a signal that comes in bursts, the limit is what one step in 200 reaches.
    pub fn relearn(&mut self) {
        self.jump_limit = Some(LEAST_JUMP.max(self.jumps.usual_most()));
    }

    #[inline]
    pub fn take(&mut self, value: f64, moved: &Moved, resolution: f64, case: &mut Case) {
        if moved.step.is_nan() || resolution.is_nan() {
            self.standstill = None;
            return;
        }
        let (change, least) = (moved.step.copysign(moved.change), resolution * LEAST_DIGITS);
        let (times, is_ready) = (moved.step / self.mean_step.max(resolution), self.steps >= RECENT_READINGS);
        // The way back from a jump, or the rest of a climb that began with one, is no news.
        let follows_jump = std::mem::take(&mut self.was_jump);
        if is_ready {
            self.jumps.add(times, 1);
            let limits = Limits { fail: f64::NAN, ..case.limits(Sensor::Jump, self.jump_limit.unwrap_or(f64::NAN)) };
            if limits.exist() {
                case.judged.add(Sensor::Jump);
            }
            if let Some(breach) = limits.above(times) {
                self.was_jump = true;
                if !follows_jump && !moved.is_jump {
                    let (step, times) = (rough(moved.step), times.round());
                    let reason = format_args!("it moved by {step}, {times} times its recent steps, past {breach}");
                    case.flag(Sensor::Jump, breach.grade, Weight::None, case.reading(value), reason);
                }
            }
            self.test_stall(value, change, least.max(self.mean_bend * STEADY), case);
        }
        // A long standstill says nothing of how the signal moves.
        if change == 0.0 && self.last_change == 0.0 {
            return;
        }
        self.steps = RECENT_READINGS.min(self.steps + 1);
        let follow = |mean: f64, size: f64| {
            let size = if is_ready { size.min(mean.max(resolution) * MOST_PULL) } else { size };
            mean + (size - mean) * (1.0 / f64::from(self.steps))
        };
        self.mean_bend = follow(self.mean_bend, (change - self.last_change).abs());
        (self.mean_step, self.last_change) = (follow(self.mean_step, moved.step), change);
    }

    /// A logger that gets no answer from its sensor repeats the last one.
    #[inline]
    fn test_stall(&mut self, value: f64, change: f64, steady: f64, case: &mut Case) {
        if !case.runs(Sensor::Stall) || self.jump_limit.is_none() {
            return;
        }
        case.judged.add(Sensor::Stall);
        if change == 0.0 {
            let before = self
                .standstill
                .map(|(_, before)| before)
                .or((self.last_change.abs() > steady).then_some(self.last_change));
            self.standstill = before.map(|before| (case.reading(value), before));
        } else if let Some((still, before)) = self.standstill.take()
            && change / before > 0.5
        {
            let way = if before > 0.0 { "rise" } else { "fall" };
            let reason = format_args!("it repeated {} in the middle of a steady {way}", still.value);
            case.flag(Sensor::Stall, Grade::Suspect, Weight::None, still, reason);
        }
    }
}

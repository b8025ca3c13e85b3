//! How long a stream usually goes without records, for streams whose series have no period to say so.

use serde::{Deserialize, Serialize};
use weir_sensor::{Hours, QuietHours, Waiting};

const LEAST_LIMIT: i64 = 60_000_000;
/// The longest pauses of this many limits, and of as many before, count.
const EPOCH_LIMITS: i64 = 200;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Arrivals {
    /// When the first records came, the first of this epoch, and the last.
    pub times: Option<[i64; 3]>,
    /// The longest pauses, in this epoch and the one before.
    longest: [[i64; 3]; 2],
    #[serde(skip)]
    waiting: Waiting,
}

impl Arrivals {
    pub fn last(&self) -> Option<i64> {
        self.times.map(|[.., last]| last)
    }

    pub fn note(&mut self, arrival: i64, hours: &mut Hours) {
        let limit = self.usual_limit();
        let [_, epoch, last] = self.times.get_or_insert([arrival; 3]);
        if arrival <= *last {
            return;
        }
        let longest = &mut self.longest[0];
        if arrival - *last > longest[2] {
            longest[2] = longest[2].max(QuietHours::default().expected(*last, arrival, hours));
            longest.sort_unstable_by(|a, b| b.cmp(a));
        }
        *last = arrival;
        // A week must fit, or each weekend would be news.
        if arrival - *epoch > (limit * EPOCH_LIMITS).max(15 * 86_400_000_000) {
            (*epoch, self.longest) = (arrival, [[0; 3], self.longest[0]]);
        }
    }

    /// The very longest pause may have been an outage. Pauses that are all alike are a timetable, and need less room.
    fn usual_limit(&self) -> i64 {
        let mut all = self.longest.concat();
        all.sort_unstable_by(|a, b| b.cmp(a));
        LEAST_LIMIT.max(if all[2] >= all[1] / 10 * 9 { all[1] / 2 * 3 } else { all[1] * 3 })
    }

    /// `None` until records have come for long enough to show a habit.
    pub fn learnt_limit(&self) -> Option<i64> {
        let ([first, _, last], [longest, _, third]) = (self.times?, self.longest[0].max(self.longest[1]));
        Some(self.usual_limit()).filter(|limit| third > 0 && last - first - longest >= 3 * limit)
    }

    /// `since` is the last arrival, or a later time from which Weir could have heard one.
    pub fn is_overdue(&mut self, limit: i64, since: i64, now: i64, hours: &mut Hours) -> bool {
        self.waiting.is_past(limit, since, now, &QuietHours::default(), hours)
    }
}

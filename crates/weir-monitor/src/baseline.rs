//! What is normal for a window: its volume, its share of rejections and nulls, and where its values lie.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_sensor::wording::rough;

const DAY: i64 = 86_400_000_000;
const WEEK: i64 = 7 * DAY;
const WEEKS_KEPT: i64 = 5;
const MOST_WINDOWS: usize = 2000;
/// Until windows of the same time of day exist, all are compared, once there are this many or a day's worth.
const LEAST_WINDOWS: usize = 24;
const LEAST_DAILY_WINDOWS: usize = 7;
/// Fewer rows say nothing of a share or a distribution.
pub(crate) const LEAST_ROWS: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Measure {
    Rows,
    RejectedShare,
    NullShare,
    Median,
    /// Between the quartiles.
    Spread,
}

/// Each measure of each property, by the start of its window, with whether it was found unusual.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Baseline(BTreeMap<(Measure, String), BTreeMap<i64, (f32, bool)>>);

/// One window, of the given length.
#[derive(Debug, Clone, Copy)]
pub(crate) struct At {
    pub start: i64,
    pub length: i64,
}

impl Baseline {
    pub fn note(&mut self, measure: Measure, property: &str, at: At, value: f64, is_unusual: bool) {
        let past = self.0.entry((measure, property.to_owned())).or_default();
        past.insert(at.start, (value as f32, is_unusual));
        let oldest = past.last_key_value().map_or(0, |(newest, _)| newest - (WEEKS_KEPT * WEEK).max(60 * at.length));
        while past.len() > MOST_WINDOWS || past.first_key_value().is_some_and(|(first, _)| *first < oldest) {
            past.pop_first();
        }
    }

    /// The least and the greatest that comparable windows had: the same time of the week, or else of the day, or any.
    fn usual(&self, measure: Measure, property: &str, at: At) -> Option<[f64; 2]> {
        let past = self.0.get(&(measure, property.to_owned()))?;
        let alike = |cycle: i64, cycles: i64| {
            // The windows on either side allow for a shift that starts late, and for a change of the clocks.
            let near = if at.length < DAY { at.length.max(DAY / 24) } else { 0 };
            let times = (1..=cycles).map(move |back| at.start - back * cycle).filter(|_| cycle % at.length == 0);
            let found: Vec<Vec<_>> =
                times.map(|time| past.range(time - near..=time + near).map(|(_, it)| *it).collect()).collect();
            let found: Vec<_> = found.into_iter().filter(|it| !it.is_empty()).collect();
            (found.len(), found.concat())
        };
        let ((weeks, weekly), (days, daily)) = (alike(WEEK, WEEKS_KEPT), alike(DAY, 7));
        let earlier = past.range(..at.start).map(|(_, it)| *it);
        let compared = match (weeks, days) {
            (2.., _) => weekly,
            (_, 3..) if at.length < DAY => [weekly, daily].concat(),
            _ if earlier.clone().count() >= if at.length < DAY { LEAST_WINDOWS } else { LEAST_DAILY_WINDOWS } => {
                earlier.collect()
            }
            _ => return None,
        };
        // What was unusual counts once it has become common, so a lasting change is the new normal.
        let is_common = compared.iter().filter(|(_, was_unusual)| *was_unusual).count() * 3 >= compared.len();
        let values =
            compared.iter().filter(|(_, was_unusual)| is_common || !was_unusual).map(|(value, _)| f64::from(*value));
        Some([values.clone().fold(f64::NAN, f64::min), values.fold(f64::NAN, f64::max)])
    }

    /// Each of these says what is unusual, if anything.
    pub fn volume(&self, at: At, rows: u64, may_drop: bool) -> Option<String> {
        let ([least, most], rows) = (self.usual(Measure::Rows, "", at)?, rows as f64);
        // Counts of independent events vary by about their root.
        let is_unusual =
            (may_drop && rows < least * 0.6 - 3.0 * least.sqrt()) || rows > most * 2.0 + 4.0 * most.sqrt() + 10.0;
        is_unusual.then(|| format!("{rows} records came in the window, where {least} to {most} are usual"))
    }

    /// With no history, most rows being rejected is unusual, and no share of nulls is.
    pub fn share(&self, measure: Measure, property: &str, at: At, count: u64, rows: u64) -> Option<String> {
        let usual = self.usual(measure, property, at).map(|[_, most]| most);
        let (most, rows) = (usual.or((measure == Measure::RejectedShare).then_some(0.45))?, rows as f64);
        let (share, limit) = (
            count as f64 / rows,
            most + (most / 2.0).min((1.0 - most) / 2.0).max(0.05) + 4.0 * (most / rows).sqrt() + 3.0 / rows,
        );
        let what = if measure == Measure::NullShare { "have no value" } else { "were rejected" };
        let usual = usual.map(|most| format!(", where {}% at most is usual", rough(most * 100.0))).unwrap_or_default();
        (share > limit || (share == 1.0 && most < 0.5))
            .then(|| format!("{}% of {rows} records {what}{usual}", rough(share * 100.0)))
    }

    pub fn distribution(&self, property: &str, at: At, median: f64, spread: f64) -> Option<String> {
        let ([low, high], [narrowest, widest]) =
            (self.usual(Measure::Median, property, at)?, self.usual(Measure::Spread, property, at)?);
        let past = &self.0[&(Measure::Median, property.to_owned())];
        let recent: Vec<_> =
            past.range(..at.start).rev().take(LEAST_WINDOWS).map(|(_, (it, _))| f64::from(*it)).collect();
        // A total, or a value that follows the seasons, leaves its past behind in steps no larger than its others.
        let mut steps: Vec<_> = recent.windows(2).map(|pair| (pair[0] - pair[1]).abs()).collect();
        steps.sort_by(f64::total_cmp);
        let usual_step = steps.get(steps.len() / 2).copied().unwrap_or(0.0);
        let is_normal_before = past.range(..at.start).next_back().is_some_and(|(_, (_, was_unusual))| !was_unusual);
        let has_crept = is_normal_before
            && recent.first().is_some_and(|last| (median - last).abs() <= 4.0 * usual_step + widest / 2.0);
        let margin = (high - low).max(widest).max(low.abs().max(high.abs()) * 1e-3);
        if (median < low - margin || median > high + margin) && !has_crept && (widest > 0.0 || high > low) {
            return Some(format!("its median is {}, where {} to {} is usual", rough(median), rough(low), rough(high)));
        }
        let is_unusual = narrowest > 0.0 && (spread > widest * 4.0 || spread < narrowest / 8.0);
        is_unusual.then(|| {
            format!(
                "its quartiles are {} apart, where {} to {} is usual",
                rough(spread),
                rough(narrowest),
                rough(widest)
            )
        })
    }
}

//! Settles local times that occur twice, when the clocks go back, by the order of each series' rows.

use std::collections::BTreeMap;

use arrow::array::{AsArray, TimestampMicrosecondArray};
use arrow::compute::min;
use arrow::datatypes::TimestampMicrosecondType;
use weir_contract::{Type, Zone};
use weir_core::Result;
use weir_format::{Decoded, Fold};

use super::hash::{add_hashes, seed_of};
use super::{Gate, Judged, Referenced};

/// For each series, the last of its times that fell in a repeated hour.
pub type Folds = BTreeMap<u64, i64>;

/// Under this key stands the latest of all, so that later batches need no look at their series.
const LATEST: u64 = 0;
/// The series has since gone back to before the hour: its rows are being sent again.
const STARTED_OVER: i64 = i64::MIN;

impl Gate {
    /// Must see batches in order. What it learns goes in `learnt`, which it reads before `known`.
    pub fn settle_folds(
        &self,
        mut judged: Judged,
        referenced: &[Referenced],
        known: &Folds,
        learnt: &mut Folds,
    ) -> Result<Judged> {
        if judged.decoded.folds.is_empty() && known.is_empty() && learnt.is_empty() {
            return Ok(judged);
        }
        let mut later = Vec::new();
        for (column, property) in self.object.properties.iter().enumerate() {
            if property.data_type == Type::Timestamp && matches!(property.notation.zone, Zone::Named(_)) {
                self.settle_column(&judged.decoded, column, known, learnt, &mut later);
            }
        }
        judged.decoded.settle_folds(&later)?;
        if later.is_empty() { Ok(judged) } else { self.judge(judged.decoded, referenced) }
    }

    /// Adds to `later` the column's folds that are the second occurrence.
    fn settle_column(
        &self,
        decoded: &Decoded,
        column: usize,
        known: &Folds,
        learnt: &mut Folds,
        later: &mut Vec<Fold>,
    ) {
        let (object, newest_first) = (&self.object, self.object.settings.read.newest_first);
        let times: &TimestampMicrosecondArray = decoded.batch.column(column).as_primitive::<TimestampMicrosecondType>();
        let mut folds = decoded.folds.iter().filter(|fold| fold.column == column).peekable();
        let last_of = |series, learnt: &Folds| {
            learnt.get(&series).or(known.get(&series)).copied().filter(|it| *it != STARTED_OVER)
        };
        if folds.peek().is_none() && !newest_first && min(times) > last_of(LATEST, learnt) {
            return;
        }

        let declared = object.settings.series.iter().filter_map(|name| object.index_of(name));
        let mut series = vec![u128::from(seed_of(&object.properties[column].name)); decoded.rows()];
        for part in declared.chain(object.key.iter().copied()).filter(|part| *part != column) {
            add_hashes(decoded.batch.column(part), 0, &mut series);
        }
        // Where two rows of a series may share a time, the same time again says nothing.
        let is_event_time = Some(&object.properties[column].name) == object.settings.time.as_ref();
        let never_repeats = object.key.contains(&column) || (is_event_time && !object.settings.series.is_empty());
        for (row, time) in times.iter().enumerate() {
            let (series, fold) = (series[row] as u64, folds.next_if(|fold| fold.row as usize == row));
            let (Some(time), last) = (time, last_of(series, learnt)) else { continue };
            let Some(fold) = fold else {
                if last.is_some_and(|last| (time > last) == newest_first) {
                    learnt.insert(series, STARTED_OVER);
                }
                continue;
            };
            let (first, second) = if newest_first { (fold.later, time) } else { (time, fold.later) };
            let has_passed_first = last.is_some_and(|last| match last {
                _ if last == first => never_repeats,
                _ if last == second => !never_repeats,
                _ => (time..fold.later).contains(&last),
            });
            let settled = if has_passed_first { second } else { first };
            later.extend((settled == fold.later).then_some(*fold));
            learnt.insert(LATEST, last_of(LATEST, learnt).map_or(settled, |latest| latest.max(settled)));
            learnt.insert(series, settled);
        }
    }
}

//! Settles local times that occur twice, when the clocks go back, by the order of each series' rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::TimestampMicrosecondType;
use weir_core::{Context, Result};

use super::hash::{add_hashes, seed_of};
use super::{Gate, Judged, Referenced};

/// For each series, the last of its times that fell in a repeated hour.
pub type Folds = BTreeMap<u64, i64>;

impl Gate {
    /// Must see batches in order. What it learns goes in `learnt`, which it reads before `known`.
    pub fn settle_folds(
        &self,
        judged: Judged,
        referenced: &[Referenced],
        known: &Folds,
        learnt: &mut Folds,
    ) -> Result<Judged> {
        if judged.decoded.folds.is_empty() {
            return Ok(judged);
        }
        let (object, mut decoded) = (&self.object, judged.decoded);
        let mut columns = decoded.batch.columns().to_vec();
        for folds in std::mem::take(&mut decoded.folds).chunk_by(|a, b| a.column == b.column) {
            let column = folds[0].column;
            let declared = object.settings.series.iter().filter_map(|name| object.index_of(name));
            let mut series = vec![u128::from(seed_of(&object.properties[column].name)); decoded.rows()];
            for part in declared.chain(object.key.iter().copied()).filter(|part| *part != column) {
                add_hashes(decoded.batch.column(part), 0, &mut series);
            }
            // Where two rows of a series may share a time, the same time again says nothing.
            let is_event_time = Some(&object.properties[column].name) == object.settings.time.as_ref();
            let never_repeats = object.key.contains(&column) || (is_event_time && !object.settings.series.is_empty());
            let times = columns[column].as_primitive::<TimestampMicrosecondType>();
            let mut settled = times.values().to_vec();
            for fold in folds {
                let (row, series) = (fold.row as usize, series[fold.row as usize] as u64);
                let (first, second) = if object.settings.read.newest_first {
                    (fold.later, settled[row])
                } else {
                    (settled[row], fold.later)
                };
                let has_passed_first = learnt.get(&series).or(known.get(&series)).is_some_and(|&last| match last {
                    _ if last == first => never_repeats,
                    _ if last == second => !never_repeats,
                    _ => (first.min(second)..first.max(second)).contains(&last),
                });
                settled[row] = if has_passed_first { second } else { first };
                learnt.insert(series, settled[row]);
            }
            let settled = TimestampMicrosecondArray::new(settled.into(), arrow::array::Array::nulls(times).cloned());
            columns[column] = Arc::new(settled.with_timezone("UTC"));
        }
        decoded.batch = RecordBatch::try_new(decoded.batch.schema(), columns).context("settling local times")?;
        self.judge(decoded, referenced)
    }
}

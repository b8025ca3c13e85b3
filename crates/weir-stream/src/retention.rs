//! Removes the stretches whose rows are all older than the contract's `retention`.

use std::collections::HashMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::TimestampMicrosecondType;
use weir_core::{Context, Result, clock};
use weir_format::timestamp_type;
use weir_store::log::Lane;
use weir_store::table::{Live, Manifest, Stretch, positions_of};

use crate::columns::INGESTED_AT;
use crate::{Snapshot, compute};

/// The time of the newest row in each file that has been read for it, under the stream's present contract.
pub(crate) type Newest = HashMap<String, i64>;

impl Snapshot {
    /// Takes what has expired out of `manifest`. In an upsert stream, a stretch's live file takes the place of its history.
    pub(crate) async fn expire(&self, manifest: &mut Manifest, newest: &mut Newest) -> Result<()> {
        let settings = &self.definition.gate.object.settings;
        let Some(retention) = settings.retention else { return Ok(()) };
        let cutoff = clock::now_micros().saturating_sub(retention.0.as_micros().try_into().unwrap_or(i64::MAX));
        let (ends, layout) = (manifest.ends(Lane::Records), &self.shape.layout);
        let has_bounds = layout.time.and_then(|id| layout.column(id)).map(|it| &it.name) == settings.time.as_ref();
        let lane = &mut manifest.lanes[Lane::Records as usize];

        let (mut known, mut is_rest_young) = (std::mem::take(newest), false);
        for mut stretch in std::mem::take(&mut lane.stretches) {
            let is_all_current = layout.is_upsert && stretch.live == Live::All;
            let is_young = is_rest_young || (has_bounds && stretch.times.is_some_and(|(_, last)| last >= cutoff));
            if !is_all_current && !is_young {
                let time = match known.remove(&stretch.history.name) {
                    Some(time) => time,
                    None => self.newest_in(&stretch).await?,
                };
                if time >= cutoff {
                    newest.insert(stretch.history.name.clone(), time);
                    is_rest_young = settings.time.is_none();
                } else {
                    lane.ends_at_expiry.clone_from(&ends);
                    let Some(current) = stretch.live_file().filter(|_| layout.is_upsert) else {
                        positions_of(&stretch.offsets).for_each(|positions| _ = lane.dead.insert_range(positions));
                        lane.dead.optimize();
                        continue;
                    };
                    (stretch.history, stretch.live) = (current.clone(), Live::All);
                }
            }
            lane.stretches.push(stretch);
        }
        Ok(())
    }

    async fn newest_in(&self, stretch: &Stretch) -> Result<i64> {
        let mut batches = self.open(Lane::Records, &stretch.history).await?;
        let event_time = self.definition.gate.object.settings.time.as_deref().unwrap_or(INGESTED_AT);
        compute(true, || batches.try_fold(i64::MIN, |newest, batch| Ok(newest.max(newest_row(&batch?, event_time)?))))
    }
}

/// A row with no event time is as old as its arrival.
fn newest_row(batch: &RecordBatch, event_time: &str) -> Result<i64> {
    let times = |name: &str| {
        let column = batch.column(batch.schema_ref().index_of(name)?);
        cast(column, &timestamp_type()).map(|times| times.as_primitive::<TimestampMicrosecondType>().clone())
    };
    let (events, arrivals) =
        (times(event_time).context("reading times")?, times(INGESTED_AT).context("reading times")?);
    let each = events.iter().zip(&arrivals).map(|(event, arrival)| event.or(arrival).unwrap_or(i64::MAX));
    Ok(each.max().unwrap_or(i64::MIN))
}

//! How old a stretch is, for retention and the archive: as old as its newest row.

use std::collections::HashMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::TimestampMicrosecondType;
use weir_contract::Period;
use weir_core::{Context, Result, clock};
use weir_format::timestamp_type;
use weir_store::log::Lane;
use weir_store::table::Stretch;

use crate::columns::INGESTED_AT;
use crate::{Snapshot, compute};

/// The time of the newest row in each file that has been read for it, under the stream's present contract.
pub(crate) type Newest = HashMap<String, i64>;

impl Snapshot {
    /// Reads the file only where the manifest's bounds leave doubt.
    pub(crate) async fn is_older(&self, stretch: &Stretch, period: Period, newest: &mut Newest) -> Result<bool> {
        let cutoff = clock::now_micros().saturating_sub(period.0.as_micros().try_into().unwrap_or(i64::MAX));
        let is_past = |bounds: Option<(i64, i64)>| bounds.is_none_or(|(_, last)| last < cutoff);
        let (layout, time) = (&self.shape.layout, self.definition.gate.object.settings.time.as_ref());
        let Some(column) = layout.columns.iter().find(|column| Some(&column.name) == time) else {
            return Ok(is_past(stretch.ingested));
        };
        if layout.time == Some(column.id) && (!is_past(stretch.times) || is_past(stretch.ingested)) {
            return Ok(is_past(stretch.times));
        }
        let name = &stretch.history.name;
        if !newest.contains_key(name) {
            let names = [column.stored_name.clone(), INGESTED_AT.to_owned()];
            let mut batches = self.table.read_columns(&stretch.history, &names).await?;
            let later = |time: i64, batch: Result<_>| Ok(time.max(newest_row(&batch?, &column.stored_name)?));
            newest.insert(name.clone(), compute(true, || batches.try_fold(i64::MIN, later))?);
        }
        Ok(newest[name] < cutoff)
    }

    pub(crate) fn forget_other_files(&self, newest: &mut Newest) {
        let names: foldhash::HashSet<_> = self.stretches(Lane::Records).iter().map(|it| &it.history.name).collect();
        newest.retain(|name, _| names.contains(name));
    }
}

/// A row with no event time is as old as its arrival. So are those of a file from before the column was added.
fn newest_row(batch: &RecordBatch, event_time: &str) -> Result<i64> {
    let times = |name: &str| {
        let column = batch.column(batch.schema_ref().index_of(name).or(batch.schema_ref().index_of(INGESTED_AT))?);
        cast(column, &timestamp_type()).map(|times| times.as_primitive::<TimestampMicrosecondType>().clone())
    };
    let (events, arrivals) =
        (times(event_time).context("reading times")?, times(INGESTED_AT).context("reading times")?);
    let each = events.iter().zip(&arrivals).map(|(event, arrival)| event.or(arrival).unwrap_or(i64::MAX));
    Ok(each.max().unwrap_or(i64::MIN))
}

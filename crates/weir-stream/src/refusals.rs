//! What a follower of the quarantine needs to know of it.

use arrow::array::{Array, AsArray};
use arrow::datatypes::TimestampMicrosecondType;
use futures::TryStreamExt;
use weir_core::Result;
use weir_store::log::Lane;

use crate::columns::*;
use crate::{Cursor, Snapshot};

/// A record that came into quarantine, or whose place there changed.
#[derive(Debug)]
pub struct Refusal {
    pub is_new: bool,
    pub series: Option<String>,
    pub time: Option<i64>,
    pub arrival: i64,
    /// Of the first rule that it broke.
    pub property: Option<String>,
    pub rule: String,
}

impl Snapshot {
    pub fn quarantine_end(&self) -> Cursor {
        Cursor(self.ends(Lane::Quarantine))
    }

    /// Up to about `most` of them, and where to go on from.
    pub async fn refusals(&self, from: &Cursor, most: usize) -> Result<(Vec<Refusal>, Cursor)> {
        let (mut batches, mut found, mut to) = (self.read(Lane::Quarantine, from), Vec::new(), from.clone());
        while let Some(batch) = batches.try_next().await? {
            let time_at = |name, row| {
                let times = batch.column_by_name(name)?.as_primitive::<TimestampMicrosecondType>();
                times.is_valid(row).then(|| times.value(row))
            };
            found.extend((0..batch.num_rows()).map(|row| Refusal {
                is_new: text_at(&batch, OP, row).is_none(),
                series: text_at(&batch, SERIES, row).map(str::to_owned),
                time: time_at(TIME, row),
                arrival: time_at(INGESTED_AT, row).unwrap_or_default(),
                property: text_at(&batch, PROPERTY, row).map(str::to_owned),
                rule: text_at(&batch, RULE, row).unwrap_or_default().to_owned(),
            }));
            positions(&batch).into_iter().for_each(|position| to.pass(position));
            if found.len() >= most {
                return Ok((found, to));
            }
        }
        Ok((found, self.quarantine_end()))
    }
}

//! Tries another contract on what a stream holds, and changes nothing.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::Result;
use weir_format::Chunk;
use weir_quality::check::Tally;
use weir_quality::{Gate, Referenced};
use weir_store::log::Lane;

use crate::columns::{EXTRA, NANOS, Rows, numbers};
use crate::migrate::{as_received, chunk_of};
use crate::{Cause, Snapshot, compute, layout, quarantine};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    /// The stream's current rows.
    pub rows: u64,
    /// Of those, how many the contract would have turned away. They stay in the stream.
    pub would_reject: u64,
    pub causes: Vec<Cause>,
    /// The records in quarantine.
    pub pending: u64,
    pub would_release: u64,
}

impl Snapshot {
    pub async fn trial(&self, gate: &Arc<Gate>, referenced: &[Referenced]) -> Result<Trial> {
        let (old, new) = (&self.shape.layout, layout::derive(gate, Some(&self.shape.layout), &self.undeclared())?);
        let is_wanted = |id| new.column(id).filter(|column| !column.is_retired || gate.object.settings.strict);
        let names: Vec<_> =
            old.columns.iter().filter_map(|it| Some((it.name.clone(), is_wanted(it.id)?.name.clone()))).collect();
        let mut tally = Tally::new(gate.clone(), referenced.to_vec());

        let mut batches = self.read_alive(Lane::Records, None);
        while let Some(batch) = batches.try_next().await? {
            compute(true, || {
                let mut decoded = gate.decoder.decode(received(&batch, &names)?)?;
                decoded.nanos = numbers(&batch, NANOS).cloned();
                tally.take(gate.judge(decoded, referenced)?)
            })?;
        }
        let cause = |(rule, rows): (&weir_quality::RuleInfo, u64)| Cause {
            property: rule.property.clone(),
            rule: rule.name.clone(),
            rows,
        };
        let (rows, would_reject) = (tally.rows, tally.quarantined + tally.duplicates);
        let causes = tally.causes().into_iter().map(cause).collect();

        let mut batches = self.read_alive(Lane::Quarantine, None);
        while let Some(batch) = batches.try_next().await? {
            for (_, chunk) in quarantine::chunks(&batch, gate.object.settings.read.encoding.as_deref())? {
                compute(true, || tally.take(gate.judge(gate.decoder.decode(chunk)?, referenced)?))?;
            }
        }
        let would_release = (tally.rows - tally.quarantined - tally.duplicates) - (rows - would_reject);
        Ok(Trial { rows, would_reject, causes, pending: self.pending(), would_release })
    }
}

/// `names` has each column's stored name, and the one that the contract knows it by.
fn received(batch: &RecordBatch, names: &[(String, String)]) -> Result<Chunk> {
    if batch.column_by_name(EXTRA).is_some_and(|extra| extra.null_count() < extra.len()) {
        return chunk_of(&as_received(batch, names)?);
    }
    let mut rows = Rows::default();
    names
        .iter()
        .for_each(|(old, new)| _ = batch.column_by_name(old).inspect(|it| rows.set_shared(new, Arc::clone(it))));
    Ok(rows.finish(batch.num_rows())?.into())
}

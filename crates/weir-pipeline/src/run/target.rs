//! The output stream, as a pipeline writes it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use datafusion::error::Result as Computed;
use foldhash::HashSet;
use weir_core::{Context as _, Result, clock};
use weir_format::Renderer;
use weir_quality::Gate;
use weir_stream::{Failure, Receipt, Snapshot, Stream, Write};

use super::{Context, MARK, Mark};
use crate::tree::{FINAL, FINAL_AT, Tree, rows};

pub(super) struct Target {
    pub stream: Arc<Stream>,
    pub gate: Arc<Gate>,
    context: Context,
    pub producer: String,
    /// Whether the SQL is known to give one row for each key.
    pub is_key_sure: bool,
    pub has_windows: bool,
    /// The event time, where both the SQL and the stream have it.
    pub time: Option<String>,
}

impl Target {
    pub fn new(context: &Context, stream: Arc<Stream>, tree: Option<&Tree>) -> Self {
        let gate = stream.definition().gate.clone();
        let (key, has) = (gate.object.key_names(), |name: &str| gate.object.index_of(name).is_some());
        let is_timestamp = |name: &String| {
            gate.decoder.schema().field_with_name(name).is_ok_and(|it| *it.data_type() == weir_format::timestamp_type())
        };
        Self {
            is_key_sure: tree.is_some_and(|tree| tree.key.iter().all(|part| key.contains(&part.as_str()))),
            has_windows: tree.is_some_and(|tree| tree.has_windows) && has(FINAL) && has(FINAL_AT),
            time: tree.and_then(|tree| tree.time.clone()).filter(is_timestamp),
            producer: format!("pipeline {}", context.spec.name),
            context: context.clone(),
            gate: gate.clone(),
            stream,
        }
    }

    /// The same for a row as the SQL gives it and as the stream holds it.
    pub fn keys(&self, batch: &RecordBatch) -> Computed<Vec<u128>> {
        let part = |index: &usize| {
            let field = self.gate.decoder.schema().field(*index);
            Ok(cast(rows::column(batch, field.name())?, field.data_type())?)
        };
        rows::hashes(&self.gate.object.key.iter().map(part).collect::<Computed<Vec<_>>>()?, batch.num_rows())
    }

    /// The rows whose keys have not been `seen`, and those keys. The others become failures.
    pub fn distinct(
        &self,
        batch: &RecordBatch,
        seen: &mut HashSet<u128>,
        failures: &mut Vec<Failure>,
    ) -> Computed<(RecordBatch, Vec<u128>)> {
        let mut keys = self.keys(batch)?;
        let is_first: Vec<_> = keys.iter().map(|key| seen.insert(*key)).collect();
        if !is_first.contains(&false) {
            return Ok((batch.clone(), keys));
        }
        let renderer = Renderer::of_rows(batch).map_err(rows::own)?;
        let message = format!("another row of the answer has the same {}", self.gate.object.key_names().join(", "));
        let repeats = (0..keys.len()).filter(|row| !is_first[*row]);
        failures.extend(repeats.map(|row| Failure { json: renderer.json(row), message: message.clone() }));
        let mut firsts = is_first.iter();
        keys.retain(|_| firsts.next() == Some(&true));
        Ok((rows::keep(batch, is_first)?, keys))
    }

    pub async fn write(&self, mut write: Write, mark: Option<&Mark>) -> Result<Receipt> {
        for batches in [&mut write.rows, &mut write.deletes] {
            batches.retain(|batch| batch.num_rows() > 0);
            for batch in batches {
                // Weir's own columns go only where the contract has them.
                let is_wanted = |name: &str| !name.starts_with('_') || self.gate.object.index_of(name).is_some();
                let wanted =
                    (0..batch.num_columns()).filter(|index| is_wanted(batch.schema_ref().field(*index).name()));
                *batch = batch.project(&wanted.collect::<Vec<_>>()).context("choosing columns")?;
            }
        }
        let mark = mark.map(serde_json::to_string).transpose().context("writing a cursor")?;
        let referenced = self.context.host.referenced(&self.gate).await?;
        self.stream
            .write(
                Write { marks: Vec::from_iter(mark.map(|mark| (MARK.to_owned(), mark))), ..write },
                &self.producer,
                &referenced,
            )
            .await
    }
}

/// The event time before which retention may have removed input. What was made of that is left as it is.
pub(super) fn frozen_before(inputs: &[Snapshot]) -> Option<i64> {
    let cutoff = |input: &Snapshot| {
        let retention = input.definition.gate.object.settings.retention.filter(|_| input.expired() > 0)?;
        Some(clock::now_micros().saturating_sub(retention.0.as_micros().try_into().unwrap_or(i64::MAX)))
    };
    inputs.iter().filter_map(cutoff).max()
}

//! Withdraws accepted records. They leave the current view and free their keys; history keeps them, with the reason.

use arrow::array::Int64Array;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_format::Renderer;
use weir_quality::Op;
use weir_sql::{SqlEngine, sql_error};
use weir_store::log::Lane;

use crate::Stream;
use crate::columns::{ARRIVAL, Rows, repeated};

const MOST_SAMPLES: usize = 10;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retract {
    /// An SQL condition on the stream that chooses the records.
    #[serde(rename = "where")]
    pub condition: String,
    /// Kept in history. Needed unless this is a dry run.
    pub reason: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Retracted {
    pub retracted: u64,
    /// The first few of them.
    #[schema(value_type = Vec<Object>)]
    pub samples: Vec<serde_json::Value>,
}

impl Stream {
    /// Commits a batch at a time. Run again after a failure, it withdraws the rest.
    pub async fn retract(&self, retract: &Retract, producer: &str, engine: &SqlEngine) -> Result<Retracted> {
        if !retract.dry_run && retract.reason.as_deref().is_none_or(|reason| reason.trim().is_empty()) {
            return Err(Error::invalid("withdrawing records needs a reason").hint("give one with --reason"));
        }
        let snapshot = self.snapshot();
        // A condition that fails on a late row must not leave the early ones withdrawn, so a dry run comes first.
        let pass = async |is_final: bool| {
            let mut batches = snapshot.select(engine, Lane::Records, Some(&retract.condition), "").await?;
            let mut outcome = Retracted::default();
            while let Some(mut stored) = batches.try_next().await.map_err(sql_error)? {
                if is_final {
                    stored = self.withdraw(&stored, &snapshot, producer, retract.reason.as_deref()).await?;
                }
                outcome.retracted += stored.num_rows() as u64;
                let declared = stored
                    .project(&(0..snapshot.shape.layout.columns.len()).collect::<Vec<_>>())
                    .context("showing rows")?;
                let renderer = Renderer::of_rows(&declared)?;
                let shown = (0..stored.num_rows()).take(MOST_SAMPLES - outcome.samples.len());
                outcome.samples.extend(shown.filter_map(|row| serde_json::from_str(&renderer.json(row)).ok()));
            }
            Ok(outcome)
        };
        let preview = pass(false).await?;
        if retract.dry_run { Ok(preview) } else { pass(true).await }
    }

    /// Takes rows as `Snapshot::current` gives them, and returns those that were still there to withdraw.
    pub async fn withdraw(
        &self,
        stored: &arrow::array::RecordBatch,
        read_from: &crate::Snapshot,
        producer: &str,
        reason: Option<&str>,
    ) -> Result<arrow::array::RecordBatch> {
        let mut transaction = self.begin(producer, reason).await?;
        if self.state.lock().shape.layout != read_from.shape.layout {
            return Err(
                Error::new(ErrorKind::Conflict, "the contract changed meanwhile").hint("retract again for the rest")
            );
        }
        let stored = transaction.still_alive(Lane::Records, stored)?;
        let (mut rows, count) = (Rows::of(&stored), stored.num_rows());
        rows.set(ARRIVAL, Int64Array::from_value(transaction.arrive(1), count));
        transaction.supersede(Lane::Records, &stored, rows, repeated(Some(Op::Delete.name()), count))?;
        transaction.counts().retracted = count as u64;
        transaction.commit().await.map(|()| stored)
    }
}

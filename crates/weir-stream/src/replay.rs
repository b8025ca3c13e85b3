//! Sends quarantined records through the current contract.
//!
//! A record's release and its place in the stream are one commit, so it gets in at most once.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Error, ErrorKind, Result};
use weir_quality::{Change, Gate, Judged, Op, Outcome, Reason, Referenced};
use weir_sql::{SqlEngine, sql_error};
use weir_store::log::Lane;

use crate::columns::*;
use crate::intake::{DECODED, Remap, Remapped};
use crate::quarantine::{atomic_reason, chunks, reasons_text, set_reasons};
use crate::transaction::Transaction;
use crate::{Cause, Definition, Stream, compute};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// An SQL condition on `quarantine.STREAM` that chooses the records. All by default.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Values to read in place of the records' own, by property. An empty text is null.
    pub set: BTreeMap<String, String>,
    /// Let a record supersede the one that holds its key.
    pub replace: bool,
    /// Give the records up without trying them. They stay in `quarantine_history`.
    pub discard: bool,
    /// Kept with the records. Needed with `set`, `replace` and `discard`.
    pub reason: Option<String>,
    pub dry_run: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    /// Now in the stream.
    pub released: u64,
    /// The stream has the same record already.
    pub duplicates: u64,
    /// The stream has a newer version. These went to its history.
    pub outdated: u64,
    pub discarded: u64,
    /// Tried, and still in quarantine.
    pub pending: u64,
    /// Why those are.
    pub causes: Vec<Cause>,
}

struct Replayer<'a> {
    stream: &'a Stream,
    replay: &'a Replay,
    producer: &'a str,
    definition: &'a Arc<Definition>,
    /// The definition's gate, with the corrections.
    gate: Gate,
    referenced: &'a [Referenced],
    remap: Option<&'a dyn Remap>,
    outcome: Replayed,
}

impl Stream {
    pub async fn replay(
        &self,
        replay: &Replay,
        producer: &str,
        definition: &Arc<Definition>,
        referenced: &[Referenced],
        engine: &SqlEngine,
        remap: Option<&dyn Remap>,
    ) -> Result<Replayed> {
        let changes_data = replay.replace || replay.discard || !replay.set.is_empty();
        if changes_data && !replay.dry_run && replay.reason.as_deref().is_none_or(|reason| reason.trim().is_empty()) {
            return Err(Error::invalid("correcting, replacing or discarding records needs a reason")
                .hint("give one with --reason"));
        }
        let mut gate = Gate::new(&definition.gate.object, &mut Vec::new())
            .ok_or_else(|| Error::internal("the contract no longer compiles"))?;
        replay.set.iter().try_for_each(|(property, text)| gate.decoder.correct(property, text))?;
        let outcome = Replayed::default();
        let mut replayer = Replayer { stream: self, replay, producer, definition, gate, referenced, remap, outcome };

        let order = format!("order by {ARRIVAL}");
        let mut batches = self.snapshot().select(engine, Lane::Quarantine, replay.condition.as_deref(), &order).await?;
        // The rows of an atomic request, which may span batches, or else those of one batch.
        let mut unit: Vec<RecordBatch> = Vec::new();
        while let Some(batch) = batches.try_next().await.map_err(sql_error)? {
            let groups: Vec<_> = (0..batch.num_rows()).map(|row| unit_of(&batch, row)).collect();
            let mut start = 0;
            for run in groups.chunk_by(|a, b| a == b) {
                if unit.first().is_some_and(|rows| run[0].0.is_none() || unit_of(rows, 0) != run[0]) {
                    replayer.take(std::mem::take(&mut unit)).await?;
                }
                unit.push(batch.slice(start, run.len()));
                start += run.len();
            }
        }
        replayer.take(unit).await?;
        Ok(replayer.outcome)
    }
}

/// How a row leaves quarantine, or why it stays.
pub(crate) type Fate = Result<&'static str, Vec<Reason>>;

pub(crate) fn fate(gate: &Gate, judged: &Judged, row: usize, outcome: Outcome) -> Fate {
    match outcome {
        Outcome::Accepted(Change { op: Op::Stale, .. }) => Ok("outdated"),
        Outcome::Accepted(_) => Ok("released"),
        Outcome::Duplicate { .. } => Ok("duplicate"),
        refused => Err(gate.reasons(judged, row, refused)),
    }
}

/// A quarantined record's atomic request and its partner.
fn unit_of(stored: &RecordBatch, row: usize) -> (Option<&str>, Option<&str>) {
    (text_at(stored, GROUP, row), text_at(stored, PARTNER, row))
}

impl Replayer<'_> {
    async fn take(&mut self, unit: Vec<RecordBatch>) -> Result<()> {
        // Before the lock is taken, since a source may have to ask another server.
        let remap = self.remap.filter(|_| !self.replay.discard);
        let remapped = Remapped::of(&unit, remap, self.replay.dry_run).await?;
        let mut transaction = self.stream.begin(self.producer, self.replay.reason.as_deref()).await?;
        if !Arc::ptr_eq(&transaction.definition, self.definition) {
            return Err(Error::new(ErrorKind::Conflict, "the contract changed during the replay")
                .hint("replay again for the rest"));
        }
        transaction.partner = unit.first().and_then(|rows| unit_of(rows, 0).1).map(Arc::from);
        let is_atomic = unit.first().is_some_and(|rows| text_at(rows, GROUP, 0).is_some());
        let mut tried = Vec::new();
        let runs = unit.iter().flat_map(|stored| remapped.runs(stored));
        for (stored, are_messages) in runs.collect::<Vec<_>>() {
            let stored = transaction.still_alive(Lane::Quarantine, &stored)?;
            if are_messages {
                let judging = (&self.gate, self.referenced);
                let (fates, receipt) = transaction.take_again(&stored, &remapped, judging, self.replay.replace).await?;
                self.outcome.released += receipt.accepted;
                self.outcome.duplicates += receipt.duplicates;
                self.outcome.pending += receipt.quarantined;
                receipt
                    .causes
                    .iter()
                    .for_each(|it| Cause::add(&mut self.outcome.causes, &it.property, &it.rule, it.rows));
                tried.push((stored, fates));
                continue;
            }
            if self.replay.discard {
                self.outcome.discarded += stored.num_rows() as u64;
                transaction.supersede(
                    Lane::Quarantine,
                    &stored,
                    Rows::of(&stored),
                    repeated(Some("discarded"), stored.num_rows()),
                )?;
                continue;
            }
            for (stored, chunk) in chunks(&stored, self.gate.object.settings.read.encoding.as_deref())? {
                let mut judged = compute(true, || self.gate.judge(self.gate.decoder.decode(chunk)?, self.referenced))?;
                transaction.partner().map_or(Ok(()), |it| self.gate.hold_to_partner(&mut judged, it))?;
                if judged.decoded.rows() != stored.num_rows() {
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        "records that were quarantined before `unpivot` was set cannot be replayed",
                    )
                    .hint("push their file again, then discard them"));
                }
                let arrivals = numbers(&stored, ARRIVAL);
                let mut arrivals: Vec<_> =
                    (0..stored.num_rows()).map(|row| number_at(arrivals, row).unwrap_or(0)).collect();
                transaction.yield_to_confirmations(&judged, &mut arrivals).await?;
                let outcomes = transaction.admit(&judged, |row| arrivals[row], self.replay.replace).await?;
                let fates: Vec<_> =
                    outcomes.iter().enumerate().map(|(row, it)| fate(&self.gate, &judged, row, *it)).collect();
                tried.push((stored, fates));
            }
        }
        if is_atomic && tried.iter().any(|(_, fates)| fates.iter().any(Result::is_err)) {
            transaction.roll_back();
            let passed = tried.iter_mut().flat_map(|(_, fates)| fates).filter(|fate| fate.is_ok());
            passed.for_each(|fate| *fate = Err(vec![atomic_reason()]));
        }
        for (stored, fates) in tried {
            self.mark(&mut transaction, &stored, fates)?;
        }
        transaction.end(self.replay.dry_run).await
    }

    /// Records how each row left quarantine, or why it stays if that has changed.
    fn mark(&mut self, transaction: &mut Transaction, stored: &RecordBatch, fates: Vec<Fate>) -> Result<()> {
        let mut new_reasons = Vec::new();
        for (row, fate) in fates.iter().enumerate() {
            match fate {
                Ok("released") => self.outcome.released += 1,
                Ok("outdated") => self.outcome.outdated += 1,
                Ok(DECODED) => {}
                Ok(_) => self.outcome.duplicates += 1,
                Err(reasons) => {
                    self.outcome.pending += 1;
                    reasons.iter().for_each(|it| Cause::add(&mut self.outcome.causes, &it.property, &it.rule, 1));
                }
            }
            // Reasons found with corrected values are not the stored record's own.
            let is_news = |it: &&Vec<Reason>| {
                self.replay.set.is_empty() && reasons_text(it).as_deref() != text_at(stored, REASONS, row)
            };
            new_reasons.push(fate.as_ref().err().filter(is_news).map(Vec::as_slice));
        }
        transaction.counts().released += fates.iter().filter(|fate| **fate == Ok("released")).count() as u64;

        let left = keep(stored, fates.iter().map(Result::is_ok))?;
        transaction.supersede(
            Lane::Quarantine,
            &left,
            Rows::of(&left),
            StringViewArray::from_iter_values(fates.iter().flatten()),
        )?;
        let changed = keep(stored, new_reasons.iter().map(Option::is_some))?;
        let mut rows = Rows::of(&changed);
        set_reasons(&mut rows, &new_reasons.into_iter().flatten().collect::<Vec<_>>());
        transaction.supersede(Lane::Quarantine, &changed, rows, repeated(Some(Op::Update.name()), changed.num_rows()))
    }
}

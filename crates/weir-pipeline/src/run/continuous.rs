//! Keeps the output up to date, a step at a time.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use datafusion::error::Result as Computed;
use foldhash::HashSet;
use futures::{FutureExt, TryStreamExt};
use tokio::sync::{Semaphore, SemaphorePermit};
use weir_core::{Error, ErrorKind, Result};
use weir_sql::sql_error;
use weir_stream::consumer::Wait;
use weir_stream::{Cursor, Snapshot, Stream, Stride, Write};

use super::finality::Finality;
use super::target::frozen_before;
use super::{ASK_AGAIN, Cause, Mark, Prepared};
use crate::tree::{Delta, FINAL, Selector, Step, Tree, rows};

pub(super) const MOST_STEP_ROWS: usize = 256 << 10;
const LEAST_STEP_ROWS: usize = 512;
/// Revisions within this time are written as one.
const COALESCE: Duration = Duration::from_secs(1);
/// At a rate that gives steps this large, waiting would only let the input leave memory.
const BUSY_ROWS: u64 = 32 << 10;
const BUSY_COALESCE: Duration = Duration::from_millis(40);
/// A step that writes nothing commits its cursors only this often.
const MARK_EVERY: Duration = Duration::from_secs(5);

/// A step this small does not wait for its turn, so a pipeline that keeps up is not held up by those that are behind.
const SMALL_STEP_ROWS: u64 = 16 << 10;

static LARGE_STEPS: LazyLock<Semaphore> = LazyLock::new(super::one_for_each_core);

pub(super) struct Continuous {
    prepared: Prepared,
    mark: Mark,
    marked_at: Instant,
    cursors: Vec<Cursor>,
    finality: Option<Finality>,
}

impl Continuous {
    pub async fn resume(prepared: Prepared, mark: Mark) -> Result<Self> {
        let (target, mut finality) = (&prepared.target, prepared.finality(mark.floor));
        if let Some(finality) = &mut finality {
            let (output, open) = (target.stream.snapshot(), format!("not {FINAL}"));
            let mut batches = output.current(prepared.context.host.sql(), &open).await?;
            while let Some(batch) = batches.try_next().await.map_err(sql_error)? {
                let declared: Vec<_> = (0..target.gate.object.properties.len()).collect();
                let held = target.keys(&batch).and_then(|keys| finality.hold(batch.project(&declared)?, keys));
                held.map_err(sql_error)?;
            }
        }
        let cursors = prepared.cursors_in(&mark)?;
        prepared.report(&cursors);
        Ok(Self { prepared, mark, marked_at: Instant::now(), cursors, finality })
    }

    /// History goes in steps of its own, so that what follows from it is history too.
    async fn strides(&self, tree: &Tree, snapshots: &[Snapshot], most_rows: usize) -> Result<Vec<Stride>> {
        let mut strides = Vec::new();
        for ((snapshot, cursor), columns) in snapshots.iter().zip(&self.cursors).zip(&tree.read) {
            strides.push(snapshot.stride(cursor, most_rows, columns).await?);
        }
        if strides.iter().any(|stride| stride.is_backfill) {
            for (stride, cursor) in strides.iter_mut().zip(&self.cursors).filter(|(it, _)| !it.is_backfill) {
                *stride = Stride { to: cursor.clone(), is_backfill: true, added: Vec::new(), removed: Vec::new() };
            }
        }
        Ok(strides)
    }

    /// `None` if the step was too large, after which it must be resumed: with smaller ones, or from a whole answer.
    pub async fn step(&mut self, most_rows: &mut usize) -> Result<Option<Wait>> {
        // A pipeline that is held must not keep a turn from the others.
        self.prepared.cleared(&self.cursors).await;
        let is_large = self.prepared.context.progress.lag() > SMALL_STEP_ROWS;
        let turn = if is_large { LARGE_STEPS.acquire().await.ok() } else { None };
        let Some(snapshots) = self.prepared.cleared(&self.cursors).now_or_never() else {
            return Ok(Some(Wait::not_at_all()));
        };
        let tree = self.prepared.plan.tree.as_ref().ok_or_else(|| Error::internal("it was not planned in steps"))?;
        let strides = match self.strides(tree, &snapshots, *most_rows).await {
            Err(error) if error.kind == ErrorKind::Conflict => return self.start_over(Cause::Records, turn).await,
            strides => strides?,
        };
        let (is_backfill, revises) = (strides.iter().any(|stride| stride.is_backfill), tree.revises);
        let to: Vec<_> = strides.iter().map(|stride| stride.to.clone()).collect();
        let taken: u64 = self.cursors.iter().zip(&to).map(|(from, to)| from.distance_to(to)).sum();
        let step = Step::new(&self.prepared.plan.reader, &snapshots, &self.cursors, strides);
        let delta = if taken == 0 { Ok(Delta::none(tree.root.schema())) } else { tree.root.delta(&step).await };
        let delta = match delta.map_err(sql_error) {
            Err(error)
                if error.kind == ErrorKind::TooLarge && taken.min(*most_rows as u64) > LEAST_STEP_ROWS as u64 =>
            {
                *most_rows = LEAST_STEP_ROWS.max((*most_rows).min(taken as usize) / 16);
                return Ok(None);
            }
            Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::TooLarge) => {
                *most_rows = MOST_STEP_ROWS;
                return self.start_over(if is_backfill { Cause::Backfill } else { Cause::Records }, turn).await;
            }
            delta => delta?,
        };

        let frozen = frozen_before(&snapshots).filter(|_| revises);
        let write = self.changes(delta, &step, frozen, is_backfill).map_err(sql_error)?;
        let has_changes =
            !write.failures.is_empty() || write.rows.iter().chain(&write.deletes).any(|it| it.num_rows() > 0);
        if has_changes || (taken > 0 && self.marked_at.elapsed() >= MARK_EVERY) {
            self.mark.cursors = to.iter().map(Cursor::to_string).collect();
            self.mark.floor = self.finality.as_ref().map(|finality| finality.floor);
            self.prepared.target.write(write, Some(&self.mark)).await?;
            self.marked_at = Instant::now();
        }
        self.prepared.report(&to);
        self.cursors = to;

        let is_behind = snapshots.iter().zip(&self.cursors).any(|(snapshot, cursor)| snapshot.end() != *cursor);
        let holds = |input: &Arc<Stream>| input.definition().gate.object.settings.watch.hold;
        Ok(Some(match taken {
            _ if is_behind => Wait::not_at_all(),
            1.. if revises => Wait::at_most(if taken >= BUSY_ROWS { BUSY_COALESCE } else { COALESCE }),
            0 if self.prepared.context.progress.lag() > 0 && self.prepared.inputs.iter().any(holds) => {
                Wait::at_most(ASK_AGAIN)
            }
            _ => Wait {
                for_changes: self.prepared.inputs.iter().cloned().zip(self.cursors.iter().cloned()).collect(),
                at_most: self.finality.as_ref().filter(|finality| finality.has_open()).map(|_| COALESCE),
            },
        }))
    }

    async fn start_over(&self, cause: Cause, turn: Option<SemaphorePermit<'_>>) -> Result<Option<Wait>> {
        drop(turn);
        self.prepared.refresh(cause, None).await.map(|_| None)
    }

    fn changes(&mut self, delta: Delta, step: &Step, frozen: Option<i64>, is_backfill: bool) -> Computed<Write> {
        let (target, mut failures) = (&self.prepared.target, step.failures.take());
        let thawed = frozen.zip(target.time.as_ref()).map(|(before, time)| Selector::between(time, (before, i64::MAX)));
        let thawed = thawed.unwrap_or_default();
        let (removed, added) = (thawed.keep(&delta.removed)?, thawed.keep(&delta.added)?);
        if removed.num_rows() == 0 && target.is_key_sure && self.finality.is_none() {
            return Ok(Write { rows: vec![added], failures, is_backfill, ..Write::default() });
        }
        let mut seen = HashSet::default();
        let ((added, keys), removed_keys) =
            (target.distinct(&added, &mut seen, &mut failures)?, target.keys(&removed)?);
        let deletes = vec![rows::keep(&removed, removed_keys.iter().map(|key| seen.insert(*key)))?];
        let Some(finality) = &mut self.finality else {
            return Ok(Write { rows: vec![added], deletes, failures, is_backfill, marks: Vec::new() });
        };
        finality.observe(&step.strides)?;
        finality.forget(&removed_keys);
        let added = finality.stamp(&added, &keys, is_backfill)?;
        // Older windows go first, so that those who follow the output see each series in order.
        let ripened = if is_backfill { Vec::new() } else { finality.ripened()? };
        Ok(Write {
            rows: ripened.into_iter().chain([added]).collect(),
            deletes,
            failures,
            is_backfill,
            marks: Vec::new(),
        })
    }
}

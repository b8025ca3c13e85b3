//! Computes the whole answer, writes the rows that differ, and deletes those that it lacks.

use std::sync::LazyLock;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::error::Result as Computed;
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;
use weir_core::Result;
use weir_core::clock::{self, to_rfc3339};
use weir_sql::{quote_name, quote_text, sql_error};
use weir_stream::{BACKFILL, Cursor, Snapshot, Write};

use super::finality::Finality;
use super::target::frozen_before;
use super::{Cause, Mark, Prepared, Run};
use crate::inputs::Inputs;
use crate::tree::{Batches, KEY, Selector, Version, rows};

const SLICE_ROWS: u64 = 1 << 20;
const COMMIT_ROWS: usize = 64 << 10;

static LARGE_REFRESHES: LazyLock<Semaphore> = LazyLock::new(super::one_for_each_core);

type Span = (i64, i64);

/// Spans of time that cover all of it, each with about `SLICE_ROWS` rows of input if that came in order.
fn slices(inputs: &[Snapshot]) -> Vec<Span> {
    let mut files: Vec<_> = inputs.iter().flat_map(Snapshot::file_times).collect();
    files.sort_unstable();
    let (mut starts, mut rows) = (vec![i64::MIN], 0);
    for (first, last, count) in &files {
        // A cut inside the range of many files would have each of them read twice.
        let overlapping = files.iter().filter(|(earlier, later, _)| earlier < first && later > last).count();
        if rows >= SLICE_ROWS * (1 + overlapping as u64 / 4) && starts.last() != Some(first) {
            starts.push(*first);
            rows = 0;
        }
        rows += count;
    }
    starts.iter().copied().zip(starts.iter().skip(1).map(|next| next - 1).chain([i64::MAX])).collect()
}

/// Gives rows that have no key of their own one by their content, and by how often that has come before.
fn with_content_key(batch: &RecordBatch, counts: &mut HashMap<u128, u128>) -> Computed<RecordBatch> {
    let own: Vec<_> = (0..batch.num_columns()).filter(|it| batch.schema_ref().field(*it).name() != KEY).collect();
    let (schema, mut columns, count) = batch.project(&own)?.into_parts();
    let numbered = |hash: u128| hash.wrapping_add(*counts.entry(hash).and_modify(|count| *count += 1).or_default());
    columns.push(rows::key_texts(rows::hashes(&columns, count)?.into_iter().map(numbered)));
    rows::batch(
        &rows::schema_of(rows::columns_of(&schema).chain([(KEY.to_owned(), DataType::Utf8View)])),
        columns,
        count,
    )
}

/// One computation of the whole answer.
struct Refresh<'a> {
    prepared: &'a Prepared,
    is_backfill: bool,
    finality: Option<Finality>,
    run: Run,
}

impl Prepared {
    pub(super) fn finality(&self, floor: Option<i64>) -> Option<Finality> {
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.definition()).collect();
        self.target
            .has_windows
            .then(|| Finality::new(&self.context.spec, inputs.iter().map(|it| &it.gate.object), floor))
    }

    /// As of the cursors, or of now. If it is cut short, the mark says so and it starts again.
    pub(super) async fn refresh(&self, cause: Cause, at: Option<Vec<Cursor>>) -> Result<Mark> {
        let (spec, host) = (&self.context.spec, &self.context.host);
        self.cleared(&[]).await;
        self.context.progress.0.lock().is_settled = false;
        let mut mark = Mark { fingerprint: self.fingerprint.clone(), cause, ..Mark::default() };
        self.target.write(Write::default(), Some(&mark)).await?;
        let is_large = self.inputs.iter().map(|input| input.snapshot().rows()).sum::<u64>() > COMMIT_ROWS as u64;
        let _turn = if is_large { LARGE_REFRESHES.acquire().await.ok() } else { None };
        (mark.ran_at, mark.upstream) = (clock::now_micros(), self.context.upstream());
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.snapshot()).collect();

        let cursors = at.unwrap_or_else(|| inputs.iter().map(Snapshot::end).collect());
        let mut refresh = Refresh {
            prepared: self,
            is_backfill: cause == Cause::Backfill || (cause == Cause::Request && spec.is_continuous()),
            finality: self.finality(None),
            run: Run::new(spec, cause, mark.ran_at),
        };

        let (frozen, time) = (frozen_before(&inputs), self.target.time.as_ref());
        let deletes_from = match frozen {
            _ if spec.output.accumulate => None,
            Some(before) => time.map(|_| before),
            None => Some(i64::MIN),
        };
        match &self.plan.tree {
            Some(tree) => {
                let version = Version::whole(&self.plan.reader, &inputs, &cursors);
                let start = frozen.filter(|_| tree.revises && time.is_some()).unwrap_or(i64::MIN);
                let slices =
                    if tree.is_sliceable && time.is_some() { slices(&inputs) } else { vec![(start, i64::MAX)] };
                for span in slices.into_iter().map(|it| (it.0.max(start), it.1)).filter(|it| it.0 <= it.1) {
                    let limited = time.filter(|_| span != (i64::MIN, i64::MAX));
                    let selector = limited.map(|time| Selector::between(time, span)).unwrap_or_default();
                    let answer = tree.root.fetch(&version, selector.clone()).map(|batch| selector.keep(&batch?));
                    refresh
                        .replace(answer.boxed(), Some(&version), deletes_from.map(|from| (from.max(span.0), span.1)))
                        .await?;
                }
            }
            None => {
                let tables = Inputs { spec, known: &self.context.known(), has_rows: true, opened: Default::default() };
                let answer =
                    crate::plan::query(&tables, host.sql()).await?.execute_stream().await.map_err(sql_error)?;
                let (needs_key, mut counts) = (self.target.gate.object.index_of(KEY).is_some(), HashMap::default());
                let answer = answer.map(|batch| if needs_key { with_content_key(&batch?, &mut counts) } else { batch });
                refresh.replace(answer.boxed(), None, deletes_from.map(|from| (from, i64::MAX))).await?;
            }
        }

        (mark.is_finished, mark.floor) = (true, refresh.finality.map(|finality| finality.floor));
        mark.cursors = cursors.iter().map(Cursor::to_string).collect();
        self.target.write(Write::default(), Some(&mark)).await?;
        host.record(Run { ended_at: clock::now_micros(), ..refresh.run }).await.map(|()| mark)
    }
}

impl Refresh<'_> {
    /// Writes the answer. Stored rows in the span that it lacks are deleted.
    async fn replace(&mut self, answer: Batches<'_>, version: Option<&Version>, span: Option<Span>) -> Result<()> {
        let target = &self.prepared.target;
        let (before, mut seen) = (target.stream.snapshot(), HashSet::default());
        let mut answer = rows::in_pieces(answer, COMMIT_ROWS);
        let (mut write, mut is_over) = (Write::default(), false);
        while !is_over {
            match answer.try_next().await.map_err(sql_error)? {
                None => is_over = true,
                Some(batch) => {
                    let (batch, keys) = target.distinct(&batch, &mut seen, &mut write.failures).map_err(sql_error)?;
                    let stamped = self.finality.as_mut().map(|finality| finality.stamp(&batch, &keys, true));
                    write.rows.push(stamped.transpose().map_err(sql_error)?.unwrap_or(batch));
                }
            }
            write.failures.extend(version.iter().flat_map(|it| &it.failures).flat_map(|failures| failures.take()));
            if is_over || write.rows.iter().map(RecordBatch::num_rows).sum::<usize>() >= COMMIT_ROWS {
                let receipt =
                    target.write(Write { is_backfill: self.is_backfill, ..std::mem::take(&mut write) }, None).await?;
                self.run.written += receipt.accepted;
                self.run.quarantined += receipt.quarantined;
            }
        }

        let Some((first, last)) = span.filter(|_| before.rows() > 0) else { return Ok(()) };
        let mut condition = "true".to_owned();
        if let Some(time) = target.time.as_deref().map(quote_name) {
            let at = |micros| quote_text(&to_rfc3339(micros));
            condition.extend((first > i64::MIN).then(|| format!(" and ({time} >= {} or {time} is null)", at(first))));
            condition.extend((last < i64::MAX).then(|| format!(" and {time} <= {}", at(last))));
        }
        let mut stored = before.current(self.prepared.context.host.sql(), &condition).await?;
        while let Some(batch) = stored.try_next().await.map_err(sql_error)? {
            let stale =
                target.keys(&batch).and_then(|keys| rows::keep(&batch, keys.iter().map(|key| !seen.contains(key))));
            let (stale, reason) = (stale.map_err(sql_error)?, self.is_backfill.then_some(BACKFILL));
            self.run.deleted +=
                target.stream.withdraw(&stale, &before, &target.producer, reason).await?.num_rows() as u64;
        }
        Ok(())
    }
}

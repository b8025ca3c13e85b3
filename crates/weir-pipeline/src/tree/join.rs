//! Joins. What a left row gives depends only on the right side, so a step joins again the left rows that changed and
//! those that a changed right row may pair with.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::logical_expr::JoinType;
use datafusion::physical_expr::PhysicalExpr;
use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use weir_stream::Cursor;

use super::join_index::{JoinIndex, Pairing};
use super::origin::Offset;
use super::reach::Margin;
use super::selector::Limit;
use super::step::{Failures, sift};
use super::{Batches, Delta, Node, Operator, Selector, Step, Version, rows};

const MOST_HELD_ROWS: usize = 100_000;
const PAIRS_AT_ONCE: usize = 64 << 10;
/// Of batches as scans give them, how many are joined with one read of the right side.
const BATCHES_AT_ONCE: usize = 32;

pub(super) struct Join {
    pub left: Node,
    pub right: Node,
    /// Inner, left, left semi or left anti.
    pub kind: JoinType,
    pub pairing: Pairing,
    pub condition: Option<Arc<dyn PhysicalExpr>>,
    /// The left columns, then the right ones.
    pub pairs: SchemaRef,
    /// Whether the left side may remove rows that it never added. Those must not cancel any that it adds now.
    pub is_loose: bool,
    pub right_sources: Vec<usize>,
    pub held: Mutex<Held>,
    /// How far an as-of join last had to look for most rows.
    pub margin: AtomicI64,
}

/// The whole right side, where that is master data and small.
pub(super) enum Held {
    Never,
    NotYet,
    At(Vec<Cursor>, Arc<JoinIndex>),
}

impl Join {
    async fn held(&self, at: &Version) -> Result<Option<Arc<JoinIndex>>> {
        let cursors: Vec<_> = self.right_sources.iter().map(|source| at.sources[*source].cursor.clone()).collect();
        match &*self.held.lock() {
            Held::Never => return Ok(None),
            Held::At(then, index) if *then == cursors => return Ok(Some(index.clone())),
            _ => {}
        }
        let (mut batches, mut all, mut count) = (self.right.fetch(at, Selector::default()), Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            count += batch.num_rows();
            all.push(batch);
            if count > MOST_HELD_ROWS {
                *self.held.lock() = Held::Never;
                return Ok(None);
            }
        }
        let index = Arc::new(self.pairing.index(rows::joined(&self.right.schema(), all)?)?);
        *self.held.lock() = Held::At(cursors, index.clone());
        Ok(Some(index))
    }

    /// Takes the rows of the other side that these may pair with, at most `margin` away in an as-of join.
    fn partners(&self, rows: &RecordBatch, are_left: bool, margin: Margin) -> Result<Selector> {
        let Pairing { left_keys, right_keys, bands, .. } = &self.pairing;
        let keys = left_keys.iter().zip(right_keys).map(|(left, right)| (left, right, Offset::NONE));
        let mut limits = Vec::new();
        for (left, right, offset) in keys.chain(bands.iter().map(|band| (&band.left, &band.right, band.offset))) {
            let furthest = Offset(0, margin.0);
            let offset = Offset(offset.0.max(furthest.reversed().0), offset.1.min(furthest.1));
            let (own, other, offset) = if are_left { (left, right, offset) } else { (right, left, offset.reversed()) };
            limits.extend(Limit::of(rows::column(rows, own)?)?.moved(offset).map(|limit| (other.clone(), limit)));
        }
        Ok(Selector(limits))
    }

    async fn join(&self, at: &Version, mut left: RecordBatch, failures: Option<&Failures>) -> Result<RecordBatch> {
        if left.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.schema()));
        }
        if let Some(index) = self.held(at).await? {
            return self.against(&left, &index, failures, at.most_rows);
        }
        let (mut done, total) = (Vec::new(), left.num_rows());
        let mut margin = Margin(if self.pairing.is_as_of { self.margin.load(Ordering::Relaxed) } else { i64::MAX });
        loop {
            let right = self.right.fetch(at, self.partners(&left, true, margin)?);
            let index = self.pairing.index(rows::collect(&self.right.schema(), right, at.most_rows).await?)?;
            let joined = self.against(&left, &index, failures, at.most_rows)?;
            if margin.0 == i64::MAX {
                return rows::joined(&self.schema(), done.into_iter().chain([joined]));
            }
            // Beyond the margin, a nearer row may not have been read. An as-of join gives one row for each left row.
            let band = &self.pairing.bands[0];
            let [own, found] = [&band.left, &band.right].map(|time| rows::micros(rows::column(&joined, time)?));
            let is_settled: Vec<_> =
                own?.iter().zip(found?).map(|(own, it)| own.abs_diff(it) <= margin.0 as u64).collect();
            done.push(rows::keep(&joined, is_settled.iter().copied())?);
            let rest = rows::keep(&joined, is_settled.iter().map(|settled| !settled))?;
            if left.num_rows() * 2 > total && rest.num_rows() * 2 <= total {
                self.margin.store(margin.0, Ordering::Relaxed);
            }
            if rest.num_rows() == 0 {
                return rows::joined(&self.schema(), done);
            }
            left = rows::batch(left.schema_ref(), rest.columns()[..left.num_columns()].into(), rest.num_rows())?;
            margin = margin.wider();
        }
    }

    fn side_by_side(
        &self,
        left: &RecordBatch,
        right: &RecordBatch,
        lefts: &[u32],
        rights: UInt32Array,
    ) -> Result<RecordBatch> {
        let is_each_once = lefts.len() == left.num_rows() && lefts.iter().zip(0..).all(|(row, place)| *row == place);
        let left = if is_each_once { left.clone() } else { rows::take(left, &lefts.to_vec().into())? };
        rows::batch(&self.pairs, [left.columns(), rows::take(right, &rights)?.columns()].concat(), lefts.len())
    }

    fn against(
        &self,
        left: &RecordBatch,
        index: &JoinIndex,
        failures: Option<&Failures>,
        most_rows: usize,
    ) -> Result<RecordBatch> {
        let (mut lefts, mut rights, mut tested) = (Vec::new(), Vec::new(), 0);
        let mut test = |lefts: &mut Vec<u32>, rights: &mut Vec<u32>, is_last: bool| {
            let Some(condition) = self.condition.as_ref().filter(|_| is_last || lefts.len() - tested >= PAIRS_AT_ONCE)
            else {
                return if lefts.len() > most_rows + PAIRS_AT_ONCE { Err(rows::too_many(most_rows)) } else { Ok(()) };
            };
            let (some_lefts, some_rights) = (lefts.split_off(tested), rights.split_off(tested));
            let pairs = self.side_by_side(left, &index.rows, &some_lefts, some_rights.clone().into())?;
            for (start, answers) in
                sift(&pairs, failures, |pairs| condition.evaluate(pairs)?.into_array(pairs.num_rows()))?
            {
                for (_, at) in answers.as_boolean().iter().zip(start..).filter(|(answer, _)| *answer == Some(true)) {
                    lefts.push(some_lefts[at]);
                    rights.push(some_rights[at]);
                }
            }
            tested = lefts.len();
            Ok(())
        };
        self.pairing.pair(left, index, |one, other| {
            lefts.push(one);
            rights.push(other);
            test(&mut lefts, &mut rights, false)
        })?;
        test(&mut lefts, &mut rights, true)?;

        let mut is_paired = vec![false; left.num_rows()];
        lefts.iter().for_each(|row| is_paired[*row as usize] = true);
        match self.kind {
            JoinType::Inner => self.side_by_side(left, &index.rows, &lefts, rights.into()),
            JoinType::Left => {
                lefts.extend((0..).zip(is_paired).filter(|(_, is_paired)| !is_paired).map(|(row, _)| row));
                let rights = rights.into_iter().map(Some).chain(std::iter::repeat(None)).take(lefts.len());
                self.side_by_side(left, &index.rows, &lefts, rights.collect())
            }
            kind => rows::keep(left, is_paired.into_iter().map(|is_paired| is_paired == (kind == JoinType::LeftSemi))),
        }
    }

    /// Left rows for the selector. Where it limits only the right side's times, those rows say which to read.
    async fn left_for(&self, at: &Version, selector: Selector) -> Result<Selector> {
        let (left, right) = (self.left.schema(), self.right.schema());
        let (mut on_left, mut on_right) =
            (selector.only(|name| left.index_of(name).is_ok()), selector.only(|name| right.index_of(name).is_ok()));
        on_right.0.retain(|(_, limit)| !limit.takes_null());
        if !on_right.0.is_empty() && !on_left.has_times() {
            let wanted = rows::collect(&right, self.right.fetch(at, on_right.clone()), at.most_rows).await?;
            on_left.0.extend(self.partners(&on_right.keep(&wanted)?, false, Margin(i64::MAX))?.0);
        }
        Ok(on_left)
    }
}

#[async_trait]
impl Operator for Join {
    fn schema(&self) -> SchemaRef {
        if matches!(self.kind, JoinType::Inner | JoinType::Left) { self.pairs.clone() } else { self.left.schema() }
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let (mut left, right) = (self.left.delta(step).await?, self.right.delta(step).await?);
        if !right.is_none() {
            let touched = right.touched()?;
            let selector = self.partners(&touched, false, Margin(i64::MAX))?;
            let keys: HashSet<_> = rows::hashes_of(&touched, &self.pairing.right_keys)?.into_iter().collect();
            let near = |rows: &RecordBatch, is_wanted: bool| {
                let each = selector.takes(rows)?.into_iter().zip(rows::hashes_of(rows, &self.pairing.left_keys)?);
                rows::keep(rows, each.map(|(is_taken, key)| (is_taken && keys.contains(&key)) == is_wanted))
            };
            for (at, changed) in [(&step.old, &mut left.removed), (&step.new, &mut left.added)] {
                let fetched = self.left.fetch(at, selector.clone()).map(|rows| near(&rows?, true));
                let all = fetched.chain(stream::iter([near(changed, false)])).boxed();
                *changed = rows::collect(&self.left.schema(), all, at.most_rows).await?;
            }
        }
        let removed = self.join(&step.old, left.removed, None).await?;
        let delta = Delta { removed, added: self.join(&step.new, left.added, Some(&step.failures)).await? };
        if self.is_loose { Ok(delta) } else { delta.cancelled() }
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        let left = stream::once(self.left_for(at, selector)).map_ok(|selector| self.left.fetch(at, selector));
        let join = move |batches: Vec<Result<RecordBatch>>| async move {
            let left = rows::joined(&self.left.schema(), batches.into_iter().collect::<Result<Vec<_>>>()?)?;
            self.join(at, left, at.failures.as_ref()).await
        };
        left.try_flatten().chunks(BATCHES_AT_ONCE).then(join).boxed()
    }
}

//! Window functions that share their partitions and order. The rows in reach of a change are computed again.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{SortColumn, lexsort_to_indices};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::physical_plan::WindowExpr;
use foldhash::HashMap;
use futures::{StreamExt, stream};

use super::origin::Offset;
use super::reach::{Margin, Reach};
use super::selector::Limit;
use super::{Batches, Delta, Node, Operator, Selector, Step, Version, rows};

const ALL_TIME: (i64, i64) = (i64::MIN, i64::MAX);

pub(super) struct Window {
    pub input: Node,
    pub schema: SchemaRef,
    pub functions: Vec<Arc<dyn WindowExpr>>,
    pub partition: Vec<String>,
    /// The column that rows are in ascending order of, if it is a time. With none, partitions are taken whole.
    pub time: Option<String>,
    /// Breaks ties in the order, so that the same rows always give the same answer.
    pub key: Vec<String>,
    pub before: Reach,
    pub after: Reach,
    /// Results that are the time of a row in the same session.
    pub session_starts: Vec<String>,
    /// The margin that was last enough for most partitions, and the latest time seen. They only guide the search.
    pub margin: AtomicI64,
    pub latest: AtomicI64,
}

/// A span of time in each partition, by its hash.
type Spans = HashMap<u128, (i64, i64)>;

impl Window {
    fn times(&self, rows: &RecordBatch) -> Result<Vec<i64>> {
        self.time.as_ref().map_or_else(|| Ok(vec![0; rows.num_rows()]), |time| rows::micros(rows::column(rows, time)?))
    }

    fn spans_of(&self, rows: &RecordBatch) -> Result<Spans> {
        let mut spans = Spans::default();
        for (partition, time) in rows::hashes_of(rows, &self.partition)?.into_iter().zip(self.times(rows)?) {
            let span = spans.entry(partition).or_insert((time, time));
            *span = (span.0.min(time), span.1.max(time));
        }
        Ok(spans)
    }

    /// What is read for a span. Nothing is expected after the latest time, so there is no need to feel the way there.
    fn around(&self, span: (i64, i64), margin: Margin) -> (i64, i64) {
        let both = self.before.and(self.after);
        let fixed = self.before.micros.saturating_add(self.after.micros).saturating_add(both.gap.saturating_mul(2));
        let width = fixed.saturating_add(if both.rows > 0 || both.gap > 0 { margin.0 } else { 0 });
        let (first, last) = Offset(0, width).plus(Offset(0, width).reversed()).widen(span);
        (first, if last >= self.latest.load(Ordering::Relaxed) && fixed < width { i64::MAX } else { last })
    }

    /// The rows that those in `seeds` are in reach of, with their results.
    async fn near(&self, at: &Version, seeds: &RecordBatch) -> Result<RecordBatch> {
        let (spans, partitions) = (self.spans_of(seeds)?, rows::hashes_of(seeds, &self.partition)?);
        // Partitions are read together for all their times, so one that spans a year goes apart from the rest.
        let class = |(first, last): &(i64, i64)| (last.abs_diff(*first) >> 26).checked_ilog2().map_or(0, |it| it / 3);
        let mut classes = HashMap::<_, Spans>::default();
        spans.iter().for_each(|(it, span)| _ = classes.entry(class(span)).or_default().insert(*it, *span));

        let mut found = Vec::new();
        for mut wanted in classes.into_values() {
            let mut margin = Margin(self.margin.load(Ordering::Relaxed));
            while !wanted.is_empty() {
                let own = rows::keep(seeds, partitions.iter().map(|partition| wanted.contains_key(partition)))?;
                let mut selector = Selector::like(&own, &self.partition)?;
                let read = wanted.values().map(|span| self.around(*span, margin)).collect();
                selector.0.extend(self.time.clone().map(|time| (time, Limit::spanning(read))));
                let context = rows::collect(&self.input.schema(), self.input.fetch(at, selector), at.most_rows).await?;
                let before = wanted.len();
                found.push(self.evaluate(&context, &mut wanted, |span| self.around(span, margin))?);
                if wanted.len() * 2 < before && before * 2 > spans.len() && margin.0 < 1 << 37 {
                    self.margin.store(margin.0, Ordering::Relaxed);
                }
                margin = margin.wider();
            }
        }
        rows::joined(&self.schema, found)
    }

    /// Computes the wanted spans that `context` has all rows for, and takes them out of `wanted`.
    fn evaluate(
        &self,
        context: &RecordBatch,
        wanted: &mut Spans,
        read: impl Fn((i64, i64)) -> (i64, i64),
    ) -> Result<RecordBatch> {
        let order = self.functions[0].order_by().iter().map(|key| key.evaluate_to_sort_column(context));
        let plain = |names| {
            Ok::<_, datafusion::error::DataFusionError>(
                rows::columns(context, names)?.into_iter().map(|values| SortColumn { values, options: None }),
            )
        };
        let order: Vec<_> =
            plain(&self.partition)?.chain(order.collect::<Result<Vec<_>>>()?).chain(plain(&self.key)?).collect();
        let sorted =
            if order.is_empty() { context.clone() } else { rows::take(context, &lexsort_to_indices(&order, None)?)? };
        let (partitions, times) = (rows::hashes_of(&sorted, &self.partition)?, self.times(&sorted)?);
        let (mut places, mut start) = (HashMap::default(), 0);
        for run in partitions.chunk_by(u128::eq) {
            places.insert(run[0], start..start + run.len());
            start += run.len();
        }

        let (mut kept, mut results) = (Vec::new(), vec![Vec::new(); self.functions.len()]);
        let mut unsettled = Spans::default();
        for (partition, span) in wanted.drain() {
            let place = places.get(&partition).cloned().unwrap_or_default();
            let (times, read) = (&times[place.clone()], read(span));
            let affected = Reach::extend(times, span, self.after, self.before);
            let needed = Reach::extend(times, affected, self.before, self.after);
            if needed.0 < read.0 || needed.1 > read.1 {
                unsettled.insert(partition, span);
                continue;
            }
            let within =
                |(first, last)| times.partition_point(|it| *it < first)..times.partition_point(|it| *it <= last);
            let (affected, needed) = (within(affected), within(needed));
            if !affected.is_empty() {
                let frame = sorted.slice(place.start + needed.start, needed.len());
                for (function, results) in self.functions.iter().zip(&mut results) {
                    results.push(function.evaluate(&frame)?.slice(affected.start - needed.start, affected.len()));
                }
                kept.extend(affected.map(|row| (place.start + row) as u32));
            }
        }
        *wanted = unsettled;
        if kept.is_empty() {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let (_, mut columns, count) = rows::take(&sorted, &UInt32Array::from(kept))?.into_parts();
        for parts in results {
            columns.push(arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        }
        rows::batch(&self.schema, columns, count)
    }

    async fn selected(&self, at: &Version, selector: Selector) -> Result<RecordBatch> {
        let mut on_input = selector.only(|name| self.partition.contains(name));
        let is_own_time = |name: &String| Some(name) == self.time.as_ref() || self.session_starts.contains(name);
        let times = selector.only(is_own_time).0.into_iter().map(|(_, limit)| limit).next();
        on_input.0.extend(self.time.clone().zip(times.clone()));
        let seeds = rows::collect(&self.input.schema(), self.input.fetch(at, on_input.clone()), at.most_rows).await?;
        let seeds = on_input.keep(&seeds)?;
        if times.is_some() {
            self.near(at, &seeds).await
        } else {
            self.evaluate(&seeds, &mut self.spans_of(&seeds)?, |_| ALL_TIME)
        }
    }
}

#[async_trait]
impl Operator for Window {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let delta = self.input.delta(step).await?;
        if delta.is_none() {
            return Ok(Delta::none(self.schema()));
        }
        let (touched, now) = (delta.touched()?, weir_core::clock::now_micros());
        self.latest.fetch_max(self.times(&touched)?.into_iter().max().unwrap_or(i64::MIN).min(now), Ordering::Relaxed);
        Delta { removed: self.near(&step.old, &touched).await?, added: self.near(&step.new, &touched).await? }
            .cancelled()
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        stream::once(self.selected(at, selector)).boxed()
    }
}

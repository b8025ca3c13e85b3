//! Aggregates. Added rows are merged into the states of their groups; a group that loses a row is computed again.

use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use async_trait::async_trait;
use datafusion::error::Result;
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::groups::{Accumulators, Grouping};
use super::{Batches, Delta, Node, Operator, Selector, Step, Version, rows};

/// Beyond this many groups, the buckets that have not been used lately are dropped.
const FEW_GROUPS: usize = 16 << 10;
const MOST_GROUPS: usize = 4 << 20;
const LATELY: Duration = Duration::from_secs(2);

pub(super) struct Aggregate {
    pub input: Node,
    pub grouping: Grouping,
    /// The keys by which states are loaded and dropped together: as a rule, the window. `None` if they are not kept.
    pub bucket_keys: Option<Vec<String>>,
    pub buckets: Mutex<HashMap<u128, Bucket>>,
}

/// The state of every group in it, so a group that is not here is known to be new.
pub(super) struct Bucket {
    states: HashMap<u128, Box<[u8]>>,
    used: Instant,
}

fn codec(states: &[ArrayRef]) -> Result<RowConverter> {
    Ok(RowConverter::new(states.iter().map(|state| SortField::new(state.data_type().clone())).collect())?)
}

impl Aggregate {
    /// The groups whose hashes by `columns` are wanted, or all that the selector brings.
    async fn compute(
        &self,
        at: &Version,
        selector: Selector,
        wanted: Option<(&[String], &HashSet<u128>)>,
    ) -> Result<(RecordBatch, Accumulators)> {
        let mut groups = self.grouping.start(&self.input.schema())?;
        let mut batches = self.input.fetch(at, selector.clone());
        while let Some(batch) = batches.try_next().await? {
            // The input may bring other rows too, and their groups would not be whole.
            groups.add(&match wanted {
                Some((by, wanted)) => {
                    rows::keep(&batch, rows::hashes_of(&batch, by)?.iter().map(|it| wanted.contains(it)))?
                }
                None => selector.keep(&batch)?,
            })?;
            if groups.len() > at.most_rows {
                return Err(rows::too_many(at.most_rows));
            }
        }
        groups.finish()
    }

    /// Puts the states in their buckets, where those are loaded.
    fn remember(&self, buckets: &mut HashMap<u128, Bucket>, keys: &RecordBatch, states: &[ArrayRef]) -> Result<()> {
        let in_bucket = rows::hashes_of(keys, self.bucket_keys.as_deref().unwrap_or_default())?;
        let (groups, states) = (rows::hashes_of(keys, &self.grouping.keys)?, codec(states)?.convert_columns(states)?);
        for ((bucket, group), state) in in_bucket.iter().zip(groups).zip(&states) {
            buckets.get_mut(bucket).map(|bucket| bucket.states.insert(group, state.as_ref().into()));
        }
        Ok(())
    }

    async fn merge(&self, step: &Step, added: &RecordBatch, bucket_keys: &[String]) -> Result<Delta> {
        let mut groups = self.grouping.start(&self.input.schema())?;
        groups.add(added)?;
        let (keys, accumulators) = groups.finish()?;
        let (fresh, in_bucket) = (accumulators.states()?, rows::hashes_of(&keys, bucket_keys)?);

        let (mut buckets, now) = (self.buckets.lock().await, Instant::now());
        let missing: HashSet<_> = in_bucket.iter().copied().filter(|bucket| !buckets.contains_key(bucket)).collect();
        if !missing.is_empty() {
            let selector =
                Selector::like(&rows::keep(&keys, in_bucket.iter().map(|it| missing.contains(it)))?, bucket_keys)?;
            let (keys, accumulators) = self.compute(&step.old, selector, Some((bucket_keys, &missing))).await?;
            buckets.extend(missing.into_iter().map(|it| (it, Bucket { states: HashMap::default(), used: now })));
            if keys.num_rows() > 0 {
                self.remember(&mut buckets, &keys, &accumulators.states()?)?;
            }
        }
        in_bucket.chunk_by(u128::eq).for_each(|run| _ = buckets.get_mut(&run[0]).map(|bucket| bucket.used = now));

        let (codec, groups) = (codec(&fresh)?, rows::hashes_of(&keys, &self.grouping.keys)?);
        let held = |row: usize| Some((row, buckets.get(&in_bucket[row])?.states.get(&groups[row])?));
        let (known, held): (Vec<_>, Vec<_>) = (0..keys.num_rows()).filter_map(held).unzip();
        let parser = codec.parser();
        let held = codec.convert_rows(held.into_iter().map(|state| parser.parse(state)))?;
        let each: Vec<_> = (0..keys.num_rows()).collect();
        let states = self.grouping.merged(&[(&fresh, &each), (&held, &known)], each.len())?.states()?;
        self.remember(&mut buckets, &keys, &states)?;

        let count = |buckets: &HashMap<u128, Bucket>| buckets.values().map(|it| it.states.len()).sum::<usize>();
        if count(&buckets) > FEW_GROUPS {
            let may_stay = count(&buckets) <= MOST_GROUPS;
            let mut uses: Vec<_> = buckets.values().map(|bucket| bucket.used).collect();
            // Sparse input still finds the windows that it last touched.
            uses.sort_unstable();
            let recent = uses[uses.len().saturating_sub(4)];
            buckets.retain(|_, it| may_stay && (it.used >= recent || now - it.used < LATELY));
        }
        let known = rows::take(&keys, &UInt32Array::from_iter_values(known.into_iter().map(|row| row as u32)))?;
        Ok(Delta {
            removed: self.grouping.results_of(&known, &held)?,
            added: self.grouping.results_of(&keys, &states)?,
        })
    }

    async fn recompute(&self, step: &Step, touched: &RecordBatch) -> Result<Delta> {
        let keys = &self.grouping.keys;
        let (selector, groups) = (Selector::like(touched, keys)?, rows::hashes_of(touched, keys)?);
        let wanted = groups.iter().copied().collect();
        let (old_keys, old) = self.compute(&step.old, selector.clone(), Some((keys, &wanted))).await?;
        let (new_keys, new) = self.compute(&step.new, selector, Some((keys, &wanted))).await?;
        let removed = self.grouping.results(&old_keys, old)?;

        let mut buckets = self.buckets.lock().await;
        for (bucket, group) in
            rows::hashes_of(touched, self.bucket_keys.as_deref().unwrap_or_default())?.iter().zip(groups)
        {
            buckets.get_mut(bucket).map(|bucket| bucket.states.remove(&group));
        }
        if buckets.is_empty() || new_keys.num_rows() == 0 {
            return Ok(Delta { removed, added: self.grouping.results(&new_keys, new)? });
        }
        let states = new.states()?;
        self.remember(&mut buckets, &new_keys, &states)?;
        Ok(Delta { removed, added: self.grouping.results_of(&new_keys, &states)? })
    }
}

#[async_trait]
impl Operator for Aggregate {
    fn schema(&self) -> SchemaRef {
        self.grouping.schema.clone()
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let (delta, keys, mut parts) = (self.input.delta(step).await?, &self.grouping.keys, Vec::new());
        let touched = match &self.bucket_keys {
            None => delta.touched()?,
            Some(bucket_keys) => {
                let mut added = delta.added;
                if delta.removed.num_rows() > 0 {
                    let shrunk: HashSet<_> = rows::hashes_of(&delta.removed, keys)?.into_iter().collect();
                    added = rows::keep(&added, rows::hashes_of(&added, keys)?.iter().map(|it| !shrunk.contains(it)))?;
                }
                if added.num_rows() > 0 {
                    parts.push(self.merge(step, &added, bucket_keys).await?);
                }
                delta.removed
            }
        };
        if touched.num_rows() > 0 {
            parts.push(self.recompute(step, &touched).await?);
        }
        Delta::joined(&self.schema(), parts)?.cancelled()
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        let selector = selector.only(|name| self.grouping.keys.contains(name));
        stream::once(async move {
            let (keys, accumulators) = self.compute(at, selector, None).await?;
            self.grouping.results(&keys, accumulators)
        })
        .boxed()
    }
}

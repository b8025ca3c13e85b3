//! A query as a tree of operators that can each say how their rows changed in one step.
//!
//! No operator keeps state that matters. Whatever it needs of the past, it fetches from its input, as that was before
//! or after the step, so a restart costs only its caches. Every column has a name that is unique in the tree.

mod aggregate;
mod build;
mod groups;
mod join;
mod join_index;
mod origin;
mod reach;
pub(crate) mod rows;
mod rowwise;
mod scan;
mod selector;
mod step;
mod union;
mod unnest;
mod window;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use futures::stream::BoxStream;

pub(crate) use self::build::{FINAL, FINAL_AT, KEY, OutputColumn, Tree, build};
pub(crate) use self::origin::origin;
pub(crate) use self::scan::POSITION;
pub(crate) use self::selector::Selector;
pub(crate) use self::step::{Reader, Step, Version};

pub(crate) type Batches<'a> = BoxStream<'a, Result<RecordBatch>>;
pub(crate) type Node = Box<dyn Operator>;

#[async_trait]
pub(crate) trait Operator: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// Must be called once for each step, in order.
    async fn delta(&self, step: &Step) -> Result<Delta>;

    /// All rows that the selector takes, and perhaps others. Each is right, and comes once.
    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a>;
}

/// A row that changes is removed and added. `removed` may have rows that never were, but only with keys that `added`
/// has, or that nothing has now.
pub(crate) struct Delta {
    pub removed: RecordBatch,
    pub added: RecordBatch,
}

impl Delta {
    pub fn none(schema: SchemaRef) -> Self {
        Self { removed: RecordBatch::new_empty(schema.clone()), added: RecordBatch::new_empty(schema) }
    }

    fn is_none(&self) -> bool {
        self.removed.num_rows() + self.added.num_rows() == 0
    }

    fn touched(&self) -> Result<RecordBatch> {
        rows::joined(&self.added.schema(), [self.removed.clone(), self.added.clone()])
    }

    fn joined(schema: &SchemaRef, parts: Vec<Self>) -> Result<Self> {
        let (removed, added): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.removed, part.added)).unzip();
        Ok(Self { removed: rows::joined(schema, removed)?, added: rows::joined(schema, added)? })
    }

    /// Without the rows that are both removed and added.
    fn cancelled(self) -> Result<Self> {
        if self.removed.num_rows() == 0 || self.added.num_rows() == 0 {
            return Ok(self);
        }
        let (removed, added) = (rows::hashes(self.removed.columns(), self.removed.num_rows())?, &self.added);
        let mut unmatched = foldhash::HashMap::<u128, usize>::default();
        removed.iter().for_each(|hash| *unmatched.entry(*hash).or_default() += 1);
        let mut take = |hash: &u128| unmatched.get_mut(hash).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
        let added = rows::keep(added, rows::hashes(added.columns(), added.num_rows())?.iter().map(|it| !take(it)))?;
        Ok(Self { added, removed: rows::keep(&self.removed, removed.iter().map(take))? })
    }
}

//! Filters and projections. A row for which an expression fails is left out, and reported when it is added.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use futures::StreamExt;

use super::origin::Origin;
use super::step::{Failures, sift};
use super::{Batches, Delta, Node, Operator, Selector, Step, Version, rows};

pub(super) struct Filter {
    pub input: Node,
    pub condition: Arc<dyn PhysicalExpr>,
    /// A sum of floats, computed again, can fall on the other side of the condition. So all removed rows are passed on.
    pub is_inexact: bool,
}

pub(super) struct Projection {
    pub input: Node,
    pub schema: SchemaRef,
    pub columns: Vec<(Arc<dyn PhysicalExpr>, Option<Origin>)>,
}

fn sifted(
    schema: &SchemaRef,
    input: &RecordBatch,
    failures: Option<&Failures>,
    work: impl Fn(&RecordBatch) -> Result<RecordBatch>,
) -> Result<RecordBatch> {
    rows::joined(schema, sift(input, failures, work)?.into_iter().map(|(_, rows)| rows))
}

impl Filter {
    fn apply(&self, input: &RecordBatch, failures: Option<&Failures>) -> Result<RecordBatch> {
        sifted(&self.schema(), input, failures, |rows| {
            Ok(filter_record_batch(rows, self.condition.evaluate(rows)?.into_array(rows.num_rows())?.as_boolean())?)
        })
    }
}

#[async_trait]
impl Operator for Filter {
    fn schema(&self) -> SchemaRef {
        self.input.schema()
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let Delta { removed, added } = self.input.delta(step).await?;
        let removed = if self.is_inexact { removed } else { self.apply(&removed, None)? };
        Ok(Delta { removed, added: self.apply(&added, Some(&step.failures))? })
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        self.input.fetch(at, selector).map(|rows| self.apply(&rows?, at.failures.as_ref())).boxed()
    }
}

impl Projection {
    fn apply(&self, input: &RecordBatch, failures: Option<&Failures>) -> Result<RecordBatch> {
        sifted(&self.schema, input, failures, |rows| {
            let columns = self.columns.iter().map(|(column, _)| column.evaluate(rows)?.into_array(rows.num_rows()));
            rows::batch(&self.schema, columns.collect::<Result<_>>()?, rows.num_rows())
        })
    }
}

#[async_trait]
impl Operator for Projection {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let Delta { removed, added } = self.input.delta(step).await?;
        Ok(Delta { removed: self.apply(&removed, None)?, added: self.apply(&added, Some(&step.failures))? })
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        let on_input = selector.0.iter().filter_map(|(name, limit)| {
            let origin = self.columns[self.schema.index_of(name).ok()?].1.as_ref()?;
            Some((origin.column.clone(), limit.moved(origin.offset.reversed())?))
        });
        self.input.fetch(at, Selector(on_input.collect())).map(|rows| self.apply(&rows?, at.failures.as_ref())).boxed()
    }
}

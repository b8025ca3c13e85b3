//! Some columns of an input stream's current view.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlanBuilder, ident, lit};
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt, stream};
use weir_format::timestamp_type;
use weir_stream::View;

use super::rows::{self, own};
use super::selector::Limit;
use super::step::Source;
use super::{Batches, Delta, Operator, Selector, Step, Version};

pub(crate) const POSITION: [&str; 2] = ["_partition", "_offset"];

pub(super) struct Scan {
    pub source: usize,
    /// The stream's name for each column of `schema`.
    pub columns: Vec<String>,
    pub schema: SchemaRef,
}

impl Scan {
    fn project(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        rows::batch(&self.schema, rows::columns(stored, &self.columns)?, stored.num_rows())
    }

    fn project_all(&self, stored: &[RecordBatch]) -> Result<RecordBatch> {
        rows::joined(&self.schema, stored.iter().map(|batch| self.project(batch)).collect::<Result<Vec<_>>>()?)
    }

    /// The rows that are current now and were stored before the cursor, then those that have been ended since.
    async fn stored<'a>(&self, at: &'a Version, selector: Selector) -> Result<Batches<'a>> {
        let Source { snapshot, cursor, ended_since } = &at.sources[self.source];
        if cursor.highest() == 0 {
            return Ok(stream::empty().boxed());
        }
        let is_past = *cursor != snapshot.end();
        let view = provider_as_source(snapshot.view(View::Current).map_err(own)?);
        let mut plan = LogicalPlanBuilder::scan("input", view, None)?;
        for (name, limit) in &selector.0 {
            let field = self.schema.index_of(name)?;
            let is_date = matches!(limit, Limit::Times(_)) && *self.schema.field(field).data_type() != timestamp_type();
            if let Some(condition) = limit.condition(&self.columns[field])?.filter(|_| !is_date) {
                plan = plan.filter(condition)?;
            }
        }
        if is_past {
            plan = plan.filter(ident(POSITION[1]).lt(lit(cursor.highest() as i64)))?;
        }
        let position = POSITION.into_iter().filter(|name| is_past && !self.columns.iter().any(|it| it == name));
        let plan = plan.project(self.columns.iter().map(String::as_str).chain(position).map(ident))?.build()?;
        let current = execute_stream(at.reader.state.create_physical_plan(&plan).await?, at.reader.task.clone())?;
        if !is_past {
            return Ok(current.boxed());
        }
        let ended = ended_since.get_or_try_init(|| snapshot.ended_since(cursor)).await.map_err(own)?;
        let current = current.map(|batch| cursor.rows_before(&batch?).map_err(own));
        Ok(current.chain(stream::iter(ended.iter().cloned().map(Ok))).boxed())
    }
}

#[async_trait]
impl Operator for Scan {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let stride = &step.strides[self.source];
        Delta { removed: self.project_all(&stride.removed)?, added: self.project_all(&stride.added)? }.cancelled()
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        let stored = stream::once(self.stored(at, selector.clone())).try_flatten();
        stored.map(move |batch| selector.keep(&self.project(&batch?)?)).boxed()
    }
}

//! A table that is read from start to end, afresh for each scan.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::StreamExt;
use futures::stream::BoxStream;
use weir_core::Result;

use crate::{Rows, TableProvider, sql_error};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

struct Rereadable {
    schema: SchemaRef,
    read: Box<dyn Fn() -> BoxStream<'static, Result<RecordBatch>> + Send + Sync>,
}

pub fn streamed_table(
    schema: SchemaRef,
    read: impl Fn() -> Batches + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    table_of_stream(schema, move || futures::stream::iter(read()).boxed()).map_err(sql_error)
}

pub(crate) fn table_of_stream(
    schema: SchemaRef,
    read: impl Fn() -> BoxStream<'static, Result<RecordBatch>> + Send + Sync + 'static,
) -> datafusion::error::Result<Arc<dyn TableProvider>> {
    let partition = Arc::new(Rereadable { schema: schema.clone(), read: Box::new(read) });
    Ok(Arc::new(StreamingTable::try_new(schema, vec![partition])?))
}

impl fmt::Debug for Rereadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rereadable")
    }
}

impl PartitionStream for Rereadable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> Rows {
        let batches = (self.read)().map(|batch| batch.map_err(|error| DataFusionError::External(Box::new(error))));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

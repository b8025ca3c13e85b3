use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use futures::{StreamExt, stream};

use super::{Batches, Delta, Node, Operator, Selector, Step, Version};

/// Of inputs that have the same columns.
pub(super) struct Union(pub Vec<Node>);

#[async_trait]
impl Operator for Union {
    fn schema(&self) -> SchemaRef {
        self.0[0].schema()
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let mut parts = Vec::new();
        for input in &self.0 {
            parts.push(input.delta(step).await?);
        }
        Delta::joined(&self.schema(), parts)
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        stream::iter(&self.0).flat_map(move |input| input.fetch(at, selector.clone())).boxed()
    }
}

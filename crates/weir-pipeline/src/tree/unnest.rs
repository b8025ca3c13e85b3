//! A row for each item of a list, as for the hopping windows that hold a time.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use futures::StreamExt;

use super::{Batches, Delta, Node, Operator, Selector, Step, Version, rows};

const LISTS_AT_ONCE: usize = 2048;

/// The items take the place and the name of their list. Each one's number in it is added as the last column.
pub(super) struct Unnest {
    pub input: Node,
    pub list: usize,
    pub schema: SchemaRef,
    pub keeps_null_lists: bool,
    /// Whether limits on the items can be passed down: only a list of times knows where it came from.
    pub is_of_times: bool,
}

impl Unnest {
    fn apply(&self, input: &RecordBatch, at: &Version) -> Result<RecordBatch> {
        let lists = input.column(self.list).as_list::<i32>();
        if lists.offsets().lengths().sum::<usize>() > at.most_rows {
            return Err(rows::too_many(at.most_rows));
        }
        let (mut parents, mut items, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
        for (row, ends) in lists.value_offsets().windows(2).enumerate() {
            let own = (ends[0] as u32..ends[1] as u32).filter(|_| lists.is_valid(row)).map(Some);
            for (item, number) in own.chain((self.keeps_null_lists && lists.is_null(row)).then_some(None)).zip(0..) {
                parents.push(row as u32);
                items.push(item);
                numbers.push(number);
            }
        }
        let (parents, items) = (UInt32Array::from(parents), UInt32Array::from(items));
        let column = |(index, column): (usize, &Arc<dyn Array>)| match index == self.list {
            true => take(lists.values(), &items, None),
            false => take(column, &parents, None),
        };
        let mut columns = input.columns().iter().enumerate().map(column).collect::<Result<Vec<_>, _>>()?;
        columns.push(Arc::new(UInt32Array::from(numbers)));
        rows::batch(&self.schema, columns, parents.len())
    }
}

#[async_trait]
impl Operator for Unnest {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn delta(&self, step: &Step) -> Result<Delta> {
        let Delta { removed, added } = self.input.delta(step).await?;
        Ok(Delta { removed: self.apply(&removed, &step.old)?, added: self.apply(&added, &step.new)? })
    }

    fn fetch<'a>(&'a self, at: &'a Version, selector: Selector) -> Batches<'a> {
        let is_known = |index| index < self.schema.fields().len() - 1 && (index != self.list || self.is_of_times);
        let on_input = selector.only(|name| self.schema.index_of(name).is_ok_and(is_known));
        rows::in_pieces(self.input.fetch(at, on_input), LISTS_AT_ONCE).map(|rows| self.apply(&rows?, at)).boxed()
    }
}

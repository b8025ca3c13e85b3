//! A hash join is the quick way, and cannot spill. A query whose hash join finds no room starts again with joins that
//! sort and merge, which can.

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigNonZeroUsize;
use datafusion::dataframe::DataFrame;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Rows;

pub(crate) async fn execute(query: DataFrame) -> Result<Rows> {
    let plan = query.create_physical_plan().await?;
    let has_hash_join = plan.exists(|node| Ok(node.is::<HashJoinExec>()))?;
    let mut rows = execute_stream(plan, query.task_ctx().into())?;
    if !has_hash_join {
        return Ok(rows);
    }
    let schema = rows.schema();
    let either = async move {
        match rows.next().await {
            Some(Err(error)) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                drop(rows);
                Ok::<_, DataFusionError>(by_merging(query)?.execute_stream().await?.boxed())
            }
            first => Ok(stream::iter(first).chain(rows).boxed()),
        }
    };
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, stream::once(either).try_flatten())))
}

fn by_merging(query: DataFrame) -> Result<DataFrame> {
    let (mut state, plan) = query.into_parts();
    let options = state.config_mut().options_mut();
    options.optimizer.prefer_hash_join = false;
    // With one partition, the planner takes a hash join whatever is preferred.
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    // Both sides of each join sort at once, in memory that was shared out for one sort.
    options.execution.batch_size = ConfigNonZeroUsize::try_new(options.execution.batch_size.get().div_ceil(4))?;
    options.execution.sort_spill_reservation_bytes /= 4;
    Ok(DataFrame::new(state, plan))
}

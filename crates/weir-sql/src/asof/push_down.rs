//! DataFusion would push a filter to both sides of a node that it does not know, or to neither.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::AsOfJoin;

/// Applies conditions on the left side before the join. One on the right side would change which row is nearest.
#[derive(Debug)]
pub(crate) struct FilterLeftFirst;

impl OptimizerRule for FilterLeftFirst {
    fn name(&self) -> &str {
        "filter_left_of_asof_join"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
        let Some(join) = AsOfJoin::of(&filter.input) else { return Ok(Transformed::no(plan)) };
        let is_of_left = |it: &Expr| it.column_refs().iter().all(|column| join.left.schema().has_column(column));
        let (before, after): (Vec<_>, Vec<_>) =
            split_conjunction_owned(filter.predicate.clone()).into_iter().partition(is_of_left);
        if before.is_empty() {
            return Ok(Transformed::no(plan));
        }
        let mut join = join.clone();
        join.left = filtered(join.left, before)?;
        filtered(join.into_plan(), after).map(Transformed::yes)
    }
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => LogicalPlanBuilder::from(plan).filter(condition)?.build(),
        None => Ok(plan),
    }
}

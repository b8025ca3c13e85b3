//! DataFusion's optimizer rules, with ours among them.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{FunctionalDependencies, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerConfig, OptimizerRule};

use crate::asof::FilterLeftFirst;
use crate::distinct_texts::CountHashesOfTexts;

pub(crate) fn rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules: Vec<Arc<dyn OptimizerRule + Send + Sync>> = Vec::new();
    for rule in Optimizer::new().rules {
        match rule.name() {
            "eliminate_join" | "replace_distinct_aggregate" | "eliminate_duplicated_expr" | "optimize_projections" => {
                rules.extend([Arc::new(ForgetKeysAtUnnest), rule])
            }
            "push_down_filter" => rules.extend([rule, Arc::new(FilterLeftFirst)]),
            "single_distinct_aggregation_to_group_by" => rules.extend([rule, Arc::new(CountHashesOfTexts)]),
            _ => rules.push(rule),
        }
    }
    rules
}

/// DataFusion takes a key of an unnest's input for a key of its output, and would then drop a `hop` from `group by`.
/// Each rebuilt node brings that back, so this runs before every rule that relies on keys.
#[derive(Debug)]
struct ForgetKeysAtUnnest;

impl OptimizerRule for ForgetKeysAtUnnest {
    fn name(&self) -> &str {
        "forget_keys_at_unnest"
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let mut has_forgotten = false;
        plan.transform_up_with_subqueries(|plan| match plan {
            LogicalPlan::Unnest(mut unnest) if !unnest.schema.functional_dependencies().is_empty() => {
                let schema = Arc::unwrap_or_clone(unnest.schema);
                unnest.schema = Arc::new(schema.with_functional_dependencies(FunctionalDependencies::empty())?);
                has_forgotten = true;
                Ok(Transformed::yes(LogicalPlan::Unnest(unnest)))
            }
            LogicalPlan::Unnest(_) => Ok(Transformed::no(plan)),
            _ if has_forgotten => plan.recompute_schema().map(Transformed::yes),
            _ => Ok(Transformed::no(plan)),
        })
    }
}

//! The as-of join in a logical plan.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result, internal_err, plan_err};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Extension, JoinType, LogicalPlan, Operator, UserDefinedLogicalNodeCore, build_join_schema,
};

/// A left outer join to the one nearest right row. Its columns are the left's, then the right's.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AsOfJoin {
    pub left: LogicalPlan,
    pub right: LogicalPlan,
    /// Left and right keys. Each pair has one type, and so have the times.
    pub on: Vec<(Expr, Expr)>,
    pub left_time: Expr,
    pub right_time: Expr,
    /// `left_time OPERATOR right_time`: one of `>=`, `>`, `<=` and `<`.
    pub operator: Operator,
    schema: DFSchemaRef,
}

impl AsOfJoin {
    pub fn try_new(
        left: LogicalPlan,
        right: LogicalPlan,
        on: Vec<(Expr, Expr)>,
        times: (Expr, Expr),
        operator: Operator,
    ) -> Result<Self> {
        let coerce = |(of_left, of_right): (Expr, Expr)| {
            let types = (of_left.get_type(left.schema())?, of_right.get_type(right.schema())?);
            let Some(common) = comparison_coercion(&types.0, &types.1) else {
                return plan_err!(
                    "the as-of join cannot compare {of_left} ({}) with {of_right} ({})",
                    types.0,
                    types.1
                );
            };
            Ok((
                of_left.unalias().cast_to(&common, left.schema())?,
                of_right.unalias().cast_to(&common, right.schema())?,
            ))
        };
        let (on, (left_time, right_time)) = (on.into_iter().map(coerce).collect::<Result<_>>()?, coerce(times)?);
        let schema = Arc::new(build_join_schema(left.schema(), right.schema(), &JoinType::Left)?);
        Ok(Self { left, right, on, left_time, right_time, operator, schema })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }

    /// The keys, then the times.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (&Expr, &Expr)> {
        self.on.iter().map(|(left, right)| (left, right)).chain([(&self.left_time, &self.right_time)])
    }
}

impl PartialOrd for AsOfJoin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let parts = |join: &Self| (join.left.clone(), join.right.clone(), join.expressions(), join.operator);
        parts(self).partial_cmp(&parts(other))
    }
}

impl UserDefinedLogicalNodeCore for AsOfJoin {
    fn name(&self) -> &str {
        "AsOfJoin"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.left, &self.right]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    /// Left and right in turn: the keys, then the times.
    fn expressions(&self) -> Vec<Expr> {
        self.pairs().flat_map(|(left, right)| [left.clone(), right.clone()]).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "AsOfJoin: {} {} {}", self.left_time, self.operator, self.right_time)?;
        self.on.iter().try_for_each(|(left, right)| write!(f, ", {left} = {right}"))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let mut on: Vec<_> = exprs.as_chunks().0.iter().cloned().map(|[left, right]| (left, right)).collect();
        match (<[_; 2]>::try_from(inputs), on.pop()) {
            (Ok([left, right]), Some(times)) => Self::try_new(left, right, on, times, self.operator),
            _ => internal_err!("an as-of join has two inputs and two times"),
        }
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        let width = self.left.schema().fields().len();
        let (left, right): (Vec<_>, Vec<_>) = output_columns.iter().partition(|index| **index < width);
        Some(vec![left, right.into_iter().map(|index| index - width).collect()])
    }
}

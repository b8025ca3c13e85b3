//! DataFusion does not plan `asof join`. It is given a left join with a marked condition, which is replaced after.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::utils::{find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, JoinType, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, JoinConstraint, JoinOperator, TableWithJoins};
use weir_core::Error;

use super::AsOfJoin;
use crate::statement;

const MARK: &str = "match_condition";
const USAGE: &str = "a asof join b match_condition (a.time >= b.time) on a.key = b.key";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct MatchCondition;

impl ScalarUDFImpl for MatchCondition {
    fn name(&self) -> &str {
        MARK
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("`{MARK}` belongs to an as-of join: write {USAGE}")
    }
}

pub(crate) fn mark_joins(from: &mut TableWithJoins) -> weir_core::Result<()> {
    for join in &mut from.joins {
        let JoinOperator::AsOf { match_condition, constraint } = &join.join_operator else { continue };
        let mut on = statement::expression(&format!("{MARK}()"))?;
        if let ast::Expr::Function(ast::Function { args: ast::FunctionArguments::List(list), .. }) = &mut on {
            list.args.push(FunctionArg::Unnamed(match_condition.clone().into()));
        }
        match constraint {
            JoinConstraint::None => {}
            JoinConstraint::On(keys) => {
                on = ast::Expr::BinaryOp { left: on.into(), op: ast::BinaryOperator::And, right: keys.clone().into() };
            }
            _ => return Err(Error::invalid("an as-of join takes its keys from `on`").hint(format!("write {USAGE}"))),
        }
        join.join_operator = JoinOperator::Left(JoinConstraint::On(on));
    }
    Ok(())
}

pub(crate) fn plan_marked_join(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(join) = &plan else { return Ok(Transformed::no(plan)) };
    let conditions = join.filter.as_ref().map(split_conjunction).unwrap_or_default();
    let (matching, keys) = match conditions.split_first() {
        Some((Expr::ScalarFunction(mark), keys)) if mark.name() == MARK && join.join_type == JoinType::Left => {
            (mark.args.first(), keys)
        }
        _ => return Ok(Transformed::no(plan)),
    };
    // A comparison of the two sides, turned so that the left one comes first.
    let comparison = |condition: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let sides = find_valid_equijoin_key_pair(left, right, join.left.schema(), join.right.schema()).ok()??;
        let operator = if sides.0 == **left { *op } else { op.swap()? };
        Some((sides, operator))
    };
    let Some((times, operator @ (Operator::GtEq | Operator::Gt | Operator::LtEq | Operator::Lt))) =
        matching.and_then(comparison)
    else {
        return plan_err!("`{MARK}` must compare a time of each side with >=, >, <= or <, as in {USAGE}");
    };
    let on = keys.iter().filter(|key| ***key != lit(true)).map(|key| match comparison(key) {
        Some((sides, Operator::Eq)) => Ok(sides),
        _ => plan_err!("`on` of an as-of join takes only equal keys of the two sides; move `{key}` to a `where`"),
    });
    let on = on.collect::<Result<_>>()?;
    let [left, right] = [&join.left, &join.right].map(|side| Arc::as_ref(side).clone());
    Ok(Transformed::yes(AsOfJoin::try_new(left, right, on, times, operator)?.into_plan()))
}

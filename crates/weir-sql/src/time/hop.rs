//! Hopping windows: `hop` stands in the query, and the plan unnests `hop_starts` in its place.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue, UnnestOptions, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::HOP_STARTS;
use super::arguments::*;

const HOP: &str = "hop";
const PARAMETERS: [(&str, Kind); 3] = [("size", Kind::Interval), ("slide", Kind::Interval), ("time", Kind::Time)];
/// A row is copied into each of its windows. This allows a day that slides by the minute.
const MOST_WINDOWS: i64 = 1440;

fn size_and_slide(size: Option<&ScalarValue>, slide: Option<&ScalarValue>) -> Result<(i64, i64)> {
    let (size, slide) = (interval_micros("size", size)?, interval_micros("slide", slide)?);
    if slide > size {
        return plan_err!("in hop(size, slide, time), `slide` is longer than `size`, which would leave rows out");
    }
    if size > slide.saturating_mul(MOST_WINDOWS) {
        return plan_err!("in hop(size, slide, time), `size` may be at most {MOST_WINDOWS} times `slide`");
    }
    Ok((size, slide))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Hop;

impl ScalarUDFImpl for Hop {
    fn name(&self) -> &str {
        HOP
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        coerce("hop(size, slide, time)", &PARAMETERS, given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(time_type())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        misplaced()
    }
}

fn misplaced<T>() -> Result<T> {
    plan_err!("`hop` belongs in a query's select list or `group by`; select it in a subquery, and use that column")
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct HopStarts;

impl ScalarUDFImpl for HopStarts {
    fn name(&self) -> &str {
        HOP_STARTS
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        coerce("hop_starts(size, slide, time)", &PARAMETERS, given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(time_list_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (size, slide) = size_and_slide(constant(&call.args[0]), constant(&call.args[1]))?;
        let (mut starts, mut lengths) = (Vec::new(), Vec::with_capacity(call.number_rows));
        for time in times(&call.args[2].to_array(call.number_rows)?) {
            let before = starts.len();
            if let Some(time) = time {
                let windows = time.saturating_sub(size).div_euclid(slide) + 1..=time.div_euclid(slide);
                starts.extend(windows.map(|window| window * slide));
            }
            lengths.push(starts.len() - before);
        }
        time_lists(starts.into(), lengths)
    }
}

fn hop_arguments(expr: &Expr) -> Option<&[Expr]> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == HOP => Some(&call.args),
        _ => None,
    }
}

/// Gives the node an input with a row for each window, and reads the window's start from there.
pub(crate) fn expand_hops(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let column_for = |call: &Expr| Column::from_name(call.schema_name().to_string());
    let mut calls = Vec::new();
    plan.apply_expressions(|expr| {
        expr.apply(|expr| {
            calls.extend(hop_arguments(expr).map(|arguments| (column_for(expr), arguments.to_vec())));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    if calls.is_empty() {
        return Ok(Transformed::no(plan));
    }
    if !matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return misplaced();
    }
    let mut input = LogicalPlanBuilder::from(plan.inputs()[0].clone());
    // A call that is written twice, or that a node below has expanded, means the same window.
    for (column, arguments) in calls.into_iter().rev() {
        if !input.schema().has_column(&column) {
            let literal = |index: usize| arguments.get(index).and_then(Expr::as_literal);
            size_and_slide(literal(0), literal(1))?;
            let starts = ScalarUDF::from(HopStarts).call(arguments).alias(&column.name);
            let columns = input.schema().columns().into_iter().map(Expr::Column).chain([starts]);
            let options = UnnestOptions::new().with_preserve_nulls(false);
            input = input.project(columns)?.unnest_column_with_options(column, options)?;
        }
    }
    let (names, input) = (NamePreserver::new(&plan), input.build()?);
    let plan = plan.map_children(|_| Ok(Transformed::yes(input.clone())))?.data;
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let replaced = expr.transform_down(|expr| match hop_arguments(&expr) {
            Some(_) => Ok(Transformed::yes(Expr::Column(column_for(&expr)))),
            None => Ok(Transformed::no(expr)),
        })?;
        Ok(replaced.update_data(|expr| name.restore(expr)))
    })
}

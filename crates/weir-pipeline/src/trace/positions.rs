//! Rewrites a query so that each of its rows comes once for every row of one scan that it is made from, with that
//! row's position.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{NullEquality, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::{greatest, least};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, Window,
    WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, ident,
};
use indexmap::IndexSet;

use crate::tree::POSITION;

pub(super) const FROM: [&str; 2] = ["_from_partition", "_from_offset"];
/// In the rows that a window function read, what they are ordered by.
const ORDER: &str = "_from_order";

/// The table of each scan, in order.
pub(super) fn scanned(plan: &LogicalPlan) -> Vec<String> {
    match plan {
        LogicalPlan::TableScan(scan) => vec![scan.table_name.table().to_owned()],
        other => other.inputs().into_iter().flat_map(scanned).collect(),
    }
}

pub(super) fn columns_of(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}

fn projected(input: LogicalPlan, exprs: impl Iterator<Item = Expr>) -> Result<LogicalPlan> {
    let positions = FROM.map(|name| input.schema().qualified_field_with_unqualified_name(name).map(Expr::from));
    let exprs = exprs.map(Ok).chain(positions).collect::<Result<_>>()?;
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
}

/// `None` if the scan's rows only keep others out.
pub(super) fn with_positions(plan: &LogicalPlan, mut scan: usize) -> Result<Option<LogicalPlan>> {
    if let LogicalPlan::TableScan(table) = plan {
        let own = columns_of(plan).chain([0, 1].map(|part| ident(POSITION[part]).alias(FROM[part])));
        return LogicalPlanBuilder::scan(table.table_name.clone(), table.source.clone(), None)?
            .project(own)?
            .build()
            .map(Some);
    }
    let (inputs, mut side) = (plan.inputs(), 0);
    while let Some(later) = scan.checked_sub(scanned(inputs[side]).len()) {
        (scan, side) = (later, side + 1);
    }
    let Some(marked) = with_positions(inputs[side], scan)? else { return Ok(None) };
    let same_values = || {
        let plain = inputs[side].schema().iter().filter(|(_, field)| !field.data_type().is_nested());
        plain.map(|column| (Expr::from(column), Expr::from(column))).collect()
    };
    let wider = match plan {
        LogicalPlan::Projection(projection) => return projected(marked, projection.expr.iter().cloned()).map(Some),
        LogicalPlan::Union(union) => {
            let named = columns_of(inputs[side]).zip(union.schema.iter()).map(|(column, (owner, field))| {
                Ok(column.cast_to(field.data_type(), marked.schema())?.alias_qualified(owner.cloned(), field.name()))
            });
            let named = named.collect::<Result<Vec<_>>>()?;
            return projected(marked, named.into_iter()).map(Some);
        }
        LogicalPlan::Join(join) => match (join.join_type, side) {
            (JoinType::LeftAnti, 1) | (JoinType::RightAnti, 0) => return Ok(None),
            (JoinType::LeftMark, 1) | (JoinType::RightMark, 0) => {
                let matching = LogicalPlan::Join(Join { join_type: JoinType::Inner, ..join.clone() });
                with_input(with_input(matching, 1 - side, plan.clone())?, side, marked)?
            }
            (JoinType::LeftSemi, 1) | (JoinType::RightSemi, 0) => {
                with_input(LogicalPlan::Join(Join { join_type: JoinType::Inner, ..join.clone() }), side, marked)?
            }
            _ => with_input(plan.clone(), side, marked)?,
        },
        LogicalPlan::Aggregate(aggregate) if !matches!(aggregate.group_expr.first(), Some(Expr::GroupingSet(_))) => {
            rejoined(plan.clone(), marked, columns_of(plan).zip(aggregate.group_expr.iter().cloned()).collect(), None)?
        }
        LogicalPlan::Window(window) => with_frames(window, marked)?,
        // These choose among all of their input's rows.
        LogicalPlan::Limit(_) => rejoined(plan.clone(), marked, same_values(), None)?,
        LogicalPlan::Extension(_) if side == 1 => rejoined(plan.clone(), marked, same_values(), None)?,
        LogicalPlan::Sort(sort) if sort.fetch.is_some() => rejoined(plan.clone(), marked, same_values(), None)?,
        LogicalPlan::Sort(_) => marked,
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Unnest(_) | LogicalPlan::Extension(_) => {
            with_input(plan.clone(), side, marked)?
        }
        _ => return plan_err!("it has grouping sets, or is recursive"),
    };
    projected(wider, columns_of(plan)).map(Some)
}

fn with_input(plan: LogicalPlan, side: usize, input: LogicalPlan) -> Result<LogicalPlan> {
    let mut places = 0..;
    let swapped =
        plan.map_children(|old| Ok(Transformed::yes(if places.next() == Some(side) { input.clone() } else { old })));
    swapped?.data.recompute_schema()
}

/// Each row of `whole` with each of `marked` that agrees with it `on` some values. `range` has a value of `marked`,
/// the least and the most that it may be, and when it may be null.
fn rejoined(
    whole: LogicalPlan,
    marked: LogicalPlan,
    on: Vec<(Expr, Expr)>,
    range: Option<[Expr; 4]>,
) -> Result<LogicalPlan> {
    let name = |part: usize| format!("_from_key_{part}");
    let keys = on.iter().enumerate().map(|(part, (_, theirs))| theirs.clone().unalias().alias(name(part)));
    let right = projected(marked, keys.chain(range.iter().map(|[order, ..]| order.clone().alias(ORDER))))?;
    let join = Join::try_new(
        Arc::new(whole),
        Arc::new(right),
        on.into_iter().enumerate().map(|(part, (own, _))| (own, ident(name(part)))).collect(),
        range.map(|[_, first, last, has_nulls]| {
            ident(ORDER).between(first, last).or(ident(ORDER).is_null().and(has_nulls))
        }),
        JoinType::Inner,
        JoinConstraint::On,
        NullEquality::NullEqualsNull,
        false,
    );
    join.map(LogicalPlan::Join)
}

/// The rows that a call reads. `None` for one that only numbers or marks its own row.
fn frame_of(WindowFunction { fun, params }: &WindowFunction) -> Option<WindowFrame> {
    let rows = |count: i64| ScalarValue::UInt64(Some(count.unsigned_abs()));
    let stated = params.args.get(1).and_then(|it| i64::try_from(it.as_literal()?.clone()).ok()).unwrap_or(1);
    let ahead = match (fun, fun.name()) {
        (WindowFunctionDefinition::AggregateUDF(_), _) | (_, "first_value" | "last_value" | "nth_value") => {
            return Some(params.window_frame.clone());
        }
        (_, "lead") => stated,
        (_, "lag") => stated.saturating_neg(),
        _ => return None,
    };
    // One that skips nulls may go any distance.
    let skips = params.null_treatment == Some(NullTreatment::IgnoreNulls);
    let reach = |count: i64| if skips && count != 0 { ScalarValue::UInt64(None) } else { rows(count) };
    let (start, end) =
        (WindowFrameBound::Preceding(reach(ahead.min(0))), WindowFrameBound::Following(reach(ahead.max(0))));
    Some(WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end))
}

/// A row is made from those of its partition that lie between it and the ends of its frames.
fn with_frames(window: &Window, marked: LogicalPlan) -> Result<LogicalPlan> {
    let call = |expr: &Expr| match expr.clone().unalias() {
        Expr::WindowFunction(call) => Some(*call),
        _ => None,
    };
    let (calls, whole) =
        (Vec::from_iter(window.window_expr.iter().filter_map(call)), LogicalPlan::Window(window.clone()));
    let Some(WindowFunctionParams { partition_by, order_by, .. }) = calls.first().map(|call| &call.params) else {
        return plan_err!("a window has no function");
    };
    let is_shared = |part: &&Expr| calls.iter().all(|call| call.params.partition_by.contains(part));
    let mut on: Vec<_> = partition_by.iter().filter(is_shared).map(|it| (it.clone().unalias(), it.clone())).collect();
    let is_alike = calls.iter().all(|it| (&it.params.partition_by, &it.params.order_by) == (partition_by, order_by));
    let Some(order) = order_by.first().filter(|_| is_alike).map(|sort| sort.expr.clone().unalias()) else {
        return rejoined(whole, marked, on, None);
    };
    let (mut ends, mut firsts, mut lasts) = (Vec::new(), vec![order.clone()], vec![order.clone()]);
    let mut nulls = vec![order.clone().is_null()];
    // The optimiser would take a call that comes twice out of the window, where it cannot run.
    for window_frame in calls.iter().filter_map(frame_of).collect::<IndexSet<_>>() {
        let figures = [
            (min_udaf(), order.clone(), &mut firsts),
            (max_udaf(), order.clone(), &mut lasts),
            (max_udaf(), order.clone().is_null(), &mut nulls),
        ];
        for (function, of, found) in figures {
            let (mut end, name) = (WindowFunction::new(function, vec![of]), format!("_from_end_{}", ends.len()));
            (end.params.partition_by, end.params.order_by) = (partition_by.clone(), order_by.clone());
            end.params.window_frame = window_frame.clone();
            found.push(ident(&name));
            ends.push(Expr::from(end).alias(name));
        }
    }
    if ends.is_empty() {
        on.extend(order_by.iter().map(|sort| (sort.expr.clone().unalias(), sort.expr.clone())));
        return rejoined(whole, marked, on, None);
    }
    let whole = LogicalPlanBuilder::from(whole).window(ends)?.build()?;
    rejoined(whole, marked, on, Some([order, least(firsts), greatest(lasts), greatest(nulls)]))
}

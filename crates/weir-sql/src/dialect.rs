//! The steps before and after DataFusion's planner that give it the SQL it lacks.

use std::ops::ControlFlow;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Select, Statement, TableFactor, VisitMut, VisitorMut};
use weir_core::{Error, Result};

use crate::{asof, sql_error, time};

pub(crate) fn before_planning(statement: &mut Statement) -> Result<()> {
    statement.visit(&mut Syntax).break_value().map_or(Ok(()), Err)
}

struct Syntax;

impl VisitorMut for Syntax {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(select.from.iter_mut().try_for_each(asof::mark_joins))
    }

    /// A number would lose digits on its way to a decimal as a double, and PostgreSQL's drivers write bytes in hex.
    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        use ast::DataType::{Bytea, Dec, Decimal, Numeric};
        if let ast::Expr::Cast { expr: operand, data_type, .. } = expr
            && let ast::Expr::Value(literal) = &mut **operand
        {
            match (&literal.value, data_type) {
                (ast::Value::Number(digits, _), Numeric(_) | Decimal(_) | Dec(_)) if !digits.contains(['e', 'E']) => {
                    literal.value = ast::Value::SingleQuotedString(digits.clone());
                }
                (ast::Value::SingleQuotedString(text), Bytea) if let Some(digits) = text.strip_prefix("\\x") => {
                    literal.value = ast::Value::HexStringLiteral(digits.to_owned());
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> ControlFlow<Error> {
        flow(match relation {
            TableFactor::NestedJoin { table_with_joins, .. } => asof::mark_joins(table_with_joins),
            _ => time::table_as_query(relation),
        })
    }
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub(crate) fn after_planning(plan: LogicalPlan) -> Result<LogicalPlan> {
    // `hop` adds a column, which the nodes above it must learn of.
    let mut has_new_columns = false;
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        check_windows(&plan)?;
        let expanded = time::expand_hops(plan)?;
        has_new_columns |= expanded.transformed;
        let plan = if has_new_columns { Transformed::yes(expanded.data.recompute_schema()?) } else { expanded };
        plan.transform_data(asof::plan_marked_join)
    });
    Ok(rewritten.map_err(sql_error)?.data)
}

fn check_windows(plan: &LogicalPlan) -> datafusion::error::Result<()> {
    let LogicalPlan::Window(window) = plan else { return Ok(()) };
    for expr in &window.window_expr {
        expr.apply(|expr| {
            match expr {
                Expr::WindowFunction(call) if call.fun.name() == time::SESSION_START => {
                    time::check_session(&call.params)?
                }
                Expr::WindowFunction(call) if call.fun.name() == time::DEADBAND => time::check_deadband(&call.params)?,
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(())
}

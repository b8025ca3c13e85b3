//! Plans `gap_fill(...)` in FROM as `lead`, `gap_steps` and an unnest.

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, ExprSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::functions_window::expr_fn::lead;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ScalarUDF, binary_expr, cast,
    ident, lit, when,
};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, ObjectName, TableFactor};
use weir_core::text;

use super::arguments::{Kind, interval_micros, interval_of, time_type};
use super::gap_steps::{GapSteps, every_and_max_gap};
use crate::statement;

pub(crate) const IS_FILLED: &str = "is_filled";
const NAME: &str = "gap_fill";
const USAGE: &str = "gap_fill(TABLE or (QUERY), time => COLUMN, every => INTERVAL [, by =>, fill =>, max_gap =>])";
const OPTIONS: [&str; 5] = ["time", "every", "by", "fill", "max_gap"];
const DEFAULT_STEPS: i64 = 1000;
const STEP: &str = "_gap_step";

fn is_gap_fill(name: &ObjectName) -> bool {
    name.to_string().eq_ignore_ascii_case(NAME)
}

fn arguments(relation: &TableFactor) -> Option<&[FunctionArg]> {
    match relation {
        TableFactor::Table { name, args: Some(call), .. } if is_gap_fill(name) => Some(&call.args),
        _ => None,
    }
}

/// The query whose gaps `relation` fills, if it is a call of `gap_fill`.
pub(crate) fn gap_fill_input(relation: &TableFactor) -> Option<&ast::Query> {
    match arguments(relation)?.first()? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(query))) => Some(query),
        _ => None,
    }
}

/// A table's name parses as a column's there, and so would not be looked up.
pub(crate) fn table_as_query(relation: &mut TableFactor) -> weir_core::Result<()> {
    if let TableFactor::Table { name, args: Some(call), .. } = relation
        && is_gap_fill(name)
        && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(input))) = call.args.first_mut()
        && matches!(input, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_))
    {
        *input = statement::expression(&format!("(select * from {input})"))?;
    }
    Ok(())
}

#[derive(Debug)]
pub(super) struct GapFill;

impl RelationPlanner for GapFill {
    fn plan_relation(&self, relation: TableFactor, sql: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        let (Some(arguments), TableFactor::Table { alias, .. }) = (arguments(&relation), &relation) else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let subquery =
            Box::new(gap_fill_input(&relation).ok_or_else(|| plan_datafusion_err!("write {USAGE}"))?.clone());
        let input = sql.plan(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })?;
        let plan = Filling::read(&arguments[1..], input.schema(), sql)?.plan(input)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fill {
    Null,
    Previous,
    Linear,
}

struct Filling {
    time: Column,
    by: Vec<Column>,
    every_micros: i64,
    max_gap_micros: i64,
    fill: Fill,
}

/// The named arguments, in the order of `OPTIONS`.
fn options(arguments: &[FunctionArg]) -> Result<[Option<&ast::Expr>; 5]> {
    let mut given = [None; 5];
    for argument in arguments {
        let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument else {
            return plan_err!("write {USAGE}");
        };
        let Some(index) = OPTIONS.iter().position(|option| name.value.eq_ignore_ascii_case(option)) else {
            return plan_err!("gap_fill has no argument `{name}`; {}", text::suggest(&name.value, OPTIONS));
        };
        if given[index].replace(value).is_some() {
            return plan_err!("gap_fill is given `{name}` twice");
        }
    }
    Ok(given)
}

impl Filling {
    fn read(arguments: &[FunctionArg], input: &DFSchema, sql: &mut dyn RelationPlannerContext) -> Result<Self> {
        let [Some(time), Some(every), by, fill, max_gap] = options(arguments)? else {
            return plan_err!("gap_fill needs `time` and `every`: write {USAGE}");
        };
        if input.has_column_with_unqualified_name(IS_FILLED) {
            return plan_err!("gap_fill adds the column `{IS_FILLED}`, which its input already has; rename that one");
        }
        let mut planned = |expr: &ast::Expr| sql.sql_to_expr(expr.clone(), input);
        let every = planned(every)?;
        let max_gap = match max_gap {
            Some(given) => planned(given)?,
            None => lit(interval_of(interval_micros("every", every.as_literal())?.saturating_mul(DEFAULT_STEPS))),
        };
        let (every_micros, max_gap_micros) = every_and_max_gap(every.as_literal(), max_gap.as_literal())?;
        let fill = fill.map_or(Ok(lit("null")), &mut planned)?;
        let fill = match fill.as_literal().map(|fill| fill.to_string().to_lowercase()).as_deref() {
            Some("null") => Fill::Null,
            Some("previous") => Fill::Previous,
            Some("linear") => Fill::Linear,
            _ => return plan_err!("in gap_fill, `fill` must be 'null', 'previous' or 'linear'"),
        };
        let mut column = |expr: &ast::Expr| match planned(expr)? {
            Expr::Column(column) => Ok(Column::from(input.qualified_field_from_column(&column)?)),
            _ => plan_err!("in gap_fill, `time` and `by` name columns of its input, and `{expr}` is not one"),
        };
        let time = column(time)?;
        let by = match by {
            Some(ast::Expr::Tuple(names)) => names.iter().map(column).collect::<Result<_>>()?,
            one => Vec::from_iter(one.map(column).transpose()?),
        };
        let time_given = input.field_from_column(&time)?.data_type();
        if time_given.is_string() || Kind::Time.coerce(time_given).is_none() || by.contains(&time) {
            return plan_err!(
                "in gap_fill, `time` must be a timestamp that is not in `by`, and `{}` is not",
                time.name
            );
        }
        Ok(Self { time, by, every_micros, max_gap_micros, fill })
    }

    /// What Weir says of a stored record, such as `_offset`, is not true of one that is made up.
    fn fill_of(&self, column: &Column, data_type: &DataType) -> Fill {
        match self.fill {
            _ if column.name.starts_with('_') => Fill::Null,
            Fill::Linear if !data_type.is_numeric() => Fill::Previous,
            fill => fill,
        }
    }

    fn plan(&self, input: LogicalPlan) -> Result<LogicalPlan> {
        let schema = input.schema().clone();
        let mut leads = Vec::new();
        let mut next = |column: &Column| -> Result<Expr> {
            let call = lead(column.clone().into(), Some(1), None)
                .partition_by(self.by.iter().cloned().map(Expr::Column).collect())
                .order_by(vec![Expr::Column(self.time.clone()).sort(true, false)])
                .build()?;
            let result = ident(call.schema_name().to_string());
            leads.push(call);
            Ok(result)
        };
        let (time, next_time) = (Expr::Column(self.time.clone()).cast_to(&time_type(), &schema)?, next(&self.time)?);
        let is_filled = binary_expr(ident(STEP), Operator::IsDistinctFrom, time.clone());
        let micros = |time: &Expr| cast(cast(time.clone(), time_type()), DataType::Int64);
        let since_row = |later: &Expr| cast(micros(later) - micros(&time), DataType::Float64);

        let mut outputs = Vec::new();
        for (column, field) in schema.columns().into_iter().zip(schema.fields()) {
            let value = Expr::Column(column.clone());
            let filled = match self.fill_of(&column, field.data_type()) {
                _ if column == self.time => Some(ident(STEP)),
                _ if self.by.contains(&column) => None,
                Fill::Previous => None,
                Fill::Null => {
                    let null = lit(ScalarValue::try_from(field.data_type())?);
                    Some(when(is_filled.clone(), null).otherwise(value.clone())?)
                }
                Fill::Linear => {
                    let [from, to] = [value.clone(), next(&column)?].map(|it| cast(it, DataType::Float64));
                    let rise = (to - from.clone()) * since_row(&ident(STEP)) / since_row(&next_time);
                    Some(when(is_filled.clone(), from.clone() + rise).otherwise(from)?)
                }
            };
            outputs.push(filled.map_or(value, |filled| filled.alias(&column.name)));
        }
        outputs.push(is_filled.alias(IS_FILLED));

        let [every, max_gap] = [self.every_micros, self.max_gap_micros].map(|micros| lit(interval_of(micros)));
        let steps = ScalarUDF::from(GapSteps).call(vec![time, next_time, every, max_gap]).alias(STEP);
        let windowed = LogicalPlanBuilder::from(input).window(leads)?;
        let columns = windowed.schema().columns().into_iter().map(Expr::Column).chain([steps]);
        windowed.project(columns)?.unnest_column(STEP)?.project(outputs)?.build()
    }
}

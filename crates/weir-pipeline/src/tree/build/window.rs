use std::sync::atomic::AtomicI64;

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{self, Expr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, ident};
use datafusion::physical_planner::create_window_expr;

use super::{Builder, Built, Facts, Traits, name_of, refusal};
use crate::tree::origin::{Offset, interval};
use crate::tree::reach::{Margin, Reach};
use crate::tree::rows;
use crate::tree::window::Window;

fn call_of(expr: &Expr) -> Result<&WindowFunction> {
    match expr {
        Expr::WindowFunction(call) => Ok(call),
        other => Err(refusal(format_args!("{other} is not a window function"))),
    }
}

/// How far the call looks back and ahead, where its rows are in order of time.
fn reach(call: &WindowFunction) -> (Reach, Reach) {
    let (params, none) = (&call.params, Reach::default());
    let rows = |count: i64| Reach { rows: count.unsigned_abs() as usize, ..none };
    let count = |value: &ScalarValue| i64::try_from(value.cast_to(&arrow::datatypes::DataType::Int64).ok()?).ok();
    let second = params.args.get(1).map(Expr::as_literal);
    let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
    let bound = |value: &ScalarValue| match params.window_frame.units {
        _ if value.is_null() => None,
        WindowFrameUnits::Rows => count(value).map(rows),
        WindowFrameUnits::Range => Offset::of(value).map(|length| Reach { micros: length.1, ..none }),
        WindowFrameUnits::Groups => None,
    };
    let name = call.fun.name();
    let reaches = match name {
        "lag" | "lead" => second
            .map_or(Some(1), |it| count(it?))
            .filter(|_| !skips_nulls)
            .map(|count| if (name == "lag") == (count >= 0) { (rows(count), none) } else { (none, rows(count)) }),
        "session_start" => second.flatten().and_then(Offset::of).map(|gap| (Reach { gap: gap.1, ..none }, none)),
        _ if name.ends_with("_value") || matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_)) => {
            let before = match &params.window_frame.start_bound {
                WindowFrameBound::Preceding(value) => bound(value).unwrap_or(Reach::ALL),
                _ => none,
            };
            let after = match &params.window_frame.end_bound {
                WindowFrameBound::Following(value) => bound(value).unwrap_or(Reach::ALL),
                _ => none,
            };
            Some((before, after))
        }
        _ => None,
    };
    reaches.unwrap_or((Reach::ALL, Reach::ALL))
}

impl Builder<'_> {
    pub(super) fn window(&mut self, plan: &logical_expr::Window) -> Result<Built> {
        let input = self.node(&plan.input, true)?;
        let calls = plan.window_expr.iter().map(|call| input.resolve(call, &plan.input)).collect::<Result<_>>()?;
        let (mut built, calls) = self.with_plain_arguments(input, calls, true)?;
        let frame = |call| call_of(call).ok().map(|call| (&call.params.partition_by, &call.params.order_by));
        let mut rest = &calls[..];
        while let Some(first) = rest.first() {
            let alike = rest.iter().take_while(|call| frame(call) == frame(first)).count();
            built = self.functions_over(built, rest.split_off(..alike).unwrap_or_default())?;
        }
        Ok(built)
    }

    fn functions_over(&mut self, mut input: Built, calls: &[Expr]) -> Result<Built> {
        let (params, schema) = (&call_of(&calls[0])?.params, input.node.schema());
        let partition: Vec<_> = params.partition_by.iter().filter_map(name_of).cloned().collect();
        let is_temporal = |name: &&String| input.type_of(name).is_ok_and(|it| rows::is_temporal(&it));
        let ascending = params.order_by.first().filter(|key| key.asc && !key.nulls_first);
        let time = ascending.and_then(|key| name_of(&key.expr)).filter(is_temporal).cloned();
        let is_within_period = partition.iter().any(|name| is_temporal(&name));

        let (mut before, mut after) = (Reach::default(), Reach::default());
        let (mut functions, mut results, mut session_starts) = (Vec::new(), Vec::new(), Vec::new());
        for expr in calls {
            let call = call_of(expr)?;
            let (back, ahead) = if time.is_some() { reach(call) } else { (Reach::ALL, Reach::ALL) };
            let may_read_all = !input.traits.grows || is_within_period;
            if (back.is_unbounded() || ahead.is_unbounded()) && !may_read_all {
                return Err(refusal(format_args!(
                    "{} reads its partition's whole history; order it by time and bound its frame, or partition it by a \
                     window too, such as the day",
                    call.fun.name()
                )));
            }
            (before, after) = (before.and(back), after.and(ahead));
            let (logical, properties) = (DFSchema::try_from(schema.clone())?, self.state.execution_props());
            let function = create_window_expr(expr, &logical, properties, &Default::default())?;
            let session = time.as_ref().filter(|_| back.gap > 0);
            let facts = Facts {
                is_required: session.is_some_and(|time| self.facts[time].is_required),
                complete_at: session.map(|time| ident(time) + interval(back.gap)),
                ..Facts::default()
            };
            let name = self.new_column(call.fun.name(), facts);
            session_starts.extend(session.map(|_| name.clone()));
            results.push((name, function.field()?.data_type().clone()));
            functions.push(function);
        }
        input.visible.extend(results.iter().map(|(name, _)| name.clone()));
        let sums = |expr| call_of(expr).is_ok_and(|it| matches!(it.fun, WindowFunctionDefinition::AggregateUDF(_)));
        let is_inexact =
            input.traits.is_inexact || calls.iter().zip(&results).any(|(it, (_, kind))| sums(it) && kind.is_floating());
        let node = Window {
            schema: rows::schema_of(rows::columns_of(&schema).chain(results)),
            key: input.key.clone(),
            input: input.node,
            margin: AtomicI64::new(Margin::FIRST.0),
            latest: AtomicI64::new(i64::MIN),
            functions,
            partition,
            time,
            before,
            after,
            session_starts,
        };
        let traits = Traits { revises: true, is_inexact, is_loose: false, ..input.traits };
        Ok(Built { node: Box::new(node), traits, ..input })
    }
}

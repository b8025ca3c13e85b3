use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{self, Expr, cast, ident, lit};
use datafusion::physical_expr::aggregate::{LoweredAggregate, LoweredAggregateBuilder};
use weir_format::timestamp_type;

use super::{Builder, Built, Facts, Traits, name_of, refusal};
use crate::tree::aggregate::Aggregate;
use crate::tree::groups::Grouping;
use crate::tree::rows;

/// Functions whose state does not grow with its rows. Any other is computed again from its group's rows.
const MERGEABLE: &str = "count sum avg min max first_value last_value bool_and bool_or bit_and bit_or bit_xor \
                         var var_pop stddev stddev_pop covar_samp covar_pop corr";

fn is_mergeable(function: &LoweredAggregate) -> bool {
    let name = function.aggregate.fun().name();
    !function.aggregate.is_distinct()
        && (name.starts_with("regr_") || MERGEABLE.split_whitespace().any(|it| it == name))
}

impl Builder<'_> {
    pub(super) fn aggregate(&mut self, plan: &logical_expr::Aggregate) -> Result<Built> {
        if plan.group_expr.iter().any(|expr| matches!(expr, Expr::GroupingSet(_))) {
            return Err(refusal("it has grouping sets"));
        }
        let input = self.node(&plan.input, false)?;
        let resolve =
            |exprs: &[Expr]| exprs.iter().map(|it| input.resolve(it, &plan.input)).collect::<Result<Vec<_>>>();
        let (groups, mut calls) = (resolve(&plan.group_expr)?, resolve(&plan.aggr_expr)?);
        let mut labels = plan.schema.fields().iter().map(|field| field.name().as_str());
        let (input, mut visible) =
            self.project(input, labels.by_ref().take(groups.len()).zip(groups).collect(), true)?;
        let mut keys = visible.clone();
        let mut seen = foldhash::HashSet::default();
        keys.retain(|key| seen.insert(key.clone()));

        // The end of a window follows from its start. That of a session or a shift is among the group's rows.
        let ends: Vec<_> =
            keys.iter().filter_map(|key| Some((key.clone(), self.facts[key].complete_at.clone()?))).collect();
        let is_own = |(key, end): &&(String, Expr)| end.column_refs().iter().all(|column| column.name == *key);
        let own_end = ends.iter().find(is_own).map(|(_, end)| end.clone());
        let ends: Vec<_> = ends.iter().filter(|it| !is_own(it)).collect();
        let hidden = ends.first().map(|(_, end)| max(end.clone())).or(calls.is_empty().then(|| min(lit(0))));
        calls.extend(hidden);
        let (input, calls) = self.with_plain_arguments(Built { key: keys.clone(), ..input }, calls, false)?;

        let (schema, mut functions, mut results) = (input.node.schema(), Vec::new(), Vec::new());
        let logical = DFSchema::try_from(schema.clone())?;
        for call in &calls {
            let (properties, planning) = (self.state.execution_props(), Default::default());
            let function = LoweredAggregateBuilder::new(call, &logical, &schema, properties, &planning).build()?;
            let (name, data_type) = (function.aggregate.fun().name(), function.aggregate.field().data_type().clone());
            if function.aggregate.order_sensitivity() == AggregateOrderSensitivity::HardRequirement {
                return Err(refusal(format_args!("{name} needs all its rows in order")));
            }
            let facts = Facts { is_required: name == "count", determined_by: Some(keys.clone()), ..Facts::default() };
            results.push((self.new_column(labels.next().unwrap_or("end"), facts), data_type));
            functions.push(function);
        }
        visible.extend(results.iter().take(plan.aggr_expr.len()).map(|(name, _)| name.clone()));
        let found_end = results.last().filter(|_| !ends.is_empty()).map(|(name, _)| ident(name));
        ends.iter().for_each(|(key, _)| self.facts_mut(key).complete_at.clone_from(&found_end));

        let is_temporal = |key: &&String| input.type_of(key).is_ok_and(|it| rows::is_temporal(&it));
        let window = keys.iter().filter(is_temporal).find(|key| self.facts[*key].is_time);
        let bucket_keys = match window {
            Some(window) => vec![window.clone()],
            None if ends.is_empty() => Vec::new(),
            None => keys.clone(),
        };
        let traits = Traits {
            grows: input.traits.grows && keys.iter().any(|key| is_temporal(&key)),
            revises: true,
            is_inexact: input.traits.is_inexact || results.iter().any(|(_, it)| it.is_floating()),
            is_loose: false,
            ..input.traits.clone()
        };
        let typed =
            keys.iter().map(|key| Ok((key.clone(), input.type_of(key)?))).collect::<Result<Vec<(_, DataType)>>>()?;
        let node = Aggregate {
            bucket_keys: functions.iter().all(is_mergeable).then_some(bucket_keys),
            grouping: Grouping {
                key_schema: rows::schema_of(typed.clone()),
                schema: rows::schema_of(typed.into_iter().chain(results)),
                keys: keys.clone(),
                functions,
            },
            input: input.node,
            buckets: Default::default(),
        };
        let built = Built { node: Box::new(node), visible, key: self.minimal(keys), final_at: None, traits };
        self.ending_at(built, own_end.or(found_end))
    }

    /// Has the rows be complete at `end`, or when they were going to be if that is later.
    pub(super) fn ending_at(&mut self, input: Built, end: Option<Expr>) -> Result<Built> {
        let Some(end) = end else { return Ok(input) };
        let end = match &input.final_at {
            Some(earlier) => datafusion::functions::core::greatest().call(vec![end, ident(earlier)]),
            None if name_of(&end).is_some_and(|it| input.type_of(it).ok() == Some(timestamp_type())) => end,
            None => cast(end, timestamp_type()),
        };
        let (built, mut names) = self.project(input, vec![("end", end)], true)?;
        Ok(Built { final_at: names.pop(), ..built })
    }
}

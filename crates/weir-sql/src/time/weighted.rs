//! The mean of a signal over time, where each reading counts for as long as it held.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};

use super::arguments::*;

const USAGE: &str = "time_weighted_avg(value, time [, 'linear' or 'previous'] [, until])";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct TimeWeightedAvg;

impl AggregateUDFImpl for TimeWeightedAvg {
    fn name(&self) -> &str {
        "time_weighted_avg"
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let mut parameters = vec![("value", Kind::Number), ("time", Kind::Time)];
        if given.len() > 3 || given.get(2).is_some_and(DataType::is_string) {
            parameters.push(("method", Kind::Text));
        }
        if given.len() > parameters.len() {
            parameters.push(("until", Kind::Time));
        }
        coerce(USAGE, &parameters, given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let parts = [
            ("times", DataType::new_list(DataType::Int64, true)),
            ("values", DataType::new_list(DataType::Float64, true)),
            ("until", time_type()),
        ];
        Ok(parts.map(|(part, data_type)| Field::new(format_state_name(call.name, part), data_type, true).into()).into())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("time_weighted_avg does not take `distinct`");
        }
        let has_method = call.expr_fields.get(2).is_some_and(|third| third.data_type().is_string());
        let method = if has_method { literal(&call.exprs[2]).and_then(|it| it.try_as_str()?) } else { Some("linear") };
        let is_linear = match method {
            Some("linear") => true,
            Some("previous") => false,
            _ => return plan_err!("in {USAGE}, the method must be 'linear' or 'previous'"),
        };
        Ok(Box::new(Signal { is_linear, until_argument: 2 + usize::from(has_method), points: Vec::new(), until: None }))
    }
}

/// Keeps every reading, since a later one may fall between any two.
#[derive(Debug)]
struct Signal {
    is_linear: bool,
    until_argument: usize,
    points: Vec<(i64, f64)>,
    until: Option<i64>,
}

impl Signal {
    fn extend_until(&mut self, given: &ArrayRef) {
        self.until = self.until.max(arrow::compute::max(times(given)));
    }

    fn mean(&mut self) -> Option<f64> {
        self.points.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let counted = self.points.partition_point(|(time, _)| self.until.is_none_or(|until| *time <= until));
        let mut instants = self.points[..counted]
            .chunk_by(|a, b| a.0 == b.0)
            .map(|tied| (tied[0].0, tied.iter().map(|(_, value)| value).sum::<f64>() / tied.len() as f64));
        let (start, mut held) = instants.next()?;
        let (mut last, mut area) = (start, 0.);
        for (time, value) in instants {
            let height = if self.is_linear { held.midpoint(value) } else { held };
            area += height * time.abs_diff(last) as f64;
            (last, held) = (time, value);
        }
        let end = self.until.unwrap_or(last);
        if end > last {
            area += held * end.abs_diff(last) as f64;
        }
        Some(if end > start { area / end.abs_diff(start) as f64 } else { held })
    }
}

impl Accumulator for Signal {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let rows = times(&arguments[1]).iter().zip(arguments[0].as_primitive::<Float64Type>());
        self.points.extend(rows.filter_map(|(time, value)| time.zip(value)));
        arguments.get(self.until_argument).into_iter().for_each(|until| self.extend_until(until));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.mean().into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.points.capacity() * size_of::<(i64, f64)>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (times, values): (Vec<_>, Vec<_>) = self.points.iter().copied().unzip();
        let list = |items: ArrayRef| SingleRowListArrayBuilder::new(items).build_list_scalar();
        let until = ScalarValue::try_from_array(&time_array(vec![self.until].into()), 0)?;
        Ok(vec![list(Arc::new(Int64Array::from(times))), list(Arc::new(Float64Array::from(values))), until])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let lists = states[0].as_list::<i32>().iter().zip(states[1].as_list::<i32>().iter());
        for (times, values) in lists.filter_map(|(times, values)| times.zip(values)) {
            let (times, values) = (times.as_primitive::<Int64Type>(), values.as_primitive::<Float64Type>());
            self.points.extend(times.values().iter().copied().zip(values.values().iter().copied()));
        }
        self.extend_until(&states[2]);
        Ok(())
    }
}

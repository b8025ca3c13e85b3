//! Whether a value has moved far enough from the last one that was passed on.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDFImpl};

use super::DEADBAND;
use super::arguments::*;

const USAGE: &str = "deadband(value, width) over (partition by ... order by time)";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Deadband;

impl WindowUDFImpl for Deadband {
    fn name(&self) -> &str {
        DEADBAND
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        coerce(USAGE, &[("value", Kind::Number), ("width", Kind::Number)], given)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), DataType::Boolean, false)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Self))
    }
}

impl PartitionEvaluator for Deadband {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let [values, widths] = [0, 1].map(|index| arguments[index].as_primitive::<Float64Type>());
        let mut passed: Option<f64> = None;
        let verdicts = values.iter().zip(widths).map(|(value, width)| {
            let Some(value) = value else { return false };
            // NaN is no distance from anything, so a change to or from it passes by itself.
            let passes =
                passed.is_none_or(|last| last.is_nan() != value.is_nan() || (value - last).abs() > width.unwrap_or(0.));
            if passes {
                passed = Some(value);
            }
            passes
        });
        Ok(Arc::new(BooleanArray::from(verdicts.collect::<Vec<_>>())))
    }
}

pub(crate) fn check_deadband(call: &WindowFunctionParams) -> Result<()> {
    if call.order_by.is_empty() {
        return plan_err!("a deadband needs its rows in order: write {USAGE}");
    }
    let width = call.args.get(1).and_then(|width| width.as_literal()?.cast_to(&DataType::Float64).ok());
    match width.and_then(|width| f64::try_from(width).ok()) {
        Some(width) if width < 0. => plan_err!("in {USAGE}, `width` cannot be negative"),
        _ => Ok(()),
    }
}

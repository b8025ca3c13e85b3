//! The times that one row stands for once the gap after it is filled.

use arrow::array::TimestampMicrosecondBuilder;
use arrow::array::builder::ArrayBuilder;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature};
use weir_core::text::grouped;

use super::GAP_STEPS;
use super::arguments::*;

/// Allows a day in seconds.
const MOST_STEPS: i64 = 100_000;
/// The lists of one batch are outside the memory pool, so they have a bound of their own.
const MOST_ROWS_AT_ONCE: usize = 20_000_000;

pub(super) fn every_and_max_gap(every: Option<&ScalarValue>, max_gap: Option<&ScalarValue>) -> Result<(i64, i64)> {
    let (every, max_gap) = (interval_micros("every", every)?, interval_micros("max_gap", max_gap)?);
    if max_gap > every.saturating_mul(MOST_STEPS) {
        return plan_err!("`max_gap` may be at most {} times `every`", grouped(MOST_STEPS as u64));
    }
    Ok((every, max_gap))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct GapSteps;

impl ScalarUDFImpl for GapSteps {
    fn name(&self) -> &str {
        GAP_STEPS
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let parameters =
            [("time", Kind::Time), ("next_time", Kind::Time), ("every", Kind::Interval), ("max_gap", Kind::Interval)];
        coerce("gap_steps(time, next_time, every, max_gap)", &parameters, given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(time_list_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (every, max_gap) = every_and_max_gap(constant(&call.args[2]), constant(&call.args[3]))?;
        let (own, next) = (call.args[0].to_array(call.number_rows)?, call.args[1].to_array(call.number_rows)?);
        let (mut steps, mut lengths) = (TimestampMicrosecondBuilder::new(), Vec::with_capacity(call.number_rows));
        for (time, next) in times(&own).iter().zip(times(&next)) {
            let before = steps.len();
            steps.append_option(time);
            if let (Some(time), Some(next)) = (time, next)
                && (1..=max_gap).contains(&next.saturating_sub(time))
            {
                let between = time.div_euclid(every) + 1..=(next - 1).div_euclid(every);
                between.for_each(|step| steps.append_value(step * every));
            }
            if steps.len() > MOST_ROWS_AT_ONCE {
                return exec_err!("gap_fill would add too many rows at once; lengthen `every` or shorten `max_gap`");
            }
            lengths.push(steps.len() - before);
        }
        time_lists(steps.finish(), lengths)
    }
}

//! Session windows: runs of rows with no long pause between them.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDFImpl};

use super::SESSION_START;
use super::arguments::*;

const USAGE: &str = "session_start(time, gap) over (partition by ... order by time)";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct SessionStart;

impl WindowUDFImpl for SessionStart {
    fn name(&self) -> &str {
        SESSION_START
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        coerce(USAGE, &[("time", Kind::Time), ("gap", Kind::Interval)], given)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), time_type(), true)))
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Sessions { gap_micros: interval_micros("gap", literal(&call.input_exprs()[1]))? }))
    }
}

#[derive(Debug)]
struct Sessions {
    gap_micros: i64,
}

impl PartitionEvaluator for Sessions {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let mut start_and_last: Option<(i64, i64)> = None;
        let starts = times(&arguments[0]).iter().map(|time| {
            let time = time?;
            let open = start_and_last.filter(|(_, last)| time.saturating_sub(*last) <= self.gap_micros);
            let start = open.map_or(time, |(start, _)| start);
            start_and_last = Some((start, time));
            Some(start)
        });
        Ok(time_array(starts.collect()))
    }
}

pub(crate) fn check_session(call: &WindowFunctionParams) -> Result<()> {
    match (&call.args[..], call.order_by.first()) {
        ([time, gap], Some(order)) if order.asc && order.expr == *time => {
            interval_micros("gap", gap.as_literal()).map(drop)
        }
        _ => plan_err!("a session's rows must be ordered by its time, ascending: write {USAGE}"),
    }
}

//! The types and constants that the time functions take.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, ListArray, TimestampMicrosecondArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit, TimestampMicrosecondType};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, Signature, Volatility};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;

const ZONE: &str = "UTC";
const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const DAY_MICROS: i64 = 86_400_000_000;

/// Leaves the types to `Usage::coerce`.
pub(super) static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Immutable));

/// The type of every time in a stream.
pub fn time_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(ZONE.into()))
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Time,
    Interval,
    Number,
    Text,
}

impl Kind {
    pub fn coerce(self, given: &DataType) -> Option<DataType> {
        use DataType::*;
        match (self, given) {
            (_, Dictionary(_, values)) => self.coerce(values),
            (Self::Time, Timestamp(..) | Date32 | Date64 | Utf8 | LargeUtf8 | Utf8View | Null) => Some(time_type()),
            (Self::Interval, Interval(_) | Utf8 | LargeUtf8 | Utf8View) => Some(INTERVAL),
            (Self::Number, _) if given.is_numeric() || matches!(given, Boolean | Null) => Some(Float64),
            (Self::Text, Utf8 | LargeUtf8 | Utf8View | Null) => Some(Utf8),
            _ => None,
        }
    }

    fn described(self) -> &'static str {
        match self {
            Self::Time => "a timestamp",
            Self::Interval => "an interval, such as interval '10 minutes'",
            Self::Number => "a number",
            Self::Text => "text",
        }
    }
}

/// The types that a call's arguments are cast to. `usage` is how the manual writes the call.
pub(super) fn coerce(usage: &str, parameters: &[(&str, Kind)], given: &[DataType]) -> Result<Vec<DataType>> {
    if given.len() != parameters.len() {
        return plan_err!("write {usage}");
    }
    let coerced = parameters.iter().zip(given).map(|((name, kind), given)| {
        kind.coerce(given).ok_or_else(|| plan_datafusion_err!("in {usage}, `{name}` must be {}", kind.described()))
    });
    coerced.collect()
}

/// The length of a constant interval, where a day is 24 hours. `name` is the argument's, for errors.
pub fn interval_micros(name: &str, value: Option<&ScalarValue>) -> Result<i64> {
    let Some(Ok(ScalarValue::IntervalMonthDayNano(Some(interval)))) = value.map(|value| value.cast_to(&INTERVAL))
    else {
        return plan_err!("`{name}` must be a constant interval, such as interval '10 minutes'");
    };
    if interval.months != 0 {
        return plan_err!("`{name}` cannot be in months or years, which differ in length; give it in days");
    }
    let micros = i128::from(interval.days) * i128::from(DAY_MICROS) + i128::from(interval.nanoseconds / 1000);
    match i64::try_from(micros) {
        Ok(micros) if micros > 0 && interval.nanoseconds % 1000 == 0 => Ok(micros),
        Ok(_) => plan_err!("`{name}` must be above zero, in whole microseconds"),
        Err(_) => plan_err!("`{name}` is too long"),
    }
}

pub(super) fn interval_of(micros: i64) -> ScalarValue {
    ScalarValue::new_interval_mdn(0, (micros / DAY_MICROS) as i32, micros % DAY_MICROS * 1000)
}

pub(super) fn constant(value: &ColumnarValue) -> Option<&ScalarValue> {
    match value {
        ColumnarValue::Scalar(value) => Some(value),
        ColumnarValue::Array(_) => None,
    }
}

pub(super) fn literal(expr: &Arc<dyn PhysicalExpr>) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

pub(super) fn times(array: &ArrayRef) -> &TimestampMicrosecondArray {
    array.as_primitive::<TimestampMicrosecondType>()
}

pub(super) fn time_array(micros: TimestampMicrosecondArray) -> ArrayRef {
    Arc::new(micros.with_timezone(ZONE))
}

pub(super) fn time_list_type() -> DataType {
    DataType::new_list(time_type(), true)
}

/// Cuts `micros` into lists of the given lengths.
pub(super) fn time_lists(micros: TimestampMicrosecondArray, lengths: Vec<usize>) -> Result<ColumnarValue> {
    let item = Arc::new(Field::new_list_field(time_type(), true));
    let lists = ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), time_array(micros), None)?;
    Ok(ColumnarValue::Array(Arc::new(lists)))
}

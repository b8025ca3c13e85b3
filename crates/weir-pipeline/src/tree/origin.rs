//! How far an expression's time can lie from the column that it was made of. This turns a window into a range to read.

use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};

use super::rows::{NO_TIME, is_temporal};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;

/// The least and the most microseconds. The ends of `i64` stand for no bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Offset(pub i64, pub i64);

impl Offset {
    pub const NONE: Self = Self(0, 0);

    pub fn reversed(self) -> Self {
        let negated = |micros: i64| if micros == i64::MAX { i64::MIN } else { micros.saturating_neg() };
        Self(negated(self.1), negated(self.0))
    }

    pub fn plus(self, other: Self) -> Self {
        let (least, most) = other.widen((self.0, self.1));
        Self(least, most)
    }

    /// Where times can lie that are this far from those in the span.
    pub fn widen(self, (first, last): (i64, i64)) -> (i64, i64) {
        let sum = |time: i64, by: i64, end| if time == end || by == end { end } else { time.saturating_add(by) };
        (sum(first, self.0, i64::MIN), sum(last, self.1, NO_TIME))
    }

    /// The length of a literal interval. A month has no fixed one.
    pub fn of(interval: &ScalarValue) -> Option<Self> {
        let ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano { months, days, nanoseconds })) =
            interval.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok()?
        else {
            return None;
        };
        let length = |month: i64| (i64::from(months) * month + i64::from(days)).saturating_mul(DAY);
        let (short, long, micros) = (length(28), length(31), nanoseconds.div_euclid(1000));
        Some(Self(short.min(long), short.max(long)).plus(Self(micros, micros + i64::from(nanoseconds % 1000 != 0))))
    }
}

pub(super) fn interval(micros: i64) -> Expr {
    lit(ScalarValue::new_interval_mdn(0, (micros / DAY) as i32, micros % DAY * 1000))
}

#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub column: String,
    /// The expression less the column.
    pub offset: Offset,
}

/// A call that puts a time in windows.
struct Binning<'a> {
    call: &'a ScalarFunction,
    time_argument: usize,
    longest: i64,
}

fn binning(expr: &Expr) -> Option<Binning<'_>> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let first = call.args.first()?.as_literal()?;
    let (time_argument, longest) = match call.name() {
        "date_bin" if call.args.iter().skip(2).all(|origin| origin.as_literal().is_some()) => (1, Offset::of(first)?.1),
        "hop_starts" => (2, Offset::of(first)?.1),
        "date_trunc" | "local_bin" => {
            // A local day can be longer, by a change of the clocks.
            let longest = match first.try_as_str()??.to_lowercase().as_str() {
                "second" => 1_000_000,
                "minute" => HOUR / 60,
                "hour" => HOUR,
                "day" => DAY + 2 * HOUR,
                "week" => 8 * DAY,
                "month" => 32 * DAY,
                "quarter" => 93 * DAY,
                "year" => 367 * DAY,
                _ => return None,
            };
            (1, longest)
        }
        _ => return None,
    };
    Some(Binning { call, time_argument, longest })
}

pub(crate) fn origin(expr: &Expr, schema: &Schema) -> Option<Origin> {
    let shifted = |inner: &Expr, by: Offset| {
        let origin = origin(inner, schema)?;
        let is_time = is_temporal(schema.field_with_name(&origin.column).ok()?.data_type());
        is_time.then(|| Origin { offset: origin.offset.plus(by), ..origin })
    };
    let length = |expr: &Expr| Offset::of(expr.as_literal()?);
    if let Some(Binning { call, time_argument, longest }) = binning(expr) {
        return shifted(call.args.get(time_argument)?, Offset(-longest, 0));
    }
    match expr {
        Expr::Column(column) => Some(Origin { column: column.name.clone(), offset: Offset::NONE }),
        Expr::Alias(alias) => origin(&alias.expr, schema),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus, right }) => match length(right) {
            Some(by) => shifted(left, by),
            None => shifted(right, length(left)?),
        },
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right }) => shifted(left, length(right)?.reversed()),
        Expr::ScalarFunction(call) if call.name() == "gap_steps" => {
            shifted(call.args.first()?, Offset(0, length(call.args.get(3)?)?.1))
        }
        // A zone can move a day's start by up to a day either way.
        Expr::Cast(cast) if cast.expr.try_as_col().is_some() => match cast.field.data_type() {
            DataType::Date32 => shifted(&cast.expr, Offset(-2 * DAY, DAY)),
            DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, zone)
                if zone.as_deref().is_none_or(|zone| ["UTC", "+00:00"].contains(&zone)) =>
            {
                shifted(&cast.expr, Offset(0, 1))
            }
            _ => None,
        },
        _ => None,
    }
}

/// If `expr` gives the start of a window, which is then the column `start`: that window's end.
pub(super) fn window_end(expr: &Expr, start: Expr) -> Option<Expr> {
    if let Expr::Cast(cast) = expr {
        let midnight = datafusion::logical_expr::cast(start, weir_format::timestamp_type());
        return (*cast.field.data_type() == DataType::Date32).then(|| midnight + interval(DAY));
    }
    let Binning { call, time_argument, longest } = binning(expr)?;
    if call.name() == "hop_starts" {
        return Some(start + interval(longest));
    }
    let mut next = call.clone();
    *next.args.get_mut(time_argument)? = start + interval(longest);
    next.args.iter().all(|it| it.column_refs().len() <= 1).then_some(Expr::ScalarFunction(next))
}

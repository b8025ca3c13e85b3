//! PostgreSQL's types, as far as Weir's have a match among them.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use pgwire::api::Type;

/// PostgreSQL counts from the year 2000.
pub(crate) const EPOCH_DAYS: i32 = 10_957;
pub(crate) const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// Each with its name in SQL, and its width in bytes where that is fixed.
pub(crate) static TYPES: [(Type, &str, i16); 15] = [
    (Type::BOOL, "boolean", 1),
    (Type::INT2, "smallint", 2),
    (Type::INT4, "integer", 4),
    (Type::INT8, "bigint", 8),
    (Type::FLOAT4, "real", 4),
    (Type::FLOAT8, "double precision", 8),
    (Type::NUMERIC, "numeric", -1),
    (Type::TEXT, "text", -1),
    (Type::BYTEA, "bytea", -1),
    (Type::DATE, "date", 4),
    (Type::TIME, "time without time zone", 8),
    (Type::TIMESTAMP, "timestamp without time zone", 8),
    (Type::TIMESTAMPTZ, "timestamp with time zone", 8),
    (Type::INTERVAL, "interval", 16),
    (Type::JSON, "json", -1),
];

pub(crate) fn name_and_width(wanted: &Type) -> (&'static str, i16) {
    TYPES.iter().find(|(known, ..)| known == wanted).map_or(("text", -1), |(_, name, width)| (name, *width))
}

/// The type that a column is sent as, and the Arrow type to bring it to first.
pub(crate) fn sent_as(data_type: &DataType) -> (Type, DataType) {
    use DataType::*;
    match data_type {
        Boolean => (Type::BOOL, Boolean),
        Int8 | Int16 | UInt8 => (Type::INT2, Int16),
        Int32 | UInt16 => (Type::INT4, Int32),
        Int64 | UInt32 => (Type::INT8, Int64),
        Float16 | Float32 => (Type::FLOAT4, Float32),
        Float64 => (Type::FLOAT8, Float64),
        UInt64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => (Type::NUMERIC, data_type.clone()),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => (Type::BYTEA, Binary),
        Date32 | Date64 => (Type::DATE, Date32),
        Time32(_) | Time64(_) => (Type::TIME, Time64(TimeUnit::Microsecond)),
        Timestamp(_, None) => (Type::TIMESTAMP, Timestamp(TimeUnit::Microsecond, None)),
        Timestamp(_, zone) => (Type::TIMESTAMPTZ, Timestamp(TimeUnit::Microsecond, zone.clone())),
        Duration(_) => (Type::INTERVAL, Duration(TimeUnit::Microsecond)),
        Interval(_) => (Type::INTERVAL, Interval(IntervalUnit::MonthDayNano)),
        Dictionary(_, values) => sent_as(values),
        nested if nested.is_nested() => (Type::JSON, nested.clone()),
        _ => (Type::TEXT, Utf8View),
    }
}

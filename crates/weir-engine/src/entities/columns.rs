//! Attributes' values as columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use weir_context::{Attribute, Datum, Name, Time};
use weir_core::{Context, Result};
use weir_format::timestamp_type;
use weir_sink::FieldType;

const BUILDING: &str = "building a table of entities";

fn type_of(value: &Datum) -> Option<FieldType> {
    Some(match value {
        Datum::Null => return None,
        Datum::Bool(_) => FieldType::Boolean,
        Datum::Number(number) if number.is_i64() => FieldType::Integer,
        Datum::Number(_) => FieldType::Number,
        _ if time_of(value, Time::parse).is_some() => FieldType::Timestamp,
        _ => FieldType::String,
    })
}

pub(super) fn wider(one: FieldType, other: FieldType) -> FieldType {
    match (one, other) {
        _ if one == other => one,
        (FieldType::Integer, FieldType::Number) | (FieldType::Number, FieldType::Integer) => FieldType::Number,
        _ => FieldType::String,
    }
}

/// For each name, the narrowest type that holds all of its values. Any mixture is text.
pub(super) fn types<'a>(attributes: impl Iterator<Item = &'a Attribute>) -> BTreeMap<Name, FieldType> {
    let mut types = BTreeMap::<Name, Option<FieldType>>::new();
    for attribute in attributes {
        let so_far = types.entry(attribute.name.clone()).or_default();
        if *so_far != Some(FieldType::String) {
            *so_far = so_far.iter().copied().chain(type_of(&attribute.value)).reduce(wider);
        }
    }
    types.into_iter().map(|(name, it)| (name, it.unwrap_or_default())).collect()
}

/// A value of another type is null.
pub(super) fn array<'a>(as_type: FieldType, values: impl Iterator<Item = Option<&'a Datum>>) -> Result<ArrayRef> {
    Ok(match as_type {
        FieldType::Boolean => Arc::new(values.map(|it| it?.to_json().as_bool()).collect::<BooleanArray>()),
        FieldType::Integer => Arc::new(values.map(|it| it?.to_json().as_i64()).collect::<Int64Array>()),
        FieldType::Number => Arc::new(values.map(|it| it?.as_f64()).collect::<Float64Array>()),
        FieldType::Timestamp => times(values.map(|it| time_of(it?, Time::parse)))?,
        FieldType::Date => {
            cast(&times(values.map(|it| time_of(it?, Time::parse_date_too)))?, &DataType::Date32).context(BUILDING)?
        }
        FieldType::String => texts(values.map(|it| text_of(it?))),
    })
}

/// Of a text, or of a typed literal.
fn time_of(value: &Datum, parse: fn(&str) -> Option<Time>) -> Option<i64> {
    let is_list = matches!(value, Datum::Json(raw) if raw.get().starts_with('['));
    Some(parse(value.elements().first().filter(|_| !is_list)?.as_str()?)?.micros)
}

fn text_of(value: &Datum) -> Option<String> {
    (*value != Datum::Null).then(|| value.as_str().map_or_else(|| value.to_json().to_string(), str::to_owned))
}

pub(super) fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

pub(super) fn times(values: impl Iterator<Item = Option<i64>>) -> Result<ArrayRef> {
    cast(&values.collect::<Int64Array>(), &timestamp_type()).context(BUILDING)
}

pub(super) fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, it)| (name, it, true))).context(BUILDING)
}

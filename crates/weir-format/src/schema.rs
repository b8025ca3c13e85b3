//! The Arrow type of each contract type.
//!
//! Every field is nullable and widths are ignored: `required` and `i8` are rules, so loosening them changes no
//! stored data.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use weir_contract::{Property, Type};

pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn arrow_field(property: &Property) -> Field {
    Field::new(&property.name, arrow_type(&property.data_type), true)
}

pub fn arrow_type(data_type: &Type) -> DataType {
    match data_type {
        Type::String | Type::Any | Type::FreeObject => DataType::Utf8View,
        Type::Integer(format) if format.range().1 > i64::MAX.into() => DataType::Decimal128(38, 0),
        Type::Integer(_) => DataType::Int64,
        Type::Number { .. } => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Boolean => DataType::Boolean,
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp => timestamp_type(),
        Type::Binary => DataType::Binary,
        Type::Object(members) => DataType::Struct(members.iter().map(arrow_field).collect()),
        Type::Array(item) => DataType::List(Arc::new(Field::new("element", arrow_type(&item.data_type), true))),
        Type::Map { key, value } => {
            let entry = Fields::from(vec![
                Field::new("key", arrow_type(&key.data_type), false),
                Field::new("value", arrow_type(&value.data_type), true),
            ]);
            DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(entry), false)), false)
        }
    }
}

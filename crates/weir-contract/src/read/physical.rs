//! Database type names, for properties whose `logicalType` is absent or says too little.

use crate::{IntegerFormat, Type};

/// The type that a SQL, Avro or Parquet type name stands for, such as `numeric(10, 2)` or `timestamptz`.
pub fn type_of_physical(name: &str) -> Option<Type> {
    let name = name.to_lowercase();
    let mut words = name.split(['(', ')', ',', ' ', '<']).filter(|word| !word.is_empty());
    Some(match words.next()? {
        "decimal" | "numeric" | "number" => {
            let mut digits = words.map_while(|word| word.parse::<u8>().ok());
            match (digits.next(), digits.next().unwrap_or(0)) {
                (Some(precision @ 1..=38), scale) if scale <= precision => Type::Decimal { precision, scale },
                _ => Type::Number { single: false },
            }
        }
        "tinyint" | "smallint" | "int" | "integer" | "bigint" | "long" | "int2" | "int4" | "int8" | "int32"
        | "int64" | "serial" | "bigserial" => Type::Integer(IntegerFormat::I64),
        "float" | "float4" | "float8" | "float32" | "float64" | "real" | "double" => Type::Number { single: false },
        "string" | "text" | "char" | "character" | "varchar" | "varchar2" | "nchar" | "nvarchar" | "uuid" => {
            Type::String
        }
        "bool" | "boolean" => Type::Boolean,
        "date" => Type::Date,
        "time" => Type::Time,
        "timestamp" | "timestamptz" | "timestamp_tz" | "timestamp_ntz" | "datetime" | "datetime2" => Type::Timestamp,
        "binary" | "varbinary" | "blob" | "bytea" | "bytes" => Type::Binary,
        _ => return None,
    })
}

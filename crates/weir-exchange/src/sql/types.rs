//! Database type names, with the ranges and lengths that they imply.

use weir_contract::{IntegerFormat, Property, Type, type_of_physical};

use crate::constraints::literal;

/// Where databases disagree on what a name means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Database {
    Postgres,
    MySql,
    SqlServer,
    /// SQLite, and warehouses such as Snowflake and BigQuery, keep every integer in 64 bits or more.
    Other,
}

/// An unnamed property of the type that `name` stands for, such as `varchar(20)` or `int unsigned`.
pub(crate) fn property_of(name: &str, database: Database) -> Option<Property> {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()).collect();
    let size = words.iter().find_map(|word| word.parse::<u64>().ok());
    let integer = |bits| match database {
        Database::Other => Type::Integer(IntegerFormat::I64),
        _ => Type::Integer(IntegerFormat { signed: !words.contains(&"unsigned"), bits }),
    };
    let first = *words.first()?;
    let data_type = match first {
        _ if name.ends_with("[]") => Type::Array(Box::new(Property::new("", Type::Any))),
        "tinyint" if database == Database::SqlServer => Type::Integer(IntegerFormat { signed: false, bits: 8 }),
        "timestamp" | "rowversion" if database == Database::SqlServer => Type::Binary,
        "tinyint" => integer(8),
        "smallint" | "int2" | "smallserial" | "year" => integer(16),
        "int" | "integer" | "int4" | "mediumint" | "serial" => integer(32),
        "bigint" => integer(64),
        "money" | "smallmoney" => Type::Decimal { precision: 19, scale: 4 },
        "bit" if size.is_none_or(|bits| bits == 1) => Type::Boolean,
        "tinytext" | "mediumtext" | "longtext" | "ntext" | "citext" | "clob" | "bpchar" | "nvarchar2" | "xml"
        | "inet" | "uniqueidentifier" => Type::String,
        "tinyblob" | "mediumblob" | "longblob" | "image" => Type::Binary,
        "smalldatetime" | "datetimeoffset" | "timestamp_ltz" => Type::Timestamp,
        "timetz" => Type::Time,
        "json" | "jsonb" | "variant" => Type::Any,
        _ => type_of_physical(&words.join(" "))?,
    };
    let mut property = Property::new("", data_type);
    match first {
        "uuid" | "uniqueidentifier" => property.limits.format = Some(literal("uuid")),
        _ if property.data_type == Type::String => property.limits.max_size = size,
        _ => {}
    }
    Some(property)
}

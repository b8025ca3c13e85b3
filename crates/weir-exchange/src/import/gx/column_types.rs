//! Expectations that become a property's type or format.

use weir_contract::{IntegerFormat, Type};

use super::Expectation;
use crate::constraints::literal;
use crate::import::arguments::Outcome;
use crate::import::columns::{Columns, NUMBER};
use crate::sql::types::{Database, property_of};

pub(super) const KINDS: [&str; 7] = [
    "column_type_to_be",
    "column_values_to_be_of_type",
    "column_values_to_be_in_type_list",
    "column_values_to_be_dateutil_parseable",
    "column_values_to_be_json_parseable",
    "column_values_to_match_json_schema",
    "column_values_to_match_strftime_format",
];

pub(super) fn set(expectation: &Expectation, columns: &mut Columns) -> Outcome<()> {
    let (name, arguments) = (expectation.column()?, expectation.arguments);
    if !expectation.is_absolute() {
        return Err("a type holds for every row, with no `mostly`, condition or lesser severity".to_owned());
    }
    let (mut format, mut time_format) = (None, None);
    let data_type = match expectation.kind {
        "column_values_to_be_in_type_list" => common_type(&arguments.texts("type_list")?)?,
        "column_values_to_be_dateutil_parseable" => {
            columns.note(Some(name), "any notation that dateutil reads is now a timestamp; state its `format`");
            Type::Timestamp
        }
        "column_values_to_match_strftime_format" => {
            let pattern = jdk_pattern(arguments.text("strftime_format")?)?;
            let data_type = match (pattern.contains("yy"), pattern.contains("HH") || pattern.contains("hh")) {
                (true, true) => Type::Timestamp,
                (true, false) => Type::Date,
                (false, true) => Type::Time,
                (false, false) => return Err("its format has neither a year nor an hour".to_owned()),
            };
            time_format = Some(literal(pattern));
            data_type
        }
        kind if kind.contains("json") => {
            if kind.ends_with("schema") {
                columns.note(Some(name), "the JSON Schema of its values is left out; `weir import` converts one");
            }
            format = Some(literal("json"));
            Type::String
        }
        _ => common_type(&[arguments.text("type_")?])?,
    };
    let property = columns.get(name);
    // A suite says of a column of dates that it holds strings, and that they are dates.
    match (&property.data_type, &data_type) {
        (stated, Type::String) if stated.is_temporal() && format.is_none() => return Ok(()),
        (Type::String, temporal) if temporal.is_temporal() => {}
        (stated, _) if *stated == Type::Any || *stated == data_type => {}
        (stated, _) => return Err(format!("the column is already of type {stated}")),
    }
    property.data_type = data_type;
    property.limits.format = format.or(property.limits.format.take());
    property.notation.time_format = time_format.or(property.notation.time_format.take());
    Ok(())
}

fn common_type(names: &[&str]) -> Outcome<Type> {
    let types: Vec<_> = names.iter().filter_map(|name| type_named(name)).collect();
    match types.first() {
        None => Err(format!("the type `{}` is not known", names.join("`, `"))),
        Some(first) if types.iter().all(|other| other == first) => Ok(first.clone()),
        Some(_) if types.iter().all(Type::is_numeric) => Ok(NUMBER),
        Some(_) if types.iter().all(|it| matches!(it, Type::Date | Type::Timestamp)) => Ok(Type::Timestamp),
        Some(_) => Err("its types have nothing in common".to_owned()),
    }
}

/// A type of Python, NumPy, Spark or a database.
fn type_named(name: &str) -> Option<Type> {
    let name = name.to_lowercase();
    let name = name.trim_end_matches("type").trim_end_matches('_');
    match name {
        "str" | "object" | "unicode" => Some(Type::String),
        "short" | "byte" | "int16" | "uint8" | "uint16" | "uint32" => Some(Type::Integer(IntegerFormat::I64)),
        "double_precision" => Some(NUMBER),
        _ if name.starts_with("datetime") => Some(Type::Timestamp),
        _ => Some(property_of(name, Database::Other)?.data_type),
    }
}

/// A strftime format in the letters that ODCS uses.
fn jdk_pattern(format: &str) -> Outcome<String> {
    const DIRECTIVES: &str = "Y=yyyy y=yy m=MM d=dd H=HH I=hh M=mm S=ss f=SSSSSS p=a b=MMM B=MMMM j=DDD z=XX \
        F=yyyy-MM-dd T=HH:mm:ss %=%";
    let (mut pattern, mut chars) = (String::new(), format.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '%' => {
                let letter = chars.next().unwrap_or(' ');
                let known = DIRECTIVES.split(' ').find_map(|entry| entry.strip_prefix(letter)?.strip_prefix('='));
                pattern += known.ok_or_else(|| format!("`%{letter}` has no equal"))?;
            }
            '\'' => pattern += "''",
            _ if c.is_ascii_alphabetic() => {
                let rest: String = std::iter::from_fn(|| chars.next_if(char::is_ascii_alphabetic)).collect();
                pattern += &format!("'{c}{rest}'");
            }
            _ => pattern.push(c),
        }
    }
    Ok(pattern)
}

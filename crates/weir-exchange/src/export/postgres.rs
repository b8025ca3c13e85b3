//! PostgreSQL's DDL.

use std::mem::take;

use weir_contract::{Check, IntegerFormat, Literal, Object, Property, Rule, Type};

use super::{name_in_data, table_name};
use crate::constraints::{bound, fits, is_absolute};
use crate::notes::Notes;
use crate::sql::condition::rewrite;
use crate::sql::{self, parse_condition};

const LONGEST_NAME: usize = 63;
const LONGEST_VARCHAR: u64 = 10_485_760;

pub(super) fn tables(objects: &mut [Object], notes: &mut Notes) -> String {
    // A foreign key may point to a later table, so these come last.
    let originals = objects.to_vec();
    let mut foreign_keys = String::new();
    for object in objects.iter_mut() {
        let mut rules = take(&mut object.rules);
        rules
            .retain(|rule| foreign_key(rule, object, &originals).map(|statement| foreign_keys += &statement).is_none());
        object.rules = rules;
    }
    let mut sections: Vec<_> = objects.iter_mut().map(|object| table(object, notes)).collect();
    sections.extend(Some(foreign_keys).filter(|statements| !statements.is_empty()));
    // PostgreSQL has no NUL in text, and psql drops the rest of a line at one, closing quote and all.
    sections.join("\n").replace('\0', "\u{fffd}")
}

fn column_list<'a>(object: &Object, names: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let quoted =
        names.into_iter().map(|name| Some(sql::identifier(&name_in_data(&object.properties[object.index_of(name)?]))));
    Some(quoted.collect::<Option<Vec<_>>>()?.join(", "))
}

fn foreign_key(rule: &Rule, object: &Object, exported: &[Object]) -> Option<String> {
    let Check::ForeignKey { from, to } = &rule.check else { return None };
    let target = exported.iter().find(|target| to.file.is_none() && target.name == to.object)?;
    let is_target = |names: &[&str]| {
        names.len() == to.properties.len() && to.properties.iter().all(|name| names.contains(&name.as_str()))
    };
    // PostgreSQL refers only to columns that are unique.
    let is_unique = is_target(&target.key_names())
        || target.properties.iter().any(|property| property.unique && is_target(&[&property.name]))
        || target.rules.iter().any(
            |rule| matches!(&rule.check, Check::DuplicateValues(names) if is_absolute(rule) && *names == to.properties),
        );
    let (from, to) = (column_list(object, from)?, column_list(target, &to.properties)?);
    let [table, target] = [object, target].map(|object| sql::identifier(table_name(object)));
    is_unique.then(|| format!("ALTER TABLE {table} ADD FOREIGN KEY ({from}) REFERENCES {target} ({to});\n"))
}

fn table(object: &mut Object, notes: &mut Notes) -> String {
    let table = sql::identifier(table_name(object));
    if table_name(object).len() > LONGEST_NAME {
        notes.add(&object.name, format!("PostgreSQL cuts the name to {LONGEST_NAME} bytes"));
    }
    let comment =
        |on: String, text: Option<String>| text.map(|text| format!("COMMENT ON {on} IS {};\n", sql::string(&text)));
    let mut comments = Vec::from_iter(comment(format!("TABLE {table}"), object.description.take()));
    let mut lines = Vec::new();
    for property in &mut object.properties {
        let (name, path) = (name_in_data(property), format!("{}.{}", object.name, property.name));
        if name.len() > LONGEST_NAME {
            notes.add(&path, format!("PostgreSQL cuts the name to {LONGEST_NAME} bytes"));
        }
        let name = sql::identifier(&name);
        comments.extend(comment(format!("COLUMN {table}.{name}"), property.description.take()));
        lines.push(column(property, &name, &path, notes));
    }
    let key: Vec<_> = take(&mut object.key).into_iter().map(|index| &object.properties[index].name).collect();
    lines.extend(column_list(object, key).filter(|it| !it.is_empty()).map(|key| format!("PRIMARY KEY ({key})")));
    let mut rules = take(&mut object.rules);
    rules.retain(|rule| table_constraint(rule, object).map(|line| lines.push(line)).is_none());
    object.rules = rules;
    // A table has no room for undeclared columns.
    object.settings.strict = false;
    format!("CREATE TABLE {table} (\n  {}\n);\n{}", lines.join(",\n  "), comments.concat())
}

fn table_constraint(rule: &Rule, object: &Object) -> Option<String> {
    match &rule.check {
        _ if !is_absolute(rule) => None,
        Check::DuplicateValues(names) => Some(format!("UNIQUE ({})", column_list(object, names)?)),
        Check::Expression(condition) => {
            let mut column = |name: &str| sql::find_column(object, name).map(name_in_data);
            Some(format!("CHECK ({})", rewrite(&parse_condition(&condition.text)?, &mut column)?))
        }
        _ => None,
    }
}

fn column(property: &mut Property, name: &str, path: &str, notes: &mut Notes) -> String {
    let mut line = format!("{name} {}", column_type(property, path, notes));
    if take(&mut property.required) {
        line += " NOT NULL";
    }
    if take(&mut property.unique) {
        line += " UNIQUE";
    }
    if let Type::Integer(format) = property.data_type {
        let (least, most) = format.range();
        if !format.signed || format.bits == 8 {
            property.limits.minimum.get_or_insert_with(|| bound(least.to_string(), false));
            property.limits.maximum.get_or_insert_with(|| bound(most.to_string(), false));
        }
    }
    match take_checks(property, name).join(" AND ") {
        checks if checks.is_empty() => line,
        checks => format!("{line} CHECK ({checks})"),
    }
}

/// The type of a column that takes every value of a contract's type.
pub fn postgres_type(data_type: &Type) -> String {
    column_type(&mut Property::new("", data_type.clone()), "", &mut Notes::default())
}

fn column_type(property: &mut Property, path: &str, notes: &mut Notes) -> String {
    let limits = &mut property.limits;
    let is_plain_text = limits.pattern.is_none() && limits.min_size.is_none() && limits.max_size.is_none();
    match &mut property.data_type {
        Type::String if limits.format.take_if(|it| it.text == "uuid" && is_plain_text).is_some() => "uuid".into(),
        Type::String => match limits.max_size.take_if(|size| (1..=LONGEST_VARCHAR).contains(size)) {
            Some(size) => format!("varchar({size})"),
            None => "text".into(),
        },
        Type::Integer(IntegerFormat { signed, bits }) => match (*signed, *bits) {
            (_, 8) | (true, 16) => "smallint",
            (false, 16) | (true, 32) => "integer",
            (false, 32) | (true, 64) => "bigint",
            (false, 64) => "numeric(20,0)",
            _ => "numeric(38,0)",
        }
        .into(),
        Type::Number { single } => if *single { "real" } else { "double precision" }.into(),
        Type::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
        Type::Boolean | Type::Date | Type::Time => property.data_type.to_string(),
        Type::Timestamp => "timestamptz".into(),
        Type::Binary => "bytea".into(),
        Type::Any => "text".into(),
        Type::FreeObject => "jsonb".into(),
        Type::Array(item) if !item.data_type.is_nested() => format!("{}[]", column_type(item, path, notes)),
        Type::Array(_) | Type::Object(_) | Type::Map { .. } => {
            notes.add(path, "it becomes jsonb, and the types inside it are left out");
            "jsonb".into()
        }
    }
}

fn take_checks(property: &mut Property, name: &str) -> Vec<String> {
    let Property { data_type, limits, .. } = property;
    let value = |literal: &Literal| {
        let text = &literal.text;
        fits(text, data_type).then(|| if data_type.is_numeric() { text.clone() } else { sql::string(text) })
    };
    let mut checks = Vec::new();
    for (side, sign) in [(&mut limits.minimum, '>'), (&mut limits.maximum, '<')] {
        if let Some((limit, is_open)) = side.as_ref().and_then(|bound| Some((value(&bound.value)?, bound.exclusive))) {
            *side = None;
            checks.push(sql::comparison(name, sign, is_open, &limit));
        }
    }
    // Floating-point numbers have no remainder in PostgreSQL.
    if matches!(data_type, Type::Integer(_) | Type::Decimal { .. }) {
        let step = limits.multiple_of.take_if(|step| value(step).is_some());
        checks.extend(step.map(|step| format!("{name} % {} = 0", step.text)));
    }
    let measure = match &*data_type {
        Type::String | Type::Any => Some("char_length"),
        Type::Binary => Some("octet_length"),
        Type::Array(item) if !item.data_type.is_nested() => Some("cardinality"),
        _ => None,
    };
    if let Some(measure) = measure {
        checks.extend(limits.min_size.take().map(|size| format!("{measure}({name}) >= {size}")));
        checks.extend(limits.max_size.take().map(|size| format!("{measure}({name}) <= {size}")));
    }
    // These mean something else, or nothing, in PostgreSQL's regular expressions.
    let is_shared =
        |source: &str| ![r"\b", r"\B", r"\p", r"\P", r"\k", "(?<", "[]", "[^]"].iter().any(|it| source.contains(it));
    let pattern = limits.pattern.take_if(|pattern| measure == Some("char_length") && is_shared(pattern.as_str()));
    checks.extend(pattern.map(|pattern| format!("{name} ~ {}", sql::string(pattern.as_str()))));
    if let Some(values) =
        limits.allowed.as_ref().and_then(|values| values.iter().map(value).collect::<Option<Vec<_>>>())
    {
        limits.allowed = None;
        checks.push(format!("{name} IN ({})", values.join(", ")));
    }
    checks
}

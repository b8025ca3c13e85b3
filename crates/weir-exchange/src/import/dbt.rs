//! dbt's `schema.yml`: models, seeds, snapshots and sources, with their columns and constraints.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Number, Value};
use weir_contract::yaml::{self, Node};
use weir_contract::{Check, Document, Object, Property, Reference, Type};
use weir_core::{Error, Result};

use super::arguments::{Arguments, Outcome, description, items, keys, scalar};
use super::columns::{Columns, expression};
use super::dbt_tests;
use crate::constraints::rule;
use crate::notes::Notes;
use crate::sql::parse_condition;
use crate::sql::types::{Database, property_of};

const TESTS: [&str; 2] = ["tests", "data_tests"];

pub(super) fn objects(text: &str, notes: &mut Notes) -> Result<Vec<Object>> {
    let root = yaml::parse(text).map_err(|fault| {
        Error::invalid(format!("line {}: {}", Document::new("", text).line_of(fault.at), fault.message))
    })?;
    let root = to_json(&root);
    let models = ["models", "seeds", "snapshots"].iter().flat_map(|key| items(&root[key])).map(|it| (it, &Value::Null));
    let sources =
        items(&root["sources"]).iter().flat_map(|source| items(&source["tables"]).iter().map(move |it| (it, source)));
    let tables: Vec<_> = models.chain(sources).collect();
    if tables.is_empty() {
        return Err(Error::invalid("the file has no `models`, `sources`, `seeds` or `snapshots`"));
    }
    notes.other_keys("the file", keys(&root), "version models seeds snapshots sources");

    let (mut objects, mut names) = (Vec::<Object>::new(), Names::default());
    for (table, source) in &tables {
        let name = scalar(&table["name"]).unwrap_or_default();
        let source_name = source["name"].as_str().unwrap_or_default();
        notes.other_keys(source_name, keys(source), "name tables freshness loaded_at_field");
        let mut object =
            Object { name: name.clone(), description: description(&table["description"]), ..Object::default() };
        object.physical_name = table["identifier"].as_str().or(table["config"]["alias"].as_str()).map(str::to_owned);
        if objects.iter().any(|other| other.name == name) {
            object.name = format!("{source_name}_{name}");
            object.physical_name.get_or_insert(name.clone());
        }
        names.0.insert((source_name.to_owned(), name), object.name.clone());
        objects.push(object);
    }
    for (object, (table, source)) in objects.iter_mut().zip(tables) {
        read_table(table, source, &names, &mut Columns { object, notes });
    }
    declare_targets(&mut objects, notes);
    Ok(objects)
}

/// Each object's name, by its source and its own name in dbt.
#[derive(Default)]
pub(super) struct Names(HashMap<(String, String), String>);

impl Names {
    /// What `ref('orders')` or `source('shop', 'orders')` points to.
    pub fn reference(&self, call: &str, properties: Vec<String>) -> Outcome<Reference> {
        let mut quoted = call.rsplit(['\'', '"']).skip(1).step_by(2).map(str::to_owned);
        let name = quoted.next().unwrap_or_else(|| call.to_owned());
        let source = quoted.next().filter(|_| call.contains("source(")).unwrap_or_default();
        let object = self.0.get(&(source, name)).ok_or_else(|| format!("`{call}` is not in this file"))?;
        Ok(Reference { file: None, object: object.clone(), properties })
    }
}

/// Only what JSON would call a number becomes one, so `00417` stays text.
fn to_json(node: &Node) -> Value {
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Scalar { text, quoted: true } => text.as_str().into(),
        yaml::Value::Scalar { text, .. } => match (text.to_lowercase().parse(), text.parse::<Number>()) {
            (Ok(flag), _) => Value::Bool(flag),
            (_, Ok(number)) => Value::Number(number),
            _ => text.as_str().into(),
        },
        yaml::Value::List(items) => items.iter().map(to_json).collect(),
        yaml::Value::Map(entries) => {
            entries.iter().map(|(key, it)| (key.text().unwrap_or_default(), to_json(it))).collect()
        }
    }
}

fn read_table(table: &Value, source: &Value, names: &Names, columns: &mut Columns) {
    let handled = "name description identifier columns constraints tests data_tests freshness loaded_at_field config";
    columns.notes.other_keys(&columns.place(None), keys(table), handled);
    columns.notes.other_keys(&columns.place(None), keys(&table["config"]), "alias contract freshness loaded_at_field");
    let declared: Vec<_> =
        items(&table["columns"]).iter().map(|it| (it, Some(scalar(&it["name"]).unwrap_or_default()))).collect();
    for (column, name) in &declared {
        declare(column, name.as_deref().unwrap_or_default(), columns);
    }
    if let Err(reason) = freshness(&[&table["config"], table, &source["config"], source], columns) {
        columns.note(None, format!("`freshness` is left out: {reason}"));
    }
    for (holder, name) in declared.into_iter().chain([(table, None)]) {
        for stated in items(&holder["constraints"]) {
            if let Err(reason) = constraint(Arguments(stated), name.as_deref(), names, columns) {
                columns.note(name.as_deref(), format!("a constraint is left out: {reason}"));
            }
        }
        for test in TESTS.iter().flat_map(|key| items(&holder[key])) {
            dbt_tests::add(test, name.as_deref(), names, columns);
        }
    }
}

fn declare(column: &Value, name: &str, columns: &mut Columns) {
    let place = columns.place(Some(name));
    columns.notes.other_keys(&place, keys(column), "name description data_type quote constraints tests data_tests");
    let stated = column["data_type"].as_str();
    let typed = stated.and_then(|name| property_of(name, Database::Other));
    if let (Some(unknown), None) = (stated, &typed) {
        columns.notes.left_out(&place, format!("the type `{unknown}`"));
    }
    let typed = typed.unwrap_or_else(|| Property::new("", Type::Any));
    *columns.get(name) = Property { name: name.to_owned(), description: description(&column["description"]), ..typed };
}

fn constraint(stated: Arguments, column: Option<&str>, names: &Names, columns: &mut Columns) -> Outcome<()> {
    let kind = stated.text("type")?;
    if kind == "check" {
        let condition = columns.condition(parse_condition(stated.text("expression")?))?;
        columns.add(rule(column, expression(condition)));
        return Ok(());
    }
    let listed = column.map_or_else(|| stated.texts("columns"), |name| Ok(vec![name]))?;
    let listed: Vec<_> = listed.into_iter().map(|name| columns.resolve(name)).collect();
    let only = listed.first().filter(|_| listed.len() == 1).cloned();
    match kind {
        "not_null" => listed.iter().for_each(|name| columns.get(name).required = true),
        "primary_key" => columns.object.key = listed.iter().filter_map(|name| columns.object.index_of(name)).collect(),
        "unique" => columns.add(rule(only.as_deref(), Check::DuplicateValues(listed))),
        "foreign_key" => {
            let targets = stated.texts("to_columns")?.into_iter().map(str::to_owned).collect();
            let to = names.reference(stated.text("to")?, targets)?;
            columns.add(rule(only.as_deref(), Check::ForeignKey { from: listed, to }));
        }
        _ => return Err(format!("its type is `{kind}`")),
    }
    Ok(())
}

/// `holders` are the places that may state it, the nearest first.
fn freshness(holders: &[&Value], columns: &mut Columns) -> Outcome<()> {
    let stated = |key: &str| holders.iter().find_map(|holder| holder.get(key)).unwrap_or(&Value::Null);
    let limits = Arguments(stated("freshness"));
    if limits.0.is_null() {
        return Ok(());
    }
    if limits.get("filter").is_some() {
        return Err("it has a filter".to_owned());
    }
    let limit = Arguments(limits.get("error_after").ok_or("a service level cannot just warn")?);
    if limits.get("warn_after").is_some() {
        columns.note(None, "`warn_after` is left out");
    }
    let field = stated("loaded_at_field").as_str().ok_or("it has no `loaded_at_field`")?;
    add_freshness(field, limit.number("count")?, limit.text("period")?, columns)
}

pub(super) fn add_freshness(field: &str, count: f64, period: &str, columns: &mut Columns) -> Outcome<()> {
    let periods = [("second", 1.0), ("minute", 60.0), ("hour", 3_600.0), ("day", 86_400.0), ("week", 604_800.0)];
    let (_, seconds) = periods.into_iter().find(|(name, _)| *name == period).ok_or("its period has no fixed length")?;
    let age = Duration::try_from_secs_f64(count * seconds).map_err(|_| "its period is not a length of time")?;
    if field.is_empty() || !field.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err(format!("`{field}` is not a column"));
    }
    let name = columns.resolve(field);
    if !matches!(columns.imply(&name, Type::Timestamp), Type::Timestamp | Type::Date) {
        return Err(format!("`{name}` is not a date or timestamp"));
    }
    columns.add(rule(Some(&name), Check::Freshness(age)));
    Ok(())
}

/// dbt lets a file list only some of a model's columns, so a key may point to one that is not listed.
fn declare_targets(objects: &mut [Object], notes: &mut Notes) {
    for index in 0..objects.len() {
        for position in 0..objects[index].rules.len() {
            let mut check = objects[index].rules[position].check.clone();
            if let Check::ForeignKey { to, .. } = &mut check
                && let Some(object) = objects.iter_mut().find(|object| object.name == to.object)
            {
                let mut target = Columns { object, notes };
                to.properties.iter_mut().for_each(|name| *name = target.resolve(name));
                objects[index].rules[position].check = check;
            }
        }
    }
}

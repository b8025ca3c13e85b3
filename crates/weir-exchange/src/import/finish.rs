//! Makes what an importer drafted into a valid contract.

use std::collections::HashSet;

use weir_contract::{
    Bound, Check, Contract, Document, Level, Object, Property, RESERVED_NAMES, Rule, Type, read, variables, write,
};
use weir_core::{Error, Result};

use crate::constraints::{bound, children_mut, fits, has_order};
use crate::notes::Notes;

pub(super) fn contract(
    id: &str,
    version: Option<&str>,
    mut objects: Vec<Object>,
    notes: &mut Notes,
) -> Result<Contract> {
    for object in &mut objects {
        for property in &mut object.properties {
            fit_limits(property, &format!("{}.{}", object.name, property.name), notes);
        }
    }
    link(&mut objects, notes);
    objects.iter_mut().for_each(|object| avoid_reserved_names(object, notes));

    let draft =
        Contract { id: id.to_owned(), version: version.unwrap_or("1.0.0").to_owned(), objects, ..Contract::default() };
    let reading = read(Document::new(format!("{id}.odcs.yaml"), write(&draft)), &variables::none);
    match reading.diagnostics.iter().find(|diagnostic| diagnostic.level > Level::Note) {
        Some(fault) => Err(Error::invalid(format!("this does not make a valid contract: {}", fault.message))),
        None => Ok(reading.contract),
    }
}

/// The name that a column has in the contract.
pub(super) fn property_name(column: &str) -> String {
    if RESERVED_NAMES.contains(&column) { format!("source{column}") } else { column.to_owned() }
}

fn avoid_reserved_names(object: &mut Object, notes: &mut Notes) {
    for property in object.properties.iter_mut().filter(|it| RESERVED_NAMES.contains(&it.name.as_str())) {
        let name = property_name(&property.name);
        notes
            .add(&format!("{}.{}", object.name, property.name), format!("Weir uses this name, so it becomes `{name}`"));
        property.physical_name = Some(std::mem::replace(&mut property.name, name));
    }
    for rule in &mut object.rules {
        let mut names: Vec<_> = rule.property.iter_mut().collect();
        match &mut rule.check {
            Check::DuplicateValues(columns) => names.extend(columns),
            Check::ForeignKey { from, to } => names.extend(from.iter_mut().chain(&mut to.properties)),
            _ => {}
        }
        names.into_iter().for_each(|name| *name = property_name(name));
    }
}

/// Drops the limits that ODCS does not have for the property's type, or that no value can meet.
fn fit_limits(property: &mut Property, path: &str, notes: &mut Notes) {
    let Property { data_type, limits, .. } = property;
    let mut dropped = |what: &str| notes.left_out(path, format!("{what} on a property of type {data_type}"));
    for (side, is_minimum) in [(&mut limits.minimum, true), (&mut limits.maximum, false)] {
        if let (Type::Integer(_), Some(bound)) = (&*data_type, side.as_mut()) {
            make_whole(bound, is_minimum);
        }
        if side.take_if(|bound| !has_order(data_type) || !fits(&bound.value.text, data_type)).is_some() {
            dropped("a bound");
        }
    }
    let is_step = |text: &str| fits(text, data_type) && text.parse::<f64>().is_ok_and(|step| step > 0.0);
    if limits.multiple_of.take_if(|step| !data_type.is_numeric() || !is_step(&step.text)).is_some() {
        dropped("`multipleOf`");
    }
    if *data_type != Type::String && (limits.pattern.take().is_some() | limits.format.take().is_some()) {
        dropped("a pattern or format");
    }
    let has_size = data_type.is_nested() || matches!(data_type, Type::String | Type::Binary | Type::FreeObject);
    let is_possible = limits.min_size.unwrap_or(0) <= limits.max_size.unwrap_or(u64::MAX);
    if !(has_size && is_possible) && (limits.min_size.take().is_some() | limits.max_size.take().is_some()) {
        dropped("a limit on the size");
    }
    let mut seen = HashSet::new();
    limits.allowed.iter_mut().for_each(|values| values.retain(|value| seen.insert(value.text.clone())));
    if limits
        .allowed
        .take_if(|values| values.is_empty() || !values.iter().all(|it| fits(&it.text, data_type)))
        .is_some()
    {
        dropped("a list of allowed values");
    }
    children_mut(property, path).into_iter().for_each(|(path, child)| fit_limits(child, &path, notes));
}

fn make_whole(limit: &mut Bound, is_minimum: bool) {
    if let (Err(_), Ok(number)) = (limit.value.text.parse::<i128>(), limit.value.text.parse::<f64>()) {
        let whole = if is_minimum { number.ceil() } else { number.floor() };
        *limit = bound((whole as i128).to_string(), limit.exclusive && whole == number);
    }
}

/// Keeps the foreign keys whose target is in the contract, and gives ids to the names that ODCS cannot refer to.
fn link(objects: &mut [Object], notes: &mut Notes) {
    let mut referred = HashSet::new();
    for index in 0..objects.len() {
        let mut rules = std::mem::take(&mut objects[index].rules);
        let owner = &objects[index].name;
        rules.retain(|Rule { check, .. }| {
            let Check::ForeignKey { from, to } = check else { return true };
            let fault = match to.named_in(objects.iter()) {
                Ok(_) if from.len() == to.properties.len() => {
                    referred.extend(from.iter().map(|name| (owner.clone(), name.clone())));
                    referred.extend(to.properties.iter().map(|name| (to.object.clone(), name.clone())));
                    return true;
                }
                Ok(_) => format!("it does not match the key of `{}`", to.object),
                Err(fault) => fault,
            };
            notes.add(&format!("{owner}.{}", from.join("+")), format!("a foreign key is left out: {fault}"));
            false
        });
        objects[index].rules = rules;
    }
    let is_odd = |name: &str| !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    let id = |name: &str, index: usize| format!("{}-{index}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    for (index, object) in objects.iter_mut().enumerate() {
        for (position, property) in object.properties.iter_mut().enumerate() {
            if referred.contains(&(object.name.clone(), property.name.clone())) {
                object.id = is_odd(&object.name).then(|| id(&object.name, index + 1));
                property.id = is_odd(&property.name).then(|| id(&property.name, position + 1));
            }
        }
    }
}

//! From a contract to another format.
//!
//! An exporter works on a copy of the objects and takes from it what it writes. What remains was left out.

mod avro;
mod json_schema;
mod leftovers;
mod names;
mod postgres;
mod protobuf;
#[cfg(test)]
mod tests;

use weir_contract::{Contract, Object, Property};
use weir_core::{Error, Result, text};

pub use self::postgres::postgres_type;
use crate::ExportFormat;
use crate::constraints::add_rule;
use crate::notes::Notes;

#[derive(Debug)]
pub struct Exported {
    pub text: String,
    /// What the contract says and the text does not, or says only roughly.
    pub left_out: Vec<String>,
}

/// Exports the named object, or else all. A JSON Schema or an Avro schema describes one.
pub fn export(format: ExportFormat, contract: &Contract, object: Option<&str>) -> Result<Exported> {
    let objects = match object {
        Some(name) => vec![contract.object(name)?.clone()],
        None => contract.objects.clone(),
    };
    export_objects(format, objects, &contract.document.name)
}

/// `file` is where they are from.
pub fn export_objects(format: ExportFormat, mut objects: Vec<Object>, file: &str) -> Result<Exported> {
    for object in &mut objects {
        std::mem::take(&mut object.rules).into_iter().for_each(|rule| add_rule(object, rule));
    }
    let mut notes = Notes::default();
    let text = match (format, &mut objects[..]) {
        (_, []) => return Err(Error::invalid(format!("{file} has no schema object"))),
        (ExportFormat::JsonSchema, [only]) => format!("{:#}\n", json_schema::schema(only, &mut notes)),
        (ExportFormat::Avro, [only]) => format!("{:#}\n", avro::schema(only, &mut notes)),
        (ExportFormat::Protobuf, objects) => protobuf::file(objects, &mut notes),
        (ExportFormat::Sql, objects) => postgres::tables(objects, &mut notes),
        (_, objects) => {
            let names: Vec<_> = objects.iter().map(|object| &object.name).collect();
            return Err(Error::invalid(format!("{file} has several schema objects, and {format} describes one"))
                .hint(format!("choose one with --object: {}", text::listed(&names, 20))));
        }
    };
    objects.iter().for_each(|object| leftovers::note(object, &mut notes));
    Ok(Exported { text, left_out: notes.lines() })
}

/// Exports describe the data, so they use the names that it has.
fn name_in_data(property: &Property) -> String {
    property.physical_name.clone().unwrap_or_else(|| property.name.clone())
}

fn table_name(object: &Object) -> &str {
    object.physical_name.as_ref().unwrap_or(&object.name)
}

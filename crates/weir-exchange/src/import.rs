//! From another format to a contract.

mod arguments;
mod avro;
mod bundle;
mod columns;
mod dbt;
mod dbt_tests;
mod ddl;
mod expansion;
mod finish;
mod gx;
mod json_schema;
mod protobuf;
mod smart_data_model;
#[cfg(test)]
pub(crate) mod tests;

use std::path::Path;

use serde_json::Value;
use weir_contract::Contract;
use weir_core::{Context, Error, ErrorKind, Result, limits};

pub use self::protobuf::check_protobuf_nesting;

use crate::ImportFormat;
use crate::notes::Notes;

#[derive(Debug)]
pub struct Imported {
    pub contract: Contract,
    /// What the source says and the contract does not, or says only roughly.
    pub left_out: Vec<String>,
}

/// Gives the text of a document that the source refers to, by its URL or its path from the source, if it is at hand.
pub type Neighbours<'a> = &'a dyn Fn(&str) -> Result<Option<String>>;

/// `name` is the file's name or path. Its stem names the contract, and an object that the source leaves unnamed.
pub fn import(format: ImportFormat, name: &str, text: &str) -> Result<Imported> {
    import_among(format, name, text, &|_| Ok(None))
}

pub fn import_among(format: ImportFormat, name: &str, text: &str, neighbours: Neighbours) -> Result<Imported> {
    convert(format, name, text.trim_start_matches('\u{feff}'), neighbours).map_err(|error| error.within(name))
}

fn convert(format: ImportFormat, name: &str, text: &str, neighbours: Neighbours) -> Result<Imported> {
    if text.len() > limits::DOCUMENT_BYTES {
        let message = format!("the file is larger than {} MiB", limits::DOCUMENT_BYTES >> 20);
        return Err(Error::new(ErrorKind::TooLarge, message).hint("give the schema alone, without the data"));
    }
    let file_name = Path::new(name).file_name().and_then(|it| it.to_str()).unwrap_or_default();
    let stem = file_name.split('.').find(|part| !part.is_empty()).unwrap_or("imported");
    let json = || serde_json::from_str(text).or_invalid("this is not valid JSON");
    let mut notes = Notes::default();
    let objects = match format {
        ImportFormat::JsonSchema => return from_json_schema(json()?, stem, neighbours),
        ImportFormat::Avro => avro::objects(&json()?, &mut notes),
        ImportFormat::Protobuf => protobuf::objects(text, &mut notes),
        ImportFormat::Sql => ddl::objects(text, &mut notes),
        ImportFormat::GreatExpectations => gx::objects(&json()?, stem, &mut notes),
        ImportFormat::Dbt => dbt::objects(text, &mut notes),
    }?;
    Ok(Imported { contract: finish::contract(stem, None, objects, &mut notes)?, left_out: notes.lines() })
}

fn from_json_schema(root: Value, stem: &str, neighbours: Neighbours) -> Result<Imported> {
    let (is_model, mut notes) = (smart_data_model::is_one(&root), Notes::default());
    let root = bundle::bundle(root, neighbours)?;
    let mut objects = json_schema::objects(&root, stem, &mut notes)?;
    let is_bound = is_model && smart_data_model::bind(&mut objects[0]).is_some();
    let id = if is_bound { objects[0].name.clone() } else { stem.to_owned() };
    let contract = finish::contract(&id, root["$schemaVersion"].as_str(), objects, &mut notes)?;
    Ok(Imported { contract, left_out: notes.lines() })
}

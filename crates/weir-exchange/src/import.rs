//! From another format to a contract.

mod arguments;
mod avro;
mod columns;
mod dbt;
mod dbt_tests;
mod ddl;
mod expansion;
mod finish;
mod gx;
mod json_schema;
mod protobuf;
#[cfg(test)]
pub(crate) mod tests;

use std::path::Path;

use weir_contract::Contract;
use weir_core::{Context, Error, ErrorKind, Result, limits};

use crate::ImportFormat;
use crate::notes::Notes;

#[derive(Debug)]
pub struct Imported {
    pub contract: Contract,
    /// What the source says and the contract does not, or says only roughly.
    pub left_out: Vec<String>,
}

/// `name` is the file's name or path. Its stem names the contract, and an object that the source leaves unnamed.
pub fn import(format: ImportFormat, name: &str, text: &str) -> Result<Imported> {
    convert(format, name, text.trim_start_matches('\u{feff}')).map_err(|error| error.within(name))
}

fn convert(format: ImportFormat, name: &str, text: &str) -> Result<Imported> {
    if text.len() > limits::DOCUMENT_BYTES {
        let message = format!("the file is larger than {} MiB", limits::DOCUMENT_BYTES >> 20);
        return Err(Error::new(ErrorKind::TooLarge, message).hint("give the schema alone, without the data"));
    }
    let file_name = Path::new(name).file_name().and_then(|it| it.to_str()).unwrap_or_default();
    let stem = file_name.split('.').find(|part| !part.is_empty()).unwrap_or("imported");
    let json = || serde_json::from_str(text).or_invalid("this is not valid JSON");
    let mut notes = Notes::default();
    let objects = match format {
        ImportFormat::JsonSchema => json_schema::objects(&json()?, stem, &mut notes),
        ImportFormat::Avro => avro::objects(&json()?, &mut notes),
        ImportFormat::Protobuf => protobuf::objects(text, &mut notes),
        ImportFormat::Sql => ddl::objects(text, &mut notes),
        ImportFormat::GreatExpectations => gx::objects(&json()?, stem, &mut notes),
        ImportFormat::Dbt => dbt::objects(text, &mut notes),
    }?;
    Ok(Imported { contract: finish::contract(stem, objects, &mut notes)?, left_out: notes.lines() })
}

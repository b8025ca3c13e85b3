use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use weir_core::{Error, Result};
use weir_exchange::{ExportFormat, ImportFormat};

use super::Status;
use crate::project;
use crate::terminal::{self, Output, TextOrJson};

/// Make a contract from a schema or from another tool's tests
#[derive(Args)]
#[command(after_help = "Example:\n  weir import orders.sql > orders.odcs.yaml")]
pub struct Import {
    file: PathBuf,
    /// jsonschema, avro, protobuf, sql, gx (Great Expectations) or dbt [default: by the file]
    #[arg(long)]
    from: Option<ImportFormat>,
    /// Also look here for the files that a JSON Schema refers to; none is ever fetched
    #[arg(long, value_name = "DIR")]
    schemas: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// Write a contract as a schema
#[derive(Args)]
#[command(after_help = "Example:\n  weir export orders.odcs.yaml --to sql")]
pub struct Export {
    contract: PathBuf,
    /// jsonschema, avro, protobuf or sql
    #[arg(long)]
    to: ExportFormat,
    /// The schema object, where the contract has several
    #[arg(long)]
    object: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Import {
    pub fn run(self) -> Result<Status> {
        let source = project::read_document(&self.file)?;
        let format = self.from.or_else(|| ImportFormat::guess(&source.name, &source.text));
        let format = format.ok_or_else(|| {
            Error::invalid(format!("cannot tell what {} holds", source.name)).hint("say so with --from")
        })?;
        let neighbours = |address: &str| crate::schema_files::read(address, &self.file, &self.schemas);
        let imported = weir_exchange::import_among(format, &source.name, &source.text, &neighbours)?;
        show(&self.output, &weir_contract::write(&imported.contract), &imported.left_out)
    }
}

impl Export {
    pub fn run(self) -> Result<Status> {
        let exported =
            weir_exchange::export(self.to, &project::compile(&self.contract)?.contract, self.object.as_deref())?;
        show(&self.output, &exported.text, &exported.left_out)
    }
}

fn show(output: &Output, text: &str, left_out: &[String]) -> Result<Status> {
    if output.format == TextOrJson::Json {
        terminal::print_json(&json!({"text": text, "left_out": left_out}))?;
    } else {
        terminal::print(text)?;
        left_out.iter().for_each(|part| terminal::note(&format!("not carried over: {part}")));
    }
    Ok(Status::Passed)
}

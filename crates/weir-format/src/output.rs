//! Writes batches out: query results, and the rows that a check sorts into good and bad.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use weir_core::{Context, Error, ErrorKind, Result};

use crate::workbook::Workbook;
use crate::{Format, Renderer};

const WRITING: &str = "writing rows";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    /// An array of objects, each with every column.
    Json,
    JsonLines,
    Csv,
    Arrow,
    Parquet,
    Xlsx,
}

impl OutputFormat {
    pub const ALL: [Self; 6] = [Self::Json, Self::JsonLines, Self::Csv, Self::Arrow, Self::Parquet, Self::Xlsx];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::JsonLines => "application/x-ndjson",
            Self::Csv => "text/csv",
            Self::Arrow => "application/vnd.apache.arrow.stream",
            Self::Parquet => "application/vnd.apache.parquet",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        }
    }

    pub fn of_file(name: &str) -> Result<Self> {
        match Format::of_file(name) {
            (Some(Format::Json), None) => Ok(Self::Json),
            (Some(Format::JsonLines), None) => Ok(Self::JsonLines),
            (Some(Format::Csv), None) => Ok(Self::Csv),
            (Some(Format::Arrow), None) => Ok(Self::Arrow),
            (Some(Format::Parquet), None) => Ok(Self::Parquet),
            _ if name.to_lowercase().ends_with(".xlsx") => Ok(Self::Xlsx),
            _ => Err(Error::new(ErrorKind::UnsupportedFormat, format!("cannot tell what format to write {name} in"))
                .hint("end its name in .csv, .json, .jsonl, .arrows, .parquet or .xlsx")),
        }
    }
}

pub struct Writer<W: Write + Send>(Sink<W>);

enum Sink<W: Write + Send> {
    Json { out: W, as_array: bool, has_rows: bool },
    Csv(Box<csv::Writer<W>>),
    Arrow(Box<StreamWriter<W>>),
    Parquet(Box<ArrowWriter<W>>),
    Xlsx(Box<Workbook>, W),
}

impl<W: Write + Send> Writer<W> {
    pub fn new(format: OutputFormat, schema: SchemaRef, out: W) -> Result<Self> {
        Ok(Self(match format {
            OutputFormat::Json => Sink::Json { out, as_array: true, has_rows: false },
            OutputFormat::JsonLines => Sink::Json { out, as_array: false, has_rows: false },
            OutputFormat::Csv => {
                let mut writer = csv::Writer::from_writer(out);
                writer
                    .write_record(schema.fields().iter().map(|field| inert(field.name().clone())))
                    .context(WRITING)?;
                Sink::Csv(Box::new(writer))
            }
            OutputFormat::Arrow => Sink::Arrow(Box::new(StreamWriter::try_new(out, &schema).context(WRITING)?)),
            OutputFormat::Xlsx => Sink::Xlsx(Box::new(Workbook::new(&schema)?), out),
            OutputFormat::Parquet => {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                Sink::Parquet(Box::new(ArrowWriter::try_new(out, schema, Some(properties)).or_invalid(WRITING)?))
            }
        }))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match &mut self.0 {
            Sink::Json { out, as_array, has_rows } => {
                let (renderer, mut text) = (Renderer::of_rows(batch)?, String::new());
                for row in 0..batch.num_rows() {
                    text.extend(as_array.then_some(if *has_rows { ',' } else { '[' }));
                    renderer.write_json(row, &mut text);
                    text.extend((!*as_array).then_some('\n'));
                    *has_rows = true;
                }
                out.write_all(text.as_bytes()).context(WRITING)
            }
            Sink::Csv(writer) => {
                let columns = batch.columns().iter().map(|column| Renderer::new(column)).collect::<Result<Vec<_>>>()?;
                (0..batch.num_rows()).try_for_each(|row| {
                    let cell = |column: &Renderer| match column.text(row).unwrap_or_default() {
                        text if column.is_text(row) => inert(text),
                        other => other,
                    };
                    writer.write_record(columns.iter().map(cell)).context(WRITING)
                })
            }
            Sink::Arrow(writer) => writer.write(batch).context(WRITING),
            Sink::Parquet(writer) => writer.write(batch).context(WRITING),
            Sink::Xlsx(workbook, _) => workbook.write(batch),
        }
    }

    pub fn finish(self) -> Result<W> {
        let mut out = match self.0 {
            Sink::Json { mut out, as_array, has_rows } => {
                let end = if has_rows { "]\n" } else { "[]\n" };
                out.write_all(if as_array { end.as_bytes() } else { b"" }).context(WRITING)?;
                out
            }
            Sink::Csv(writer) => writer.into_inner().map_err(|error| error.into_error()).context(WRITING)?,
            Sink::Arrow(writer) => writer.into_inner().context(WRITING)?,
            Sink::Parquet(writer) => writer.into_inner().context(WRITING)?,
            Sink::Xlsx(workbook, mut out) => out.write_all(&workbook.finish()?).map(|()| out).context(WRITING)?,
        };
        out.flush().context(WRITING)?;
        Ok(out)
    }
}

/// A spreadsheet runs a cell that starts like a formula; an apostrophe before it keeps it text.
fn inert(text: String) -> String {
    let is_number = text.bytes().skip(1).all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
    let is_formula = text.starts_with(['=', '@', '\t', '\r']) || (text.starts_with(['+', '-']) && !is_number);
    if is_formula { format!("'{text}") } else { text }
}

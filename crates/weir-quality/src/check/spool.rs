//! Decoded rows in a temporary file, for the rules that are SQL over the whole table.

use std::io::BufWriter;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use tempfile::NamedTempFile;
use weir_core::{Context, Result};
use weir_format::Decoded;
use weir_sql::{TableProvider, streamed_table};

use crate::Gate;

const KEEPING: &str = "keeping rows in a temporary file";

pub(super) struct Spool {
    gate: Arc<Gate>,
    foreign_file: Option<String>,
    writer: StreamWriter<BufWriter<NamedTempFile>>,
    source_rows: usize,
}

/// An object's rows, ready for SQL.
pub(super) struct Spooled {
    pub gate: Arc<Gate>,
    pub foreign_file: Option<String>,
    pub rows: Place,
}

pub(super) enum Place {
    /// Rules are only being planned.
    Nowhere,
    File(Arc<NamedTempFile>),
    /// A stream that rules compare with. Its rows have no numbers.
    Table(Arc<dyn TableProvider>),
}

impl Spool {
    pub fn new(gate: &Arc<Gate>, foreign_file: Option<String>) -> Result<Self> {
        let file = BufWriter::new(NamedTempFile::new().context(KEEPING)?);
        let writer = StreamWriter::try_new(file, &numbered(gate)).context(KEEPING)?;
        Ok(Self { gate: gate.clone(), foreign_file, writer, source_rows: 0 })
    }

    pub fn write(&mut self, decoded: &Decoded) -> Result<()> {
        let numbers = (0..decoded.rows()).map(|row| (self.source_rows + decoded.source_row(row) + 1) as i64);
        let columns =
            decoded.batch.columns().iter().cloned().chain([Arc::new(Int64Array::from_iter_values(numbers)) as _]);
        self.source_rows += decoded.source_rows;
        self.writer
            .write(&RecordBatch::try_new(numbered(&self.gate), columns.collect()).context(KEEPING)?)
            .context(KEEPING)
    }

    pub fn finish(self) -> Result<Spooled> {
        let file =
            self.writer.into_inner().context(KEEPING)?.into_inner().map_err(|it| it.into_error()).context(KEEPING)?;
        Ok(Spooled { gate: self.gate, foreign_file: self.foreign_file, rows: Place::File(Arc::new(file)) })
    }
}

impl Spooled {
    pub fn table(&self, with_row_numbers: bool) -> Result<Arc<dyn TableProvider>> {
        let schema = if with_row_numbers { numbered(&self.gate) } else { self.gate.decoder.schema().clone() };
        let file = match &self.rows {
            Place::Nowhere => None,
            Place::File(file) => Some(file.clone()),
            Place::Table(table) => return Ok(table.clone()),
        };
        let columns: Vec<_> = (0..schema.fields().len()).collect();
        streamed_table(schema, move || {
            let Some(file) = &file else { return Box::new(std::iter::empty()) };
            let open = || {
                StreamReader::try_new_buffered(file.reopen().context(KEEPING)?, Some(columns.clone())).context(KEEPING)
            };
            match open() {
                Ok(reader) => Box::new(reader.map(|batch| batch.context(KEEPING))),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        })
    }
}

fn numbered(gate: &Gate) -> SchemaRef {
    let fields = gate.decoder.schema().fields().iter().cloned();
    Arc::new(Schema::new(fields.chain([Arc::new(Field::new("_row", DataType::Int64, false))]).collect::<Vec<_>>()))
}

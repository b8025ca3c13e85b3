//! Data that already has types: Parquet, Arrow and Avro.
//!
//! A column that plainly fits its property is taken as it is. Any other is rendered as text and read like a CSV
//! cell, so that a value has the same fate in every format.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options, concat_batches, max, min};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::ChunkReader;
use weir_contract::Type;
use weir_core::{Context, Error, Result};

use crate::Renderer;
use crate::cells::{Cell, Cells, Undeclared};
use crate::column::Column;
use crate::value::time::MICROS_RANGE;

#[derive(Debug)]
pub(crate) enum Stored {
    File(PathBuf),
    Memory(Bytes),
}

#[derive(Debug)]
pub struct ParquetFile {
    stored: Stored,
    metadata: ArrowReaderMetadata,
}

/// Some rows of one row group, not yet read, so that any thread can read them.
#[derive(Debug, Clone)]
pub struct ParquetRows {
    file: Arc<ParquetFile>,
    row_group: usize,
    pub(crate) rows: std::ops::Range<usize>,
}

impl ParquetFile {
    pub(crate) fn open(stored: Stored) -> Result<Self> {
        let options = ArrowReaderOptions::new();
        let metadata = unpanicking("Parquet", || match &stored {
            Stored::File(path) => ArrowReaderMetadata::load(&File::open(path)?, options),
            Stored::Memory(bytes) => ArrowReaderMetadata::load(bytes, options),
        })?;
        // Views point into the pages, where plain strings would be copied out of them.
        let as_view = |field: &Arc<Field>| match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 => field.as_ref().clone().with_data_type(DataType::Utf8View),
            _ => field.as_ref().clone(),
        };
        let schema = Schema::new(metadata.schema().fields().iter().map(as_view).collect::<Vec<_>>());
        let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
        let metadata = unpanicking("Parquet", || ArrowReaderMetadata::try_new(metadata.metadata().clone(), options))?;
        Ok(Self { stored, metadata })
    }

    pub(crate) fn uncompressed_bytes(&self) -> u64 {
        let columns = self.metadata.metadata().row_groups().iter().flat_map(|group| group.columns());
        columns.fold(0, |total, column| total.saturating_add(column.uncompressed_size() as u64))
    }

    pub(crate) fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    pub(crate) fn empty_batch(&self) -> RecordBatch {
        RecordBatch::new_empty(self.metadata.schema().clone())
    }

    pub(crate) fn parts(self: Arc<Self>, most_cells: usize) -> impl Iterator<Item = ParquetRows> {
        let most_rows = (most_cells / self.metadata.schema().fields().len().max(1)).max(1);
        (0..self.metadata.metadata().num_row_groups()).flat_map(move |row_group| {
            let (file, total) =
                (self.clone(), self.metadata.metadata().row_group(row_group).num_rows().max(0) as usize);
            let step = total.div_ceil(total.div_ceil(most_rows).max(1)).max(1);
            (0..total).step_by(step).map(move |start| ParquetRows {
                file: file.clone(),
                row_group,
                rows: start..total.min(start + step),
            })
        })
    }
}

impl ParquetRows {
    pub(crate) fn read(&self) -> Result<RecordBatch> {
        unpanicking("Parquet", || match &self.file.stored {
            // A shared handle would share its seek position between threads.
            Stored::File(path) => self.read_from(File::open(path)?),
            Stored::Memory(bytes) => self.read_from(bytes.clone()),
        })
    }

    fn read_from(&self, input: impl ChunkReader + 'static) -> parquet::errors::Result<RecordBatch> {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(input, self.file.metadata.clone())
            .with_row_groups(vec![self.row_group])
            .with_offset(self.rows.start)
            .with_limit(self.rows.len())
            .with_batch_size(self.rows.len())
            .build()?;
        let batches = reader.collect::<Result<Vec<_>, _>>()?;
        Ok(concat_batches(self.file.metadata.schema(), &batches)?)
    }
}

/// The binary readers can panic on a damaged file, which must be an error like any other.
pub(crate) fn unpanicking<T, E>(format: &str, read: impl FnOnce() -> Result<T, E>) -> Result<T>
where
    E: std::error::Error + 'static,
{
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(outcome) => outcome.or_invalid(format_args!("cannot read it as {format}")),
        Err(_) => Err(Error::invalid(format!("cannot read it as {format}: it is damaged"))),
    }
}

/// The array as the column's type, if no value in it needs a closer look.
pub(crate) fn fitting(array: &ArrayRef, column: &Column) -> Option<ArrayRef> {
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }).ok()
    };
    let all_within = |array: &ArrayRef, least: i128, most: i128| {
        let values = array.as_primitive::<Int64Type>();
        [min(values), max(values)].into_iter().flatten().all(|value| (least..=most).contains(&value.into()))
    };
    let from = match array.data_type() {
        DataType::Dictionary(_, values) => values,
        plain => plain,
    };
    let fits = match (&column.property.data_type, from) {
        (Type::String | Type::Any, from) if from.is_string() => true,
        // Older writers store text as bytes; the cast fails unless they are UTF-8.
        (Type::String, DataType::Binary | DataType::LargeBinary | DataType::BinaryView) => true,
        (Type::Number { single: false }, DataType::Float64) | (Type::Boolean, DataType::Boolean) => true,
        (Type::Decimal { .. } | Type::Binary, from) => *from == column.arrow_type,
        (Type::Integer(format), from) if from.is_integer() && column.arrow_type == DataType::Int64 => {
            let (least, most) = format.range();
            return cast(array, &DataType::Int64).filter(|values| all_within(values, least, most));
        }
        (Type::Timestamp, DataType::Timestamp(unit, zone)) if zone.is_some() || column.time.takes_naive_as_utc() => {
            let micros = cast(&cast(array, from)?, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            if *unit == TimeUnit::Nanosecond && &cast(&micros, array.data_type())? != array {
                return None;
            }
            let counts = cast(&micros, &DataType::Int64)?;
            let is_in_range = all_within(&counts, MICROS_RANGE.start.into(), i128::from(MICROS_RANGE.end) - 1);
            return cast(&counts, &column.arrow_type).filter(|_| is_in_range);
        }
        _ => false,
    };
    fits.then(|| cast(array, &column.arrow_type)).flatten()
}

/// Renders the batch's columns as cells, but for those in `taken`.
pub(crate) fn split<'a>(batch: &RecordBatch, column_of: &[Option<usize>], taken: &[usize]) -> Result<Cells<'a>> {
    let (rows, mut table) = (batch.num_rows(), Cells { records: vec![0..0; batch.num_rows()], ..Cells::default() });
    let rendered: Vec<_> = (0..batch.num_columns()).filter(|column| !taken.contains(column)).collect();
    let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| table.column_index(field.name())).collect();
    table.width = rendered.len();
    table.place_of = column_of.iter().map(|column| rendered.iter().position(|it| Some(*it) == *column)).collect();
    table.cells = vec![Cell::NULL; rows * table.width];
    for (place, column) in rendered.iter().enumerate() {
        let renderer = Renderer::new(batch.column(*column))?;
        let is_declared = column_of.contains(&Some(*column));
        for row in 0..rows {
            let cell = table.spill(renderer.kind(row), |spill| renderer.write_text(row, spill));
            if table.spill.len() > u32::MAX as usize / 4 {
                return Err(Error::new(
                    weir_core::ErrorKind::TooLarge,
                    "a row group's values expand to more than 1 GiB",
                ));
            }
            table.cells[row * table.width + place] = cell;
            if !is_declared {
                table.undeclared.push(Undeclared { row: row as u32, column: names[*column], cell });
            }
        }
    }
    table.undeclared.sort_by_key(|undeclared| undeclared.row);
    Ok(table)
}

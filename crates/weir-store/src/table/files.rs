//! Data files in Parquet.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::BoxFuture;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderBuilder, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStreamBuilder};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use weir_core::{Context, ErrorKind, Result};

use super::{DataFile, Table};
use crate::log::Lane;

const WRITING: &str = "writing a table file";
const READING: &str = "reading a table file";
const ROW_GROUP_CELLS: usize = 8 << 20;
const SAMPLE_ROWS: usize = 1024;

pub struct FileWriter {
    lane: Lane,
    file: SerializedFileWriter<Vec<u8>>,
    columns: ArrowRowGroupWriterFactory,
    /// The rows of the next row group.
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    schema: SchemaRef,
}

impl FileWriter {
    /// `sample` has some of the file's rows, and `rows` is how many there will be, or 0 if that is not known.
    pub fn new(lane: Lane, schema: SchemaRef, sample: Option<&RecordBatch>, rows: usize) -> Result<Self> {
        let mut properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        for field in schema.fields() {
            let column = || ColumnPath::new(vec![field.name().clone()]);
            // These count up by one, which as differences takes next to no room.
            if ["_offset", "_arrival"].contains(&field.name().as_str()) {
                properties = properties
                    .set_column_dictionary_enabled(column(), false)
                    .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
            }
            if sample.and_then(|it| it.column_by_name(field.name())).is_some_and(|it| seldom_repeats(it, rows)) {
                properties = properties.set_column_dictionary_enabled(column(), false);
            }
            // Nobody looks rows up by Weir's own text columns, and their bounds cost a comparison a row.
            if field.name().starts_with('_') && matches!(field.data_type(), DataType::Utf8View | DataType::Binary) {
                properties = properties.set_column_statistics_enabled(column(), EnabledStatistics::None);
            }
        }
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()));
        let (file, columns) = writer.and_then(ArrowWriter::into_serialized_writer).context(WRITING)?;
        Ok(Self { lane, file, columns, waiting: Vec::new(), waiting_rows: 0, schema })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.waiting_rows += batch.num_rows();
        self.waiting.push(batch.clone());
        if self.waiting_rows >= self.rows_per_group() { self.write_waiting() } else { Ok(()) }
    }

    pub fn rows_per_group(&self) -> usize {
        ROW_GROUP_CELLS.div_ceil(self.schema.fields().len())
    }

    fn write_waiting(&mut self) -> Result<()> {
        let (batches, rows) = (std::mem::take(&mut self.waiting), std::mem::take(&mut self.waiting_rows));
        if rows == 0 {
            Ok(())
        } else {
            self.write_group(|index| batches.iter().map(move |it| Ok(it.column(index).clone())))
        }
    }

    /// Asks for one column's values at a time, so that rows which are being reordered are never copied whole.
    pub fn write_group<I: Iterator<Item = Result<ArrayRef, ArrowError>>>(
        &mut self,
        column: impl Fn(usize) -> I,
    ) -> Result<()> {
        self.write_columns(column).context(WRITING)
    }

    /// Each has a dictionary and a compressor, which for hundreds at once take hundreds of MB.
    fn write_columns<I: Iterator<Item = Result<ArrayRef, ArrowError>>>(
        &mut self,
        column: impl Fn(usize) -> I,
    ) -> Result<(), ParquetError> {
        let mut unwritten = self.columns.create_column_writers(self.file.flushed_row_groups().len())?.into_iter();
        let mut group = self.file.next_row_group()?;
        for (index, field) in self.schema.fields().iter().enumerate() {
            let mut writers = Vec::new();
            for values in column(index) {
                let leaves = compute_leaves(field, &values?)?;
                writers.extend(unwritten.by_ref().take(leaves.len() - writers.len()));
                writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
            }
            writers.into_iter().try_for_each(|writer| writer.close()?.append_to_row_group(&mut group))?;
        }
        group.close().map(drop)
    }

    /// Only records lie at the top of the folder: Delta tools leave names that start with `_` alone.
    pub fn finish(mut self, is_clustered: bool) -> Result<(DataFile, Bytes)> {
        self.write_waiting()?;
        let rows = self.file.flushed_row_groups().iter().map(|group| group.num_rows() as u64).sum();
        let bytes = Bytes::from(self.file.into_inner().context(WRITING)?);
        let folder = match self.lane {
            Lane::Records => "",
            Lane::Quarantine => "_weir/quarantine/",
            Lane::Receipts => "_weir/receipts/",
        };
        let name = format!("{folder}part-{}.parquet", uuid::Uuid::new_v4().simple());
        Ok((
            DataFile {
                name,
                rows,
                bytes: bytes.len() as u64,
                is_clustered,
                checksum: crc32fast::hash(&bytes),
                archived: None,
            },
            bytes,
        ))
    }
}

/// Whether these are floats of which most in the file will be distinct, so that a dictionary only costs time.
/// A sample of `n` from `d` distinct values has about `n * n / 2d` repeats.
fn seldom_repeats(values: &ArrayRef, rows: usize) -> bool {
    let Some(floats) = values.as_primitive_opt::<Float64Type>() else { return false };
    let mut sample: Vec<_> = floats.iter().take(SAMPLE_ROWS).flatten().map(f64::to_bits).collect();
    let size = sample.len();
    sample.sort_unstable();
    sample.dedup();
    rows > 0 && (size - sample.len() + 1) * rows < size * size
}

pub fn read_file(bytes: Bytes) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    read_columns(bytes, None)
}

/// With `names`, only those of the columns.
pub fn read_columns(
    bytes: Bytes,
    names: Option<&[String]>,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).and_then(|builder| projected(builder, names).build());
    Ok(reader.or_kind(ErrorKind::Damaged, READING)?.map(|batch| batch.or_kind(ErrorKind::Damaged, READING)))
}

impl Table {
    /// Fetches only these columns. They are decoded as they are asked for.
    pub async fn read_columns(
        &self,
        file: &DataFile,
        names: &[String],
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let fetch = async {
            let source = InStore { store: self.storage.store.clone(), path: self.path(&file.name), bytes: file.bytes };
            let builder = ParquetRecordBatchStreamBuilder::new(source).await?;
            let (mut groups, mut readers) = (projected(builder, Some(names)).build()?, Vec::new());
            while let Some(reader) = groups.next_row_group().await? {
                readers.push(reader);
            }
            Ok::<_, ParquetError>(readers)
        };
        let readers = fetch.await.or_kind(ErrorKind::Damaged, READING)?;
        Ok(readers.into_iter().flatten().map(|batch| batch.or_kind(ErrorKind::Damaged, READING)))
    }
}

struct InStore {
    store: Arc<dyn ObjectStore>,
    path: Path,
    bytes: u64,
}

impl AsyncFileReader for InStore {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(self.store.get_range(&self.path, range).map_err(|cause| ParquetError::External(cause.into())))
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let bytes = self.bytes;
        Box::pin(ParquetMetaDataReader::new().load_and_finish(self, bytes).map_ok(Arc::new))
    }
}

fn projected<T>(builder: ArrowReaderBuilder<T>, names: Option<&[String]>) -> ArrowReaderBuilder<T> {
    let fields = builder.schema().fields().iter().enumerate();
    let wanted = fields.filter(|(_, field)| names.is_none_or(|names| names.contains(field.name())));
    let mask = parquet::arrow::ProjectionMask::roots(builder.parquet_schema(), wanted.map(|(index, _)| index));
    builder.with_projection(mask).with_batch_size(8192)
}

//! What all operators do with batches.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use arrow::row::{RowConverter, SortField};
use datafusion::error::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use weir_format::timestamp_type;

use super::Batches;

/// A null time counts as later than any other, as it sorts.
pub(crate) const NO_TIME: i64 = i64::MAX;

pub(crate) fn own(error: weir_core::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub(crate) fn schema_of(columns: impl IntoIterator<Item = (String, DataType)>) -> SchemaRef {
    Arc::new(Schema::new(columns.into_iter().map(|(name, it)| Field::new(name, it, true)).collect::<Vec<_>>()))
}

pub(crate) fn columns_of(schema: &Schema) -> impl Iterator<Item = (String, DataType)> {
    schema.fields().iter().map(|field| (field.name().clone(), field.data_type().clone()))
}

pub(crate) fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

pub(crate) fn column<'a>(rows: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    Ok(rows.column(rows.schema_ref().index_of(name)?))
}

pub(crate) fn columns(rows: &RecordBatch, names: &[String]) -> Result<Vec<ArrayRef>> {
    names.iter().map(|name| column(rows, name).cloned()).collect()
}

pub(crate) fn joined(schema: &SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Result<RecordBatch> {
    let mut batches: Vec<_> = batches.into_iter().filter(|batch| batch.num_rows() > 0).collect();
    Ok(if batches.len() == 1 { batches.remove(0) } else { concat_batches(schema, &batches)? })
}

pub(crate) fn keep(rows: &RecordBatch, keeps: impl IntoIterator<Item = bool>) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::new(keeps.into_iter().collect(), None))?)
}

pub(crate) fn take(rows: &RecordBatch, numbers: &UInt32Array) -> Result<RecordBatch> {
    batch(rows.schema_ref(), arrow::compute::take_arrays(rows.columns(), numbers, None)?, numbers.len())
}

pub(crate) fn too_many(most_rows: usize) -> DataFusionError {
    let message = format!("it needs more than {} rows at once", weir_core::text::grouped(most_rows as u64));
    own(weir_core::Error::new(weir_core::ErrorKind::TooLarge, message).hint("give the pipeline a `schedule`"))
}

pub(crate) async fn collect(schema: &SchemaRef, mut batches: Batches<'_>, most_rows: usize) -> Result<RecordBatch> {
    let (mut all, mut rows) = (Vec::new(), 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
        if rows > most_rows {
            return Err(too_many(most_rows));
        }
        all.push(batch);
    }
    joined(schema, all)
}

pub(crate) fn in_pieces(batches: Batches<'_>, most_rows: usize) -> Batches<'_> {
    let pieces = move |batch: RecordBatch| {
        let starts = (0..batch.num_rows()).step_by(most_rows);
        stream::iter(starts.map(move |start| Ok(batch.slice(start, most_rows.min(batch.num_rows() - start)))))
    };
    batches.map_ok(pieces).try_flatten().boxed()
}

pub(crate) fn is_temporal(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(TimeUnit::Microsecond, Some(_)) | DataType::Date32)
}

pub(crate) fn micros(times: &ArrayRef) -> Result<Vec<i64>> {
    let times = cast(times, &timestamp_type())?;
    let times = times.as_primitive::<TimestampMicrosecondType>();
    Ok(match times.null_count() {
        0 => times.values().to_vec(),
        _ => times.iter().map(|time| time.unwrap_or(NO_TIME)).collect(),
    })
}

/// The hashes that streams key by. A type that no stream stores is hashed as its bytes.
pub(crate) fn hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u128>> {
    let hashable = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8View | DataType::Int64 | DataType::Float64 | DataType::Boolean => Ok(column.clone()),
        DataType::Timestamp(TimeUnit::Microsecond, _) | DataType::Date32 | DataType::Binary => Ok(column.clone()),
        other => {
            let encoded = RowConverter::new(vec![SortField::new(other.clone())])?
                .convert_columns(std::slice::from_ref(column))?;
            Ok(Arc::new(encoded.try_into_binary()?) as ArrayRef)
        }
    };
    let columns = columns.iter().map(hashable).collect::<Result<Vec<_>>>()?;
    let schema = schema_of(columns.iter().map(|column| (String::new(), column.data_type().clone())));
    let places: Vec<_> = (0..columns.len()).collect();
    Ok(weir_quality::row_hashes(&batch(&schema, columns, rows)?, &places))
}

pub(crate) fn hashes_of(rows: &RecordBatch, names: &[String]) -> Result<Vec<u128>> {
    hashes(&columns(rows, names)?, rows.num_rows())
}

/// Hashes as the values of a `_key` column.
pub(crate) fn key_texts(hashes: impl IntoIterator<Item = u128>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(hashes.into_iter().map(|hash| format!("{hash:032x}"))))
}

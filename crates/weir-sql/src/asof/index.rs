//! The right side of an as-of join, sorted for binary search.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, concat_batches, take_arrays};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use futures::TryStreamExt;

/// One side's keys, then its time.
pub(super) type Side = Vec<Arc<dyn PhysicalExpr>>;

pub(super) struct Index {
    batch: RecordBatch,
    converter: RowConverter,
    /// Keys and time as bytes, in an order where the match is the last one before the left row's.
    places: Rows,
    /// The rows that can match, in that order.
    sorted: Vec<u32>,
    takes_equal: bool,
    key_converter: RowConverter,
    keys: Option<Rows>,
    _reservation: MemoryReservation,
}

fn evaluate(side: &Side, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    side.iter().map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

fn sort_field(column: &ArrayRef) -> SortField {
    SortField::new(column.data_type().clone())
}

fn any_null(columns: &[ArrayRef]) -> impl Fn(usize) -> bool + use<> {
    let nulls = columns.iter().fold(None, |nulls, it| NullBuffer::union(nulls.as_ref(), it.logical_nulls().as_ref()));
    move |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
}

fn key_rows(converter: &RowConverter, columns: &[ArrayRef]) -> Result<Option<Rows>> {
    let keys = &columns[..columns.len() - 1];
    Ok((!keys.is_empty()).then(|| converter.convert_columns(keys)).transpose()?)
}

impl Index {
    pub async fn build(
        mut input: crate::Rows,
        side: Side,
        operator: Operator,
        reservation: MemoryReservation,
    ) -> Result<Self> {
        let mut batches = Vec::new();
        while let Some(batch) = input.try_next().await? {
            // Twice, for the copy that joins them into one.
            reservation.try_grow(2 * get_record_batch_memory_size(&batch))?;
            batches.push(batch);
        }
        let batch = concat_batches(&input.schema(), &batches)?;
        drop(batches);

        let columns = evaluate(&side, &batch)?;
        let mut fields: Vec<_> = columns[..side.len() - 1].iter().map(sort_field).collect();
        let key_converter = RowConverter::new(fields.clone())?;
        let order = SortOptions { descending: matches!(operator, Operator::Lt | Operator::LtEq), nulls_first: true };
        fields.push(SortField::new_with_options(columns[side.len() - 1].data_type().clone(), order));
        let converter = RowConverter::new(fields)?;
        let (places, keys) = (converter.convert_columns(&columns)?, key_rows(&key_converter, &columns)?);
        let index_bytes = places.size() + keys.as_ref().map_or(0, Rows::size) + batch.num_rows() * size_of::<u32>();
        reservation.try_resize(get_record_batch_memory_size(&batch) + index_bytes)?;

        let is_null = any_null(&columns);
        let mut sorted: Vec<_> = (0..batch.num_rows()).filter(|row| !is_null(*row)).map(|row| row as u32).collect();
        let place = |row: &u32| places.row(*row as usize);
        sorted.sort_unstable_by_key(place);
        for tied in sorted.chunk_by_mut(|a, b| place(a) == place(b)).filter(|tied| tied.len() > 1) {
            put_greatest_last(tied, &batch)?;
        }
        let takes_equal = matches!(operator, Operator::GtEq | Operator::LtEq);
        Ok(Self { batch, converter, places, sorted, takes_equal, key_converter, keys, _reservation: reservation })
    }

    /// The right side's columns for each row of `left`, null where nothing matches.
    pub fn matches(&self, left: &RecordBatch, side: &Side) -> Result<Vec<ArrayRef>> {
        let columns = evaluate(side, left)?;
        let (places, keys) = (self.converter.convert_columns(&columns)?, key_rows(&self.key_converter, &columns)?);
        let is_null = any_null(&columns);
        let nearest = places.iter().enumerate().map(|(row, place)| {
            let before = self.sorted.partition_point(|right| {
                let order = self.places.row(*right as usize).cmp(&place);
                order.is_lt() || self.takes_equal && order.is_eq()
            });
            let right = *self.sorted[..before].last()?;
            let both_keys = keys.as_ref().zip(self.keys.as_ref());
            let is_same_key = both_keys.is_none_or(|(own, theirs)| own.row(row) == theirs.row(right as usize));
            (is_same_key && !is_null(row)).then_some(right)
        });
        Ok(take_arrays(self.batch.columns(), &nearest.collect::<UInt32Array>(), None)?)
    }
}

/// Settles a tie by the rows' values, so that the order in which they came does not matter.
fn put_greatest_last(tied: &mut [u32], batch: &RecordBatch) -> Result<()> {
    let mut columns = take_arrays(batch.columns(), &UInt32Array::from(tied.to_vec()), None)?;
    columns.retain(|column| RowConverter::supports_fields(&[sort_field(column)]));
    let rows = RowConverter::new(columns.iter().map(sort_field).collect())?.convert_columns(&columns)?;
    if let Some(greatest) = (0..rows.num_rows()).max_by_key(|row| rows.row(*row)) {
        tied.swap(greatest, tied.len() - 1);
    }
    Ok(())
}

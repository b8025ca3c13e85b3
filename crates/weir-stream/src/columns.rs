//! The columns that Weir adds to rows, and access to them.
//!
//! In the log and the tail, a column that is all null is left out.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema, SchemaRef};
use weir_core::{Context, Position, Result};
use weir_format::timestamp_type;
use weir_quality::Op;

pub const PARTITION: &str = "_partition";
pub const OFFSET: &str = "_offset";
pub const INGESTED_AT: &str = "_ingested_at";
pub const CONTRACT: &str = "_contract";
pub const PRODUCER: &str = "_producer";
/// Null for an insert.
pub const OP: &str = "_op";
/// The position of the row that this one ends.
pub const SUPERSEDES: &str = "_supersedes";
pub const REASON: &str = "_reason";
pub const ARRIVAL: &str = "_arrival";
pub const EXTRA: &str = "_extra";
pub const WARNINGS: &str = "_warnings";
pub const NANOS: &str = "_nanos";
/// The key of a quarantined row or a receipt.
pub const DIGEST: &str = "_digest";

pub const RAW: &str = "_raw";
/// Set only where the bytes are not UTF-8, so that `_raw` cannot hold them exactly.
pub const RAW_BYTES: &str = "_raw_bytes";
pub const REASONS: &str = "_reasons";
pub const PROPERTY: &str = "_property";
pub const RULE: &str = "_rule";
/// The labels of all the rules that a record broke.
pub const RULES: &str = "_rules";
/// A rejected record's series and time, as far as they could be read.
pub const SERIES: &str = "_series";
pub const TIME: &str = "_time";
pub const SOURCE: &str = "_source";
pub const ROW: &str = "_row";
pub const FRAMING: &str = "_framing";
/// Shared by the records of one atomic request.
pub const GROUP: &str = "_group";

/// Whose token sent a quarantined record. Unlike `_producer`, a replay leaves it as it is.
pub const PARTNER: &str = "_partner";

/// What the receipt of a partner's request has.
pub const DELIVERY: [&str; 10] =
    ["id", "partner", "received_at", "accepted", "quarantined", "duplicates", "sha256", "bytes", "newest", "source"];
pub const BODY_DIGEST: &str = "_body_digest";
pub const REPLY: &str = "_reply";

/// On every row of every lane.
pub const STAMPS: [&str; 5] = [PARTITION, OFFSET, INGESTED_AT, CONTRACT, PRODUCER];
/// What only history shows.
pub const CHANGES: [&str; 3] = [OP, SUPERSEDES, REASON];

pub fn field(name: &str) -> Field {
    let data_type = match name {
        PARTITION => DataType::Int32,
        OFFSET | SUPERSEDES | ARRIVAL | NANOS | ROW => DataType::Int64,
        "accepted" | "quarantined" | "duplicates" | "bytes" => DataType::Int64,
        INGESTED_AT | TIME | "received_at" | "newest" => timestamp_type(),
        DIGEST | BODY_DIGEST | RAW_BYTES => DataType::Binary,
        _ => DataType::Utf8View,
    };
    Field::new(name, data_type, true)
}

/// A batch being put together column by column.
#[derive(Default)]
pub struct Rows {
    fields: Vec<Arc<Field>>,
    arrays: Vec<ArrayRef>,
}

impl Rows {
    pub fn of(batch: &RecordBatch) -> Self {
        Self { fields: batch.schema_ref().fields().to_vec(), arrays: batch.columns().to_vec() }
    }

    /// Replaces any column of that name.
    pub fn set(&mut self, name: &str, array: impl Array + 'static) {
        self.set_shared(name, Arc::new(array));
    }

    pub fn set_shared(&mut self, name: &str, array: ArrayRef) {
        self.remove(name);
        if array.null_count() < array.len() {
            self.fields.push(Arc::new(Field::new(name, array.data_type().clone(), true)));
            self.arrays.push(array);
        }
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(index) = self.fields.iter().position(|field| field.name() == name) {
            self.fields.remove(index);
            self.arrays.remove(index);
        }
    }

    pub fn finish(self, rows: usize) -> Result<RecordBatch> {
        batch_of(Arc::new(Schema::new(self.fields)), self.arrays, rows)
    }
}

pub fn batch_of(schema: SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, arrays, &options).context("putting rows together")
}

pub fn keep(batch: &RecordBatch, keeps: impl IntoIterator<Item = bool>) -> Result<RecordBatch> {
    let mask = BooleanArray::new(keeps.into_iter().collect(), None);
    arrow::compute::filter_record_batch(batch, &mask).context("choosing rows")
}

/// The text is stored once, however many rows there are.
pub fn repeated(text: Option<&str>, rows: usize) -> StringViewArray {
    let mut builder =
        StringViewBuilder::with_capacity(rows).with_fixed_block_size(text.map_or(1, |it| it.len() as u32 + 1));
    match text.map(|text| builder.try_append_value_n(text, rows)) {
        Some(Ok(())) => builder.finish(),
        _ => StringViewArray::new_null(rows),
    }
}

pub fn text_at<'a>(batch: &'a RecordBatch, name: &str, row: usize) -> Option<&'a str> {
    let column = batch.column_by_name(name)?.as_string_view();
    column.is_valid(row).then(|| column.value(row))
}

pub fn bytes_at<'a>(batch: &'a RecordBatch, name: &str, row: usize) -> Option<&'a [u8]> {
    let column = batch.column_by_name(name)?.as_binary::<i32>();
    column.is_valid(row).then(|| column.value(row))
}

pub fn digest_at(batch: &RecordBatch, name: &str, row: usize) -> u128 {
    bytes_at(batch, name, row).and_then(|bytes| bytes.try_into().ok()).map_or(0, u128::from_le_bytes)
}

pub fn digests(values: impl IntoIterator<Item = u128>) -> BinaryArray {
    BinaryArray::from_iter_values(values.into_iter().map(u128::to_le_bytes))
}

pub fn numbers<'a>(batch: &'a RecordBatch, name: &str) -> Option<&'a Int64Array> {
    batch.column_by_name(name).map(|column| column.as_primitive::<Int64Type>())
}

pub fn number_at(numbers: Option<&Int64Array>, row: usize) -> Option<i64> {
    numbers.filter(|numbers| numbers.is_valid(row)).map(|numbers| numbers.value(row))
}

pub fn positions(batch: &RecordBatch) -> Vec<Position> {
    let columns = batch.column_by_name(PARTITION).zip(batch.column_by_name(OFFSET));
    columns.map(|(partitions, offsets)| positions_in(partitions, offsets).collect()).unwrap_or_default()
}

pub fn positions_in<'a>(partitions: &'a ArrayRef, offsets: &'a ArrayRef) -> impl Iterator<Item = Position> + 'a {
    let pairs =
        partitions.as_primitive::<Int32Type>().values().iter().zip(offsets.as_primitive::<Int64Type>().values());
    pairs.map(|(partition, offset)| Position::new(*partition as u16, *offset as u64))
}

/// Each row's `_op`. Any way of leaving quarantine is a deletion from it.
pub fn ops(batch: &RecordBatch) -> Vec<Op> {
    let op = |name| match name {
        None => Op::Insert,
        Some("update") => Op::Update,
        Some("stale") => Op::Stale,
        Some(_) => Op::Delete,
    };
    let column = batch.column_by_name(OP);
    column.map_or_else(|| vec![Op::Insert; batch.num_rows()], |names| names.as_string_view().iter().map(op).collect())
}

/// The rows that these changes take out of the current view, some of the changes themselves included.
pub fn ended_by(batch: &RecordBatch) -> Vec<Position> {
    if batch.column_by_name(OP).is_none() {
        return Vec::new();
    }
    let own = positions(batch).into_iter().zip(ops(batch)).filter(|(_, op)| matches!(op, Op::Delete | Op::Stale));
    let superseded =
        numbers(batch, SUPERSEDES).into_iter().flatten().flatten().map(|position| Position(position as u64));
    own.map(|(position, _)| position).chain(superseded).collect()
}

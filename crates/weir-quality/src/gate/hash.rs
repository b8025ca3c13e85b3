//! 128-bit hashes of values. Key indexes and partitions on disk depend on them, so they must never change.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::*;
use weir_core::Result;
use weir_format::Renderer;
use xxhash_rust::xxh3::xxh3_128_with_seed as hash;

/// A hash for each value, and 0 for each null.
pub(super) fn hashes(array: &ArrayRef, seed: u64) -> Vec<u128> {
    let mut sums = vec![0; array.len()];
    add_hashes(array, seed, &mut sums);
    sums
}

/// Adds each value's hash to its row's sum. A null adds nothing, so a new, empty column changes no record's hash.
pub(super) fn add_hashes(array: &dyn Array, seed: u64, sums: &mut [u128]) {
    // One loop, over runs of values, so that the hash is inlined and its seed is worked out once.
    fn add(array: &dyn Array, sums: &mut [u128], mut hash_at: impl FnMut(usize) -> u128) {
        let runs = array.nulls().map_or_else(|| vec![(0, array.len())], |nulls| nulls.valid_slices().collect());
        for (start, end) in runs {
            for (sum, row) in sums[start..end].iter_mut().zip(start..) {
                *sum = sum.wrapping_add(hash_at(row));
            }
        }
    }
    fn add_each<T: ArrowPrimitiveType>(array: &dyn Array, sums: &mut [u128], hash_of: impl Fn(T::Native) -> u128) {
        let values = array.as_primitive::<T>().values();
        add(array, sums, |row| hash_of(values[row]));
    }
    let whole = move |number: i64| hash(&number.to_le_bytes(), seed);
    let wide = move |number: u128| hash(&number.to_le_bytes(), seed);
    match array.data_type() {
        DataType::Utf8View => {
            let strings = array.as_string_view();
            let views = strings.views();
            // A view of up to 12 bytes is the string itself, at a fixed length that hashes with no branches.
            add(array, sums, |row| match views[row] {
                view if view as u32 <= 12 => wide(view),
                _ => hash(strings.value(row).as_bytes(), !seed),
            });
        }
        DataType::Int64 => add_each::<Int64Type>(array, sums, whole),
        DataType::Timestamp(..) => add_each::<TimestampMicrosecondType>(array, sums, whole),
        DataType::Time64(_) => add_each::<Time64MicrosecondType>(array, sums, whole),
        DataType::Date32 => add_each::<Date32Type>(array, sums, |days| whole(days.into())),
        DataType::Decimal128(..) => add_each::<Decimal128Type>(array, sums, |number| wide(number as u128)),
        // Adding 0 turns -0 into 0.
        DataType::Float64 => add_each::<Float64Type>(array, sums, |number| {
            whole(if number.is_nan() { -1 } else { (number + 0.0).to_bits() as i64 })
        }),
        DataType::Boolean => add(array, sums, |row| whole(array.as_boolean().value(row).into())),
        DataType::Binary => add(array, sums, |row| hash(array.as_binary::<i32>().value(row), seed)),
        DataType::Struct(fields) => {
            let mut members = vec![0; array.len()];
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                add_hashes(column, seed_of(field.name()), &mut members);
            }
            add(array, sums, |row| wide(members[row]));
        }
        DataType::Map(..) => {
            let mut entries = vec![0; array.as_map().entries().len()];
            add_hashes(array.as_map().entries(), seed, &mut entries);
            let offsets = array.as_map().value_offsets();
            let entries_of = |row: usize| entries[offsets[row] as usize..offsets[row + 1] as usize].iter();
            add(array, sums, |row| wide(entries_of(row).fold(0, |sum, entry| sum.wrapping_add(*entry))));
        }
        _ => {
            let (items, offsets) =
                (hashes(array.as_list::<i32>().values(), seed), array.as_list::<i32>().value_offsets());
            let items_of = |row: usize| items[offsets[row] as usize..offsets[row + 1] as usize].iter();
            add(array, sums, |row| {
                items_of(row).fold(wide(0), |chain, item| wide(chain.rotate_left(1).wrapping_add(*item)))
            });
        }
    }
}

pub(super) fn seed_of(name: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(name.as_bytes())
}

/// Columns count by place, so a rename changes no hash.
pub fn row_hashes(batch: &RecordBatch, columns: &[usize]) -> Vec<u128> {
    let mut sums = vec![0; batch.num_rows()];
    for (place, column) in columns.iter().enumerate() {
        add_hashes(batch.column(*column), place as u64, &mut sums);
    }
    sums
}

/// The partition of each row.
pub fn partitions(batch: &RecordBatch, columns: &[usize], count: u16) -> Vec<u16> {
    if count == 1 {
        return vec![0; batch.num_rows()];
    }
    row_hashes(batch, columns).into_iter().map(|sum| ((sum >> 64) as u64 % u64::from(count)) as u16).collect()
}

/// Hashes of a foreign key's values as text, since its two ends may differ in type. `None` where a part is null.
pub fn reference_hashes(batch: &RecordBatch, columns: &[usize]) -> Result<Vec<Option<u128>>> {
    let (mut sums, mut text) = (vec![Some(0_u128); batch.num_rows()], String::new());
    for (place, column) in columns.iter().map(|column| batch.column(*column)).enumerate() {
        let renderer = Renderer::new(column)?;
        for (row, sum) in sums.iter_mut().enumerate() {
            text.clear();
            renderer.write_text(row, &mut text);
            let is_fraction = column.data_type().is_numeric() && text.contains('.') && !text.contains('e');
            let spelt = if is_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
            *sum =
                sum.filter(|_| column.is_valid(row)).map(|sum| sum.wrapping_add(hash(spelt.as_bytes(), place as u64)));
        }
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::StringViewArray;

    use super::*;

    #[test]
    fn stored_partitions_stay_where_they_are() {
        let names =
            StringViewArray::from(vec!["a", "b", "c", "d", "urn:ngsi-ld:Device:00001", "urn:ngsi-ld:Device:00002"]);
        let batch = RecordBatch::try_from_iter([("id", Arc::new(names) as _)]).unwrap();
        assert_eq!(partitions(&batch, &[0], 1000), [105, 572, 549, 567, 621, 696]);
    }
}

//! Files keep each series' rows together. They compress better, a query for one device reads a page or two of each,
//! and grouping by device sees runs. Readers of offsets put the rows back in order.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{SortColumn, interleave, interleave_record_batch, lexsort_to_indices};
use arrow::error::ArrowError;
use foldhash::HashMap;
use weir_core::{Context, Result};
use weir_quality::row_hashes;
use weir_store::table::FileWriter;

use crate::columns::{batch_of, positions};

const REORDERING: &str = "reordering rows";
const BATCH_ROWS: usize = 8192;
/// A file is reordered in memory, so a larger one is written as it comes.
pub(crate) const MOST_BYTES: usize = 160 << 20;

/// The batch, and the row in it.
type Place = (usize, usize);

/// In order of their series, and within one as they came. All batches have one schema.
pub(crate) fn write_by_series(batches: &[RecordBatch], series: &[usize], writer: &mut FileWriter) -> Result<()> {
    for group in order_by_series(batches, series)?.chunks(writer.rows_per_group()) {
        writer.write_group(|column| group.chunks(BATCH_ROWS).map(move |places| gathered(batches, column, places)))?;
    }
    Ok(())
}

fn order_by_series(batches: &[RecordBatch], series: &[usize]) -> Result<Vec<Place>> {
    let (mut numbers, mut firsts, mut counts, mut number_of_row) =
        (HashMap::default(), Vec::new(), Vec::new(), Vec::new());
    for (at, batch) in batches.iter().enumerate() {
        for (row, hash) in row_hashes(batch, series).into_iter().enumerate() {
            let number = *numbers.entry(hash).or_insert_with(|| {
                firsts.push((at, row));
                counts.push(0);
                firsts.len() as u32 - 1
            });
            counts[number as usize] += 1;
            number_of_row.push(number);
        }
    }
    let mut next_slot = vec![0; counts.len()];
    if !firsts.is_empty() {
        let keys =
            batches.iter().map(|batch| batch.project(series)).collect::<Result<Vec<_>, _>>().context(REORDERING)?;
        let keys = interleave_record_batch(&keys.iter().collect::<Vec<_>>(), &firsts).context(REORDERING)?;
        let keys: Vec<_> =
            keys.columns().iter().map(|values| SortColumn { values: values.clone(), options: None }).collect();
        let mut slot = 0;
        for number in lexsort_to_indices(&keys, None).context(REORDERING)?.values() {
            next_slot[*number as usize] = slot;
            slot += counts[*number as usize];
        }
    }
    let mut order = vec![(0, 0); number_of_row.len()];
    for (place, number) in places(batches).zip(number_of_row) {
        order[next_slot[number as usize]] = place;
        next_slot[number as usize] += 1;
    }
    Ok(order)
}

/// The rows of one partition, in order of their offsets.
pub(crate) fn by_offset(batches: Vec<RecordBatch>) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut rows: Vec<_> = batches.iter().flat_map(positions).zip(places(&batches)).collect();
    rows.sort_unstable_by_key(|(position, _)| *position);
    let order: Vec<_> = rows.into_iter().map(|(_, place)| place).collect();
    (0..order.len()).step_by(BATCH_ROWS).map(move |start| {
        let places = &order[start..order.len().min(start + BATCH_ROWS)];
        let columns = (0..batches[0].num_columns()).map(|column| gathered(&batches, column, places));
        batch_of(batches[0].schema(), columns.collect::<Result<_, _>>().context(REORDERING)?, places.len())
    })
}

fn places(batches: &[RecordBatch]) -> impl Iterator<Item = Place> {
    batches.iter().enumerate().flat_map(|(at, batch)| (0..batch.num_rows()).map(move |row| (at, row)))
}

fn gathered(batches: &[RecordBatch], column: usize, places: &[Place]) -> Result<ArrayRef, ArrowError> {
    let sources: Vec<_> = batches.iter().map(|batch| batch.column(column).as_ref()).collect();
    match sources.iter().all(|source| source.null_count() == source.len()) {
        true => Ok(new_null_array(sources[0].data_type(), places.len())),
        false => interleave(&sources, places),
    }
}

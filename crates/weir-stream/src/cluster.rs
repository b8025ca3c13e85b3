//! Files keep each series' rows together. They compress better, a query for one device reads a page or two of each,
//! and grouping by device sees runs. Readers of offsets put the rows back in order.

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, interleave_record_batch, lexsort_to_indices};
use foldhash::HashMap;
use weir_core::{Context, Result};
use weir_quality::row_hashes;

use crate::columns::positions;

const REORDERING: &str = "reordering rows";
const BATCH_ROWS: usize = 8192;
/// A file is reordered in memory, so a larger one is written as it comes.
pub(crate) const MOST_BYTES: usize = 160 << 20;

/// The batch, and the row in it.
type Place = (usize, usize);

/// The rows in order of their series, and within one as they came. All batches have one schema.
pub(crate) fn by_series(
    batches: Vec<RecordBatch>,
    series: &[usize],
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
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
    for (place, number) in places(&batches).zip(number_of_row) {
        order[next_slot[number as usize]] = place;
        next_slot[number as usize] += 1;
    }
    Ok(reordered(batches, order))
}

/// The rows of one partition, in order of their offsets.
pub(crate) fn by_offset(batches: Vec<RecordBatch>) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut rows: Vec<_> = batches.iter().flat_map(positions).zip(places(&batches)).collect();
    rows.sort_unstable_by_key(|(position, _)| *position);
    let order = rows.into_iter().map(|(_, place)| place).collect();
    reordered(batches, order)
}

fn places(batches: &[RecordBatch]) -> impl Iterator<Item = Place> {
    batches.iter().enumerate().flat_map(|(at, batch)| (0..batch.num_rows()).map(move |row| (at, row)))
}

fn reordered(batches: Vec<RecordBatch>, order: Vec<Place>) -> impl Iterator<Item = Result<RecordBatch>> {
    (0..order.len()).step_by(BATCH_ROWS).map(move |start| {
        let places = &order[start..order.len().min(start + BATCH_ROWS)];
        let column = |index: usize| {
            let sources: Vec<_> = batches.iter().map(|batch| batch.column(index).as_ref()).collect();
            match sources.iter().all(|source| source.null_count() == source.len()) {
                true => Ok(arrow::array::new_null_array(sources[0].data_type(), places.len())),
                false => arrow::compute::interleave(&sources, places).context(REORDERING),
            }
        };
        let columns = (0..batches[0].num_columns()).map(column).collect::<Result<_>>()?;
        crate::columns::batch_of(batches[0].schema(), columns, places.len())
    })
}

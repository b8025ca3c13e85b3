//! The right side of a join, by key and then by time.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use datafusion::error::Result;
use foldhash::HashMap;

use super::origin::Offset;
use super::rows::{self, NO_TIME};

/// The right column's time lies `offset` from the left one's.
#[derive(Debug, Clone)]
pub(super) struct Band {
    pub left: String,
    pub right: String,
    pub offset: Offset,
}

/// What decides which rows may pair up, before any other condition.
#[derive(Debug)]
pub(super) struct Pairing {
    pub left_keys: Vec<String>,
    pub right_keys: Vec<String>,
    pub null_is_a_key: bool,
    pub bands: Vec<Band>,
    /// Only the right row that is nearest in the one band pairs up.
    pub is_as_of: bool,
}

pub(super) struct JoinIndex {
    pub rows: RecordBatch,
    places: HashMap<u128, Range<usize>>,
    /// The rows in order of key and first band, and each band's times in that order.
    order: Vec<u32>,
    times: Vec<Vec<i64>>,
}

impl Pairing {
    /// Each row's key, if it can pair up at all.
    fn keys(&self, rows: &RecordBatch, keys: &[String], times: &[Vec<i64>]) -> Result<Vec<Option<u128>>> {
        let columns = rows::columns(rows, keys)?;
        let parts = columns.iter().filter(|_| !self.null_is_a_key);
        let nulls = parts.fold(None, |nulls, part| NullBuffer::union(nulls.as_ref(), part.logical_nulls().as_ref()));
        let is_whole =
            |row| nulls.as_ref().is_none_or(|it| it.is_valid(row)) && times.iter().all(|it| it[row] != NO_TIME);
        Ok(rows::hashes(&columns, rows.num_rows())?
            .into_iter()
            .zip(0..)
            .map(|(key, row)| is_whole(row).then_some(key))
            .collect())
    }

    fn times(&self, rows: &RecordBatch, side: fn(&Band) -> &String) -> Result<Vec<Vec<i64>>> {
        self.bands.iter().map(|band| rows::micros(rows::column(rows, side(band))?)).collect()
    }

    pub fn index(&self, rows: RecordBatch) -> Result<JoinIndex> {
        let times = self.times(&rows, |band| &band.right)?;
        let keys = self.keys(&rows, &self.right_keys, &times)?;
        // Of rows at one time, an as-of join must always take the same.
        let ties = if self.is_as_of { rows::hashes(rows.columns(), rows.num_rows())? } else { vec![0; keys.len()] };
        let entry = |(key, row): (Option<u128>, usize)| {
            Some((key?, times.first().map(|it| it[row]), ties[row] as u64, row as u32))
        };
        let mut entries: Vec<_> = keys.into_iter().zip(0..).filter_map(entry).collect();
        entries.sort_unstable();
        let (mut places, mut start) = (HashMap::default(), 0);
        for run in entries.chunk_by(|a, b| a.0 == b.0) {
            places.insert(run[0].0, start..start + run.len());
            start += run.len();
        }
        let order: Vec<_> = entries.into_iter().map(|(.., row)| row).collect();
        let times = times.iter().map(|times| order.iter().map(|row| times[*row as usize]).collect()).collect();
        Ok(JoinIndex { rows, places, order, times })
    }

    /// Calls `found` with each left row and a right row that it pairs with, in order of the left rows.
    pub fn pair(
        &self,
        left: &RecordBatch,
        index: &JoinIndex,
        mut found: impl FnMut(u32, u32) -> Result<()>,
    ) -> Result<()> {
        let times = self.times(left, |band| &band.left)?;
        for (row, key) in self.keys(left, &self.left_keys, &times)?.into_iter().enumerate() {
            let Some(mut place) = key.and_then(|key| index.places.get(&key)).cloned() else { continue };
            let span = |band: usize| self.bands[band].offset.widen((times[band][row], times[band][row]));
            if let Some(sorted) = index.times.first().map(|times| &times[place.clone()]) {
                let (first, last) = span(0);
                let start = place.start + sorted.partition_point(|time| *time < first);
                place = start..start.max(place.start + sorted.partition_point(|time| *time <= last));
                if self.is_as_of && !place.is_empty() {
                    let nearest = if first == i64::MIN { place.end - 1 } else { place.start };
                    place = nearest..nearest + 1;
                }
            }
            for at in place {
                if (1..self.bands.len()).all(|band| (span(band).0..=span(band).1).contains(&index.times[band][at])) {
                    found(row as u32, index.order[at])?;
                }
            }
        }
        Ok(())
    }
}

//! Each record's keys and content as hashes.

use arrow::array::{Array, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use weir_contract::{Mode, Object, Type};
use weir_core::{Context, Result};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::hash::{add_hashes, seed_of};

/// A key that holds a time keeps it apart from the rest, since records mostly come in order of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub series: u128,
    pub time: i64,
}

impl Key {
    const NO_TIME: i64 = i64::MIN;

    pub fn untimed(hash: u128) -> Self {
        Self { series: hash, time: Self::NO_TIME }
    }

    pub fn is_timed(self) -> bool {
        self.time != Self::NO_TIME
    }

    pub fn digest(self) -> u128 {
        if self.is_timed() { xxh3_128_with_seed(&self.series.to_le_bytes(), self.time as u64) } else { self.series }
    }

    /// A key for one version of this key's record.
    pub fn at_version(self, version: i64) -> Self {
        Self::untimed(xxh3_128_with_seed(&self.digest().to_be_bytes(), version as u64))
    }
}

/// Columns whose values must not repeat. The primary key, if there is one, comes first.
#[derive(Debug, Clone)]
pub struct Unique {
    pub columns: Vec<usize>,
    /// The column that is each key's `time`.
    pub time: Option<usize>,
    /// The index of its rule in the gate.
    pub rule: usize,
    /// Reports count the values that repeat, and not the rows that repeat them.
    pub counts_values: bool,
}

#[derive(Debug, Clone)]
pub struct Keyer {
    pub uniques: Vec<Unique>,
    pub mode: Mode,
    pub(super) version: Option<usize>,
    seeds: Vec<u64>,
    /// Context is no part of a record's content, so that a retry is a duplicate even if its entity has changed.
    copied: Vec<usize>,
}

/// The hashes of one batch.
#[derive(Debug, Default)]
pub struct Keys {
    columns: Vec<KeyColumn>,
    /// Of all the record's values. Empty if there is no key to compare by.
    pub content: Vec<u128>,
    versions: Option<Int64Array>,
}

#[derive(Debug)]
struct KeyColumn {
    series: Vec<u128>,
    times: Option<Int64Array>,
    nulls: Option<NullBuffer>,
}

impl Keys {
    /// `None` where a part is null.
    #[inline]
    pub fn get(&self, unique: usize, row: usize) -> Option<Key> {
        let KeyColumn { series, times, nulls } = &self.columns[unique];
        let time = times.as_ref().map_or(Key::NO_TIME, |times| times.values()[row]);
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| Key { series: series[row], time })
    }

    pub fn version(&self, row: usize) -> Option<i64> {
        self.versions.as_ref().filter(|versions| versions.is_valid(row)).map(|versions| versions.value(row))
    }

    /// Every key that admitting the row may look up.
    pub fn all(&self, row: usize) -> impl Iterator<Item = Key> {
        let at_version = self.version(row).and_then(|version| Some(self.get(0, row)?.at_version(version)));
        (0..self.columns.len()).filter_map(move |unique| self.get(unique, row)).chain(at_version)
    }
}

impl Keyer {
    pub(super) fn new(object: &Object) -> Self {
        Self {
            uniques: Vec::new(),
            mode: object.settings.mode,
            version: object.settings.version.as_ref().and_then(|name| object.index_of(name)),
            seeds: object.properties.iter().map(|property| seed_of(&property.name)).collect(),
            copied: object.context_paths().map(|(column, _)| column).collect(),
        }
    }

    pub(super) fn add_unique(&mut self, object: &Object, columns: &[usize], rule: usize, counts_values: bool) {
        let times = columns.iter().copied().filter(|column| object.properties[*column].data_type == Type::Timestamp);
        let is_event_time = |column: &usize| Some(&object.properties[*column].name) == object.settings.time.as_ref();
        let time = times.min_by_key(|column| !is_event_time(column)).filter(|_| self.uniques.is_empty());
        self.uniques.push(Unique { columns: columns.to_vec(), time, rule, counts_values });
    }

    /// Equal for two keyers that give the same keys and content, and so can share an index.
    pub fn fingerprint(&self) -> u64 {
        let seeds = |columns: &[usize]| columns.iter().map(|column| self.seeds[*column]).collect::<Vec<_>>();
        let uniques: Vec<_> = self.uniques.iter().map(|it| (seeds(&it.columns), seeds(it.time.as_slice()))).collect();
        let (version, copied) = (seeds(self.version.as_slice()), seeds(&self.copied));
        seed_of(&format!("{uniques:?} {:?} {version:?} {:?} {copied:?}", self.mode, self.seeds))
    }

    /// `batch` has the contract's columns, in order.
    pub fn keys(
        &self,
        batch: &RecordBatch,
        extra: Option<&StringViewArray>,
        nanos: Option<&Int64Array>,
    ) -> Result<Keys> {
        let Some(first) = self.uniques.first() else { return Ok(Keys::default()) };
        let as_numbers = |column: usize| {
            cast(batch.column(column), &DataType::Int64)
                .map(|it| it.as_primitive::<Int64Type>().clone())
                .context("reading a key")
        };
        let mut columns = Vec::new();
        for unique in &self.uniques {
            let (mut series, mut nulls) = (vec![0; batch.num_rows()], None);
            for column in &unique.columns {
                nulls = NullBuffer::union(nulls.as_ref(), batch.column(*column).nulls());
                if Some(*column) != unique.time {
                    add_hashes(batch.column(*column), self.seeds[*column], &mut series);
                }
            }
            if let Some(nanos) = nanos.filter(|_| columns.is_empty()) {
                add_hashes(nanos, seed_of("_nanos"), &mut series);
            }
            columns.push(KeyColumn { series, times: unique.time.map(as_numbers).transpose()?, nulls });
        }

        // The first key's sums already hold its columns.
        let mut content = columns[0].series.clone();
        for (column, seed) in self.seeds.iter().enumerate().filter(|(column, _)| !self.copied.contains(column)) {
            if !first.columns.contains(&column) || Some(column) == first.time {
                add_hashes(batch.column(column), *seed, &mut content);
            }
        }
        extra.inspect(|extra| add_hashes(*extra, seed_of("_extra"), &mut content));
        // Two constraints on the same columns must not see each other's claims.
        for (number, column) in columns.iter_mut().enumerate().skip(1) {
            column.series.iter_mut().for_each(|series| *series = series.wrapping_add(number as u128));
        }
        Ok(Keys { columns, content, versions: self.version.map(as_numbers).transpose()? })
    }
}

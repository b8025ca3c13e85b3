//! Decodes all of the data by a first draft, so that the final one claims nothing that the data itself breaks.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use foldhash::quality::FixedState;
use indexmap::IndexSet;
use weir_contract::{Object, Type};
use weir_core::{Context, Result};
use weir_format::raw::NOT_UTF8;
use weir_format::{Decoded, Fault, timestamp_type};

use crate::data::{self, Data};
use crate::roles::Roles;
use crate::timeline::Timeline;

const SURVEYING: &str = "surveying the data";
/// Eight bytes each.
pub(crate) const MOST_KEYS: usize = 1 << 24;
/// The most values that an enumeration has.
pub(crate) const MOST_LABELS: usize = 12;
const MOST_UNREADABLE: usize = 100;
const MOST_UNDECLARED: usize = 100;

#[derive(Default, Clone)]
pub(crate) struct Seen {
    /// Rows with no value, faults among them.
    pub nulls: u64,
    pub faults: u64,
    /// The first few different cells that are not of the type.
    pub unreadable: IndexSet<String>,
    /// The least and the greatest finite number.
    pub range: Option<(f64, f64)>,
    /// The different strings, up to one more than `MOST_LABELS`.
    pub labels: IndexSet<String>,
}

#[derive(Default)]
pub(crate) struct Survey {
    pub rows: u64,
    /// Records that cannot be cut into cells, and why the first cannot.
    pub broken: (u64, Option<String>),
    /// For each property.
    pub columns: Vec<Seen>,
    pub undeclared: IndexSet<String>,
    pub timeline: Timeline,
    /// Rows whose key an earlier row has, among the first `MOST_KEYS`.
    pub repeats: u64,
    keys: Vec<u64>,
}

impl Survey {
    pub fn run(data: &[Data], object: &Object, roles: &Roles) -> Result<Self> {
        let decoder = data::decoder(object)?;
        let mut survey = Self { columns: vec![Seen::default(); object.properties.len()], ..Self::default() };
        for data in data {
            data.each_chunk(&decoder, None, |chunk| survey.take(&decoder.decode(chunk)?, object, roles))?;
        }
        let mut keys = std::mem::take(&mut survey.keys);
        keys.sort_unstable();
        survey.repeats = keys.windows(2).filter(|pair| pair[0] == pair[1]).count() as u64;
        Ok(survey)
    }

    fn take(&mut self, decoded: &Decoded, object: &Object, roles: &Roles) -> Result<()> {
        self.rows += decoded.rows() as u64;
        decoded.faults.iter().try_for_each(|fault| self.take_fault(fault, object))?;
        let room = MOST_UNDECLARED.saturating_sub(self.undeclared.len());
        self.undeclared.extend(decoded.undeclared.iter().take(room).cloned());
        for ((seen, array), property) in self.columns.iter_mut().zip(decoded.batch.columns()).zip(&object.properties) {
            seen.take(array, &property.data_type);
        }

        // A local time that occurs twice is settled later, by the order of rows.
        let mut is_open = vec![false; decoded.rows()];
        decoded.folds.iter().for_each(|fold| is_open[fold.row as usize] = true);
        if !roles.key.is_empty() && self.keys.len() < MOST_KEYS {
            let finer = |row| decoded.nanos.as_ref().filter(|it| it.is_valid(row)).map_or(0, |it| it.value(row) as u64);
            let keys = hashes(decoded, &roles.key)?.into_iter().enumerate().filter(|(row, _)| !is_open[*row]);
            let room = MOST_KEYS - self.keys.len();
            self.keys.extend(keys.filter_map(|(row, key)| Some(key?.wrapping_add(finer(row)))).take(room));
        }
        if let Some(time) = roles.time {
            let times = cast(decoded.batch.column(time), &timestamp_type()).and_then(|it| cast(&it, &DataType::Int64));
            let times = times.context(SURVEYING)?;
            let points = hashes(decoded, &roles.series)?.into_iter().zip(times.as_primitive::<Int64Type>());
            points
                .filter_map(|(series, time)| series.zip(time))
                .for_each(|(series, time)| self.timeline.add(series, time));
        }
        Ok(())
    }

    fn take_fault(&mut self, fault: &Fault, object: &Object) -> Result<()> {
        let Some(path) = &fault.path else {
            if fault.message == NOT_UTF8 && object.settings.read.encoding.is_none() {
                return Err(data::not_utf8());
            }
            self.broken.0 += 1;
            self.broken.1.get_or_insert_with(|| fault.message.clone());
            return Ok(());
        };
        let is_within = |name: &str| path.strip_prefix(name).is_some_and(|rest| rest.starts_with(['.', '[']));
        let holder = object.index_of(path).or_else(|| object.properties.iter().position(|it| is_within(&it.name)));
        if let Some(seen) = holder.map(|index| &mut self.columns[index]) {
            seen.faults += 1;
            if seen.unreadable.len() < MOST_UNREADABLE {
                seen.unreadable.extend(fault.value.clone());
            }
        }
        Ok(())
    }
}

impl Seen {
    fn take(&mut self, array: &ArrayRef, data_type: &Type) {
        self.nulls += array.null_count() as u64;
        for number in
            array.as_primitive_opt::<Float64Type>().into_iter().flatten().flatten().filter(|it| it.is_finite())
        {
            let (least, most) = self.range.unwrap_or((number, number));
            self.range = Some((least.min(number), most.max(number)));
        }
        for label in array.as_string_view_opt().filter(|_| *data_type == Type::String).into_iter().flatten().flatten() {
            if self.labels.len() > MOST_LABELS {
                break;
            } else if !self.labels.contains(label) {
                self.labels.insert(label.to_owned());
            }
        }
    }
}

/// For each row, a hash of its values in the columns, unless one of them is null.
fn hashes(decoded: &Decoded, columns: &[usize]) -> Result<Vec<Option<u64>>> {
    if columns.is_empty() {
        return Ok(vec![Some(0); decoded.rows()]);
    }
    let arrays: Vec<_> = columns.iter().map(|column| decoded.batch.column(*column).clone()).collect();
    let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect();
    let rows = RowConverter::new(fields).and_then(|it| it.convert_columns(&arrays)).context(SURVEYING)?;
    let is_whole = |row| arrays.iter().all(|array| array.is_valid(row));
    Ok(rows.iter().enumerate().map(|(row, it)| is_whole(row).then(|| FixedState::default().hash_one(it))).collect())
}

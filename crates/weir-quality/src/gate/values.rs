//! The values of one property, however deep it lies, and the rows that they belong to.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::Hit;

pub(super) struct Values {
    pub array: ArrayRef,
    /// Each value's row, where arrays or maps lie on the way.
    rows: Option<Vec<u32>>,
    /// False for the members of an object that is itself null.
    exists: Option<BooleanBuffer>,
}

impl Values {
    /// The first step picks a column; each further one a member, an array's items, or a map's keys or values.
    pub fn at(batch: &RecordBatch, steps: &[usize]) -> Self {
        let top = Self { array: batch.column(steps[0]).clone(), rows: None, exists: None };
        steps[1..].iter().fold(top, |outer, step| {
            let (offsets, array) = match outer.array.data_type() {
                DataType::List(_) => (outer.array.as_list::<i32>().offsets(), outer.array.as_list::<i32>().values()),
                DataType::Map(..) => (outer.array.as_map().offsets(), outer.array.as_map().entries().column(*step)),
                _ => {
                    let array = outer.array.as_struct().column(*step).clone();
                    return Self { array, exists: Some(valid_rows(&outer.array)), rows: outer.rows };
                }
            };
            let rows =
                offsets.lengths().enumerate().flat_map(|(at, length)| std::iter::repeat_n(outer.row(at), length));
            Self { array: array.clone(), rows: Some(rows.collect()), exists: None }
        })
    }

    fn row(&self, index: usize) -> u32 {
        self.rows.as_ref().map_or(index as u32, |rows| rows[index])
    }

    pub fn hit(&self, offenders: &BooleanBuffer) -> Hit {
        let indexes = offenders.set_indices().filter(|index| self.exists.as_ref().is_none_or(|it| it.value(*index)));
        Hit::new(indexes.map(|index| (self.row(index), index as u32)), Some(self.array.clone()))
    }
}

pub(super) fn valid_rows(array: &dyn Array) -> BooleanBuffer {
    array.nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |nulls| nulls.inner().clone())
}

/// One column as it is, and several as an object.
pub(super) fn tuple(batch: &RecordBatch, columns: &[usize]) -> Option<ArrayRef> {
    match columns {
        [only] => Some(batch.column(*only).clone()),
        _ => Some(Arc::new(StructArray::from(batch.project(columns).ok()?))),
    }
}

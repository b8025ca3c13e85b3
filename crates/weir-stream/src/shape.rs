//! The schemas of a stream's lanes, as Weir uses them and as files hold them.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{Field, Schema, SchemaRef};
use weir_core::{Context, Result};
use weir_store::log::Lane;
use weir_store::table::{Layout, stored_type};

use crate::columns::*;

#[derive(Debug)]
pub(crate) struct Shape {
    pub layout: Layout,
    logical: [SchemaRef; 3],
    /// The same columns in the same order, under names and types that Delta Lake allows.
    stored: [SchemaRef; 3],
    pub groups_in_files: crate::view::GroupsInFiles,
}

impl Shape {
    pub fn new(layout: Layout) -> Self {
        let schema = |declared: Vec<Field>, own: &[&str], hidden: &[&str]| {
            let added = own.iter().chain(&STAMPS).chain(&CHANGES).chain(hidden).map(|name| field(name));
            Arc::new(Schema::new(declared.into_iter().chain(added).collect::<Vec<_>>()))
        };
        let lanes = |declared: Vec<Field>| {
            [
                schema(declared, &[EXTRA, WARNINGS], &[ARRIVAL, NANOS]),
                schema(
                    vec![],
                    &[
                        RAW, REASONS, PROPERTY, RULE, RULES, SERIES, TIME, SOURCE, ROW, FRAMING, RAW_BYTES, GROUP,
                        PARTNER,
                    ],
                    &[ARRIVAL, DIGEST],
                ),
                schema(vec![], &DELIVERY, &[REPLY, DIGEST, BODY_DIGEST]),
            ]
        };
        let columns = || layout.columns.iter();
        Self {
            logical: lanes(columns().map(|it| Field::new(&it.name, it.data_type.clone(), true)).collect()),
            stored: lanes(columns().map(|it| Field::new(&it.stored_name, stored_type(&it.data_type), true)).collect()),
            groups_in_files: Default::default(),
            layout,
        }
    }

    pub fn logical(&self, lane: Lane) -> &SchemaRef {
        &self.logical[lane as usize]
    }

    pub fn stored(&self, lane: Lane) -> &SchemaRef {
        &self.stored[lane as usize]
    }

    /// How many of the lane's first columns a view shows.
    pub fn shown(&self, lane: Lane, with_changes: bool) -> usize {
        let before_changes = self.logical(lane).index_of(OP).unwrap_or_default();
        before_changes + if with_changes { CHANGES.len() } else { 0 }
    }

    /// The columns by which the lane's files keep rows together. Offsets alone must be able to restore their order.
    pub fn clustered_by(&self, lane: Lane) -> Vec<usize> {
        let Layout { columns, series, partitions, is_upsert, .. } = &self.layout;
        let series = series.iter().filter(|_| lane == Lane::Records && *partitions == 1 && !is_upsert);
        series.filter_map(|id| columns.iter().position(|it| it.id == *id && !it.data_type.is_nested())).collect()
    }

    /// Rows of the tail with every column.
    pub fn filled(&self, lane: Lane, batch: &RecordBatch) -> Result<RecordBatch> {
        convert(batch, self.logical(lane), self.logical(lane))
    }

    pub fn to_stored(&self, lane: Lane, batch: &RecordBatch) -> Result<RecordBatch> {
        convert(batch, self.logical(lane), self.stored(lane))
    }

    pub fn to_logical(&self, lane: Lane, batch: &RecordBatch) -> Result<RecordBatch> {
        convert(batch, self.stored(lane), self.logical(lane))
    }
}

/// Finds each column by its name in `from`, and gives it the name and type in `to`. One that is not there is null.
pub(crate) fn convert(batch: &RecordBatch, from: &Schema, to: &SchemaRef) -> Result<RecordBatch> {
    let present: foldhash::HashMap<_, _> =
        batch.schema_ref().fields().iter().map(|it| it.name()).zip(batch.columns()).collect();
    let mut nulls = foldhash::HashMap::default();
    let column = |(from, to): (&Arc<Field>, &Arc<Field>)| match present.get(from.name()) {
        Some(column) if column.data_type() == to.data_type() => Ok(Arc::clone(column)),
        Some(column) => cast(column, to.data_type()).context(format_args!("converting the column {}", from.name())),
        None => Ok(nulls
            .entry(to.data_type().clone())
            .or_insert_with_key(|it| new_null_array(it, batch.num_rows()))
            .clone()),
    };
    batch_of(to.clone(), from.fields().iter().zip(to.fields()).map(column).collect::<Result<_>>()?, batch.num_rows())
}

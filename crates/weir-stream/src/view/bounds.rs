//! The ranges of times that the manifest has for each file, so that a query for other times does not open it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, TimestampMicrosecondArray};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{Column, DFSchema, ScalarValue, Statistics};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use weir_store::table::{DataFile, Layout, Stretch};

use crate::columns::INGESTED_AT;

pub(super) struct Bounds<'a> {
    pub layout: &'a Layout,
    pub files: Vec<(&'a Stretch, &'a DataFile)>,
}

impl Bounds<'_> {
    /// Judges all files at once. Left to the scan, it costs a compiled predicate for each.
    pub fn prune(&mut self, filters: &[Expr], schema: SchemaRef, state: &dyn Session) -> Result<()> {
        let Some(filter) = conjunction(filters.iter().cloned()).filter(|_| self.files.len() > 1) else { return Ok(()) };
        let filter = state.create_physical_expr(filter, &DFSchema::try_from(schema.clone())?)?;
        let Some(predicate) = PruningPredicateBuilder::new().with_file_schema(schema).build(filter) else {
            return Ok(());
        };
        let mut may_match = predicate.prune(self)?.into_iter();
        self.files.retain(|_| may_match.next().unwrap_or(true));
        Ok(())
    }

    /// For conditions that arise while the query runs, as from a join or `order by ... limit`.
    pub fn statistics(&self, stretch: &Stretch, file: &DataFile, schema: &SchemaRef) -> Statistics {
        let mut statistics = Statistics::new_unknown(schema).with_num_rows(Precision::Exact(file.rows as usize));
        let bound = |micros| Precision::Exact(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())));
        for (field, column) in schema.fields().iter().zip(&mut statistics.column_statistics) {
            if let Some((least, most)) = self.getter(field.name()).and_then(|bounds_of| bounds_of(stretch)) {
                (column.min_value, column.max_value) = (bound(least), bound(most));
            }
        }
        statistics
    }

    fn getter(&self, stored_name: &str) -> Option<Getter> {
        let time = self.layout.time.and_then(|id| self.layout.column(id));
        match stored_name {
            INGESTED_AT => Some(|stretch| stretch.ingested),
            name if time.is_some_and(|time| time.stored_name == name) => Some(|stretch| stretch.times),
            _ => None,
        }
    }

    fn each(&self, column: &Column, end: fn((i64, i64)) -> i64) -> Option<ArrayRef> {
        let bounds_of = self.getter(&column.name)?;
        let ends: TimestampMicrosecondArray = self.files.iter().map(|(it, _)| bounds_of(it).map(end)).collect();
        Some(Arc::new(ends.with_timezone("UTC")))
    }
}

type Getter = fn(&Stretch) -> Option<(i64, i64)>;

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.each(column, |(least, _)| least)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.each(column, |(_, most)| most)
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

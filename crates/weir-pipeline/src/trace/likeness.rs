//! Finding the rows of a query that are like some given ones: first by conditions that a scan can use, then exactly.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::dataframe::DataFrame;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, ident, lit};
use foldhash::HashSet;
use futures::TryStreamExt;
use weir_format::timestamp_type;
use weir_sql::Rows;

use crate::tree::{origin, rows};

/// Of one stream.
pub const MOST_TRACED_ROWS: usize = 100_000;
const MOST_LISTED: usize = 16;
/// A sum of floats depends on the order of adding, so they are compared to about nine digits.
const LOOSE_BITS: u32 = 20;

pub(super) struct Likeness {
    names: Vec<String>,
    /// In the types of the query.
    columns: Vec<ArrayRef>,
    hashes: HashSet<u128>,
}

fn loose_hashes(columns: &[ArrayRef], count: usize) -> Result<Vec<u128>> {
    let loosened = |column: &ArrayRef| -> Result<ArrayRef> {
        if !column.data_type().is_floating() {
            return Ok(column.clone());
        }
        let round = |value: f64| (value + 0.0).to_bits().wrapping_add(1 << (LOOSE_BITS - 1)) >> LOOSE_BITS;
        let rounded: UInt64Array = cast(column, &DataType::Float64)?.as_primitive::<Float64Type>().unary(round);
        Ok(Arc::new(rounded))
    };
    rows::hashes(&columns.iter().map(loosened).collect::<Result<Vec<_>>>()?, count)
}

/// Takes at least the rows that have one of these values.
fn condition(name: &str, column: &ArrayRef) -> Result<Expr> {
    let present = (0..column.len()).filter(|row| column.is_valid(*row));
    let mut values = present.map(|row| ScalarValue::try_from_array(column, row)).collect::<Result<Vec<_>>>()?;
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values.dedup();
    let taken = match values.first().zip(values.last()) {
        None => lit(false),
        Some((first, last)) if values.len() > MOST_LISTED || rows::is_temporal(column.data_type()) => {
            ident(name).between(lit(first.clone()), lit(last.clone()))
        }
        Some(_) => ident(name).in_list(values.into_iter().map(lit).collect(), false),
    };
    Ok(if column.null_count() > 0 { taken.or(ident(name).is_null()) } else { taken })
}

impl Likeness {
    /// The batches, of which there is at least one, have the same names.
    pub fn new(like: &[RecordBatch], schema: &DFSchema) -> Result<Self> {
        let names: Vec<_> = rows::columns_of(like[0].schema_ref()).map(|(name, _)| name).collect();
        let column = |name: &String| {
            let data_type = schema.field_with_unqualified_name(name)?.data_type();
            let parts =
                like.iter().map(|it| Ok(cast(rows::column(it, name)?, data_type)?)).collect::<Result<Vec<_>>>()?;
            Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
        };
        let columns = names.iter().map(column).collect::<Result<Vec<_>>>()?;
        let hashes = loose_hashes(&columns, like.iter().map(RecordBatch::num_rows).sum())?.into_iter().collect();
        Ok(Self { names, columns, hashes })
    }

    pub fn narrowing(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let exact = self.names.iter().zip(&self.columns).filter(|(_, column)| !column.data_type().is_floating());
        let conditions = exact.map(|(name, column)| condition(name, column)).collect::<Result<Vec<_>>>()?;
        LogicalPlanBuilder::from(plan).filter(conjunction(conditions).unwrap_or(lit(true)))?.build()
    }

    /// One row for each value of the `wanted` columns.
    pub async fn found_in(&self, query: DataFrame, wanted: &[String]) -> Result<RecordBatch> {
        let alike = |batch: RecordBatch| {
            let hashes = loose_hashes(&rows::columns(&batch, &self.names)?, batch.num_rows())?;
            rows::keep(&batch, hashes.iter().map(|hash| self.hashes.contains(hash)))
        };
        distinct(weir_sql::execute(query).await?, wanted, alike).await
    }
}

/// Stops at `MOST_TRACED_ROWS`.
pub(super) async fn distinct(
    mut batches: Rows,
    by: &[String],
    sieve: impl Fn(RecordBatch) -> Result<RecordBatch>,
) -> Result<RecordBatch> {
    let (schema, mut seen, mut kept) =
        (rows::schema_of(rows::columns_of(&batches.schema())), HashSet::default(), Vec::new());
    while let Some(batch) = batches.try_next().await?.filter(|_| seen.len() < MOST_TRACED_ROWS) {
        let batch = sieve(batch)?;
        let is_new =
            rows::hashes_of(&batch, by)?.into_iter().map(|it| seen.len() < MOST_TRACED_ROWS && seen.insert(it));
        kept.push(rows::keep(&batch, is_new)?);
    }
    rows::joined(&schema, kept)
}

/// A condition on a window's start rules out no file. This adds the one on the time that the window is made of.
pub(super) fn with_time_ranges(plan: LogicalPlan) -> Result<LogicalPlan> {
    let narrowed = |node| match node {
        LogicalPlan::Filter(mut filter) => {
            let parts = split_conjunction(&filter.predicate).into_iter();
            let ranges: Vec<_> = parts.filter_map(|part| time_range(part, filter.input.schema())).collect();
            filter.predicate = ranges.into_iter().fold(filter.predicate, Expr::and);
            Ok(Transformed::yes(LogicalPlan::Filter(filter)))
        }
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up(narrowed).data()
}

fn time_range(condition: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let (offset, column) = (origin(left, schema.as_arrow())?.offset, left.column_refs().into_iter().next()?);
    if left.try_as_col().is_some()
        || *schema.qualified_field_from_column(column).ok()?.1.data_type() != timestamp_type()
    {
        return None;
    }
    let ScalarValue::TimestampMicrosecond(Some(at), zone) = right.as_literal()?.cast_to(&timestamp_type()).ok()? else {
        return None;
    };
    let (first, last) = offset.reversed().widen((at, at));
    let (time, micros) =
        (Expr::Column(column.clone()), |at| lit(ScalarValue::TimestampMicrosecond(Some(at), zone.clone())));
    match op {
        Operator::Eq => Some(time.between(micros(first), micros(last))),
        Operator::GtEq => Some(time.gt_eq(micros(first))),
        Operator::LtEq => Some(time.lt_eq(micros(last))),
        _ => None,
    }
}

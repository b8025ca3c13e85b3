//! Which rows an operator wants of its input. It only saves work: any limit may be dropped on the way down.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ident, lit};
use foldhash::HashMap;

use super::origin::Offset;
use super::rows::{self, NO_TIME};

const MOST_SPANS: usize = 16;
/// More values than this rule out few pages of a file, and take long to plan.
const MOST_LISTED: usize = 32;

/// A limit for each of some columns, by name.
#[derive(Debug, Clone, Default)]
pub(crate) struct Selector(pub(super) Vec<(String, Limit)>);

#[derive(Debug, Clone)]
pub(super) enum Limit {
    /// Inclusive spans of time, in order of their starts.
    Times(Vec<(i64, i64)>),
    /// The hash of each value, and a row of the array that has it.
    Values(ArrayRef, Arc<HashMap<u128, usize>>),
}

impl Limit {
    /// Takes at least these values.
    pub fn of(values: &ArrayRef) -> Result<Self> {
        if rows::is_temporal(values.data_type()) {
            let mut times = rows::micros(values)?;
            times.dedup();
            return Ok(Self::spanning(times.into_iter().map(|time| (time, time)).collect()));
        }
        let hashes = rows::hashes(std::slice::from_ref(values), values.len())?;
        Ok(Self::Values(values.clone(), Arc::new(hashes.into_iter().zip(0..).collect())))
    }

    /// Keeps the widest gaps open, so that one far-off time does not bring in all that lies between.
    pub fn spanning(mut spans: Vec<(i64, i64)>) -> Self {
        spans.sort_unstable();
        spans.dedup_by(|next, last| (next.0 <= last.1).then(|| last.1 = last.1.max(next.1)).is_some());
        if spans.len() > MOST_SPANS {
            let mut gaps: Vec<_> = spans.windows(2).map(|pair| pair[1].0.abs_diff(pair[0].1)).collect();
            let widest_closed = *gaps.select_nth_unstable_by(MOST_SPANS - 1, |a, b| b.cmp(a)).1;
            spans.dedup_by(|next, last| (next.0.abs_diff(last.1) <= widest_closed).then(|| last.1 = next.1).is_some());
        }
        Self::Times(spans)
    }

    /// The limit on another column, whose values lie `offset` from this one's.
    pub fn moved(&self, offset: Offset) -> Option<Self> {
        match self {
            _ if offset == Offset::NONE => Some(self.clone()),
            Self::Times(spans) => Some(Self::spanning(spans.iter().map(|span| offset.widen(*span)).collect())),
            Self::Values(..) => None,
        }
    }

    pub fn takes_null(&self) -> bool {
        match self {
            Self::Times(spans) => spans.last().is_some_and(|(_, last)| *last == NO_TIME),
            Self::Values(values, _) => values.logical_null_count() > 0,
        }
    }

    /// The same for a scan, where that can rule out files or pages.
    pub fn condition(&self, column: &str) -> Result<Option<Expr>> {
        let time = |micros| lit(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())));
        let taken = match self {
            Self::Times(spans) => {
                let within = |(first, last): &(i64, i64)| ident(column).between(time(*first), time(*last));
                spans.iter().map(within).reduce(Expr::or)
            }
            Self::Values(values, places) if places.len() <= MOST_LISTED && !values.data_type().is_nested() => {
                let listed = places.values().map(|row| ScalarValue::try_from_array(values, *row).map(lit));
                Some(ident(column).in_list(listed.collect::<Result<_>>()?, false))
            }
            Self::Values(..) => None,
        };
        Ok(taken.map(|taken| if self.takes_null() { taken.or(ident(column).is_null()) } else { taken }))
    }
}

impl Selector {
    pub fn between(column: &str, span: (i64, i64)) -> Self {
        Self(vec![(column.to_owned(), Limit::Times(vec![span]))])
    }

    /// Takes at least the rows that agree with one of these in the columns.
    pub(super) fn like(rows: &RecordBatch, columns: &[String]) -> Result<Self> {
        let limit = |name: &String| Ok((name.clone(), Limit::of(rows::column(rows, name)?)?));
        columns.iter().map(limit).collect::<Result<_>>().map(Self)
    }

    pub(super) fn only(&self, is_kept: impl Fn(&String) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| is_kept(name)).cloned().collect())
    }

    pub(super) fn has_times(&self) -> bool {
        self.0.iter().any(|(_, limit)| matches!(limit, Limit::Times(_)))
    }

    pub(super) fn takes(&self, rows: &RecordBatch) -> Result<Vec<bool>> {
        let mut taken = vec![true; rows.num_rows()];
        for (name, limit) in &self.0 {
            match limit {
                Limit::Times(spans) => {
                    for (taken, time) in taken.iter_mut().zip(rows::micros(rows::column(rows, name)?)?) {
                        *taken &= spans.iter().any(|(first, last)| (*first..=*last).contains(&time));
                    }
                }
                Limit::Values(_, places) => {
                    for (taken, hash) in taken.iter_mut().zip(rows::hashes_of(rows, std::slice::from_ref(name))?) {
                        *taken &= places.contains_key(&hash);
                    }
                }
            }
        }
        Ok(taken)
    }

    pub fn keep(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if self.0.is_empty() { Ok(rows.clone()) } else { rows::keep(rows, self.takes(rows)?) }
    }
}

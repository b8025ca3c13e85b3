//! A table whose reader is told which values a query wants, so that it can pass over others.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::ScalarValue;
use datafusion::datasource::TableType;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use futures::stream::BoxStream;
use weir_core::Result;

use crate::TableProvider;
use crate::streamed::table_of_stream;

/// The conditions on a scan. Rows that do not meet them may be given all the same.
#[derive(Debug, Clone)]
pub struct Narrowing(Vec<Expr>);

impl Narrowing {
    /// The only texts that a wanted row can have in the column.
    pub fn texts(&self, column: &str) -> Option<Vec<String>> {
        self.0.iter().filter_map(|condition| texts(condition, column)).min_by_key(Vec::len)
    }

    /// The microseconds that a wanted row's time lies in. The ends of `i64` stand for no bound.
    pub fn times(&self, column: &str) -> Range<i64> {
        let bounds = self.0.iter().filter_map(|condition| times(condition, column));
        bounds.fold(i64::MIN..i64::MAX, |all, one| all.start.max(one.start)..all.end.min(one.end))
    }
}

fn is_column(expr: &Expr, column: &str) -> bool {
    expr.try_as_col().is_some_and(|it| it.name == column)
}

/// The optimiser has put the column on the left.
fn comparison<'a>(condition: &'a Expr, column: &str) -> Option<(Operator, &'a ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    is_column(left, column).then_some((*op, right.as_literal()?))
}

fn texts(condition: &Expr, column: &str) -> Option<Vec<String>> {
    let text = |value: &ScalarValue| Some(value.try_as_str()??.to_owned());
    match condition {
        Expr::InList(list) if !list.negated && is_column(&list.expr, column) => {
            list.list.iter().map(|item| text(item.as_literal()?)).collect()
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some([texts(left, column)?, texts(right, column)?].concat())
        }
        _ => comparison(condition, column).filter(|(op, _)| *op == Operator::Eq).and_then(|it| Some(vec![text(it.1)?])),
    }
}

fn times(condition: &Expr, column: &str) -> Option<Range<i64>> {
    let (op, ScalarValue::TimestampMicrosecond(Some(time), _)) = comparison(condition, column)? else { return None };
    let (time, next) = (*time, time.saturating_add(1));
    match op {
        Operator::Eq => Some(time..next),
        Operator::Lt => Some(i64::MIN..time),
        Operator::LtEq => Some(i64::MIN..next),
        Operator::Gt => Some(next..i64::MAX),
        Operator::GtEq => Some(time..i64::MAX),
        _ => None,
    }
}

type Read = dyn Fn(&Narrowing) -> BoxStream<'static, Result<RecordBatch>> + Send + Sync;

struct Narrowed {
    schema: SchemaRef,
    read: Arc<Read>,
}

pub fn narrowed_table(
    schema: SchemaRef,
    read: impl Fn(&Narrowing) -> BoxStream<'static, Result<RecordBatch>> + Send + Sync + 'static,
) -> Arc<dyn TableProvider> {
    Arc::new(Narrowed { schema, read: Arc::new(read) })
}

impl fmt::Debug for Narrowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Narrowed")
    }
}

#[async_trait]
impl TableProvider for Narrowed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let (read, narrowing) = (self.read.clone(), Narrowing(filters.to_vec()));
        table_of_stream(self.schema(), move || read(&narrowing))?.scan(state, projection, &[], limit).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
    use futures::{StreamExt, TryStreamExt};

    use super::*;
    use crate::{SqlEngine, TableName, Tables};

    #[derive(Default)]
    struct Asked(Arc<Mutex<Option<Narrowing>>>);

    #[async_trait]
    impl Tables for Asked {
        fn names(&self) -> Vec<TableName> {
            vec![TableName { schema: None, name: "t".into() }]
        }

        async fn open(&self, _: &TableName) -> Result<Arc<dyn TableProvider>> {
            let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
            let schema = Schema::new(vec![Field::new("id", DataType::Utf8, true), Field::new("at", time, true)]);
            let asked = self.0.clone();
            Ok(narrowed_table(schema.into(), move |narrowing| {
                *asked.lock().unwrap() = Some(narrowing.clone());
                futures::stream::empty().boxed()
            }))
        }
    }

    async fn narrowing(condition: &str) -> Narrowing {
        let (engine, asked) = (SqlEngine::new(1 << 28).unwrap(), Asked::default());
        let rows = engine.query(&format!("select id from t where {condition}"), &asked).await.unwrap();
        rows.try_collect::<Vec<_>>().await.unwrap();
        asked.0.lock().unwrap().take().unwrap()
    }

    #[tokio::test]
    async fn the_reader_is_told_the_wanted_texts_and_times() {
        for (condition, ids) in [
            ("'a' = id", Some("a")),
            ("id in ('a', 'b')", Some("a b")),
            ("id in ('a', 'b', 'c', 'd', 'e') and at is null", Some("a b c d e")),
            ("id = 'a' or at is null", None),
            ("id not in ('a', 'b', 'c', 'd', 'e')", None),
        ] {
            assert_eq!(narrowing(condition).await.texts("id").map(|it| it.join(" ")).as_deref(), ids, "{condition}");
        }
        for (condition, times) in [
            ("at between '1970-01-01T00:00:01Z' and '1970-01-01T00:00:02Z'", 1_000_000..2_000_001),
            ("timestamp '1970-01-01T00:00:01Z' < at", 1_000_001..i64::MAX),
            ("at < '1970-01-01T00:00:01Z' or id = 'a'", i64::MIN..i64::MAX),
        ] {
            assert_eq!(narrowing(condition).await.times("at"), times, "{condition}");
        }
        assert!(narrowing("at > now() - interval '1 hour'").await.times("at").start > 0);
    }
}

//! A snapshot as an SQL table: its files and its tail as one.

mod bounds;
mod newest;
mod reader;
mod run_aggregate;

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::{TableType, ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result as Planned};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlanBuilder, TableProviderFilterPushDown, Volatility, cast, create_udf, ident, lit,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::coalesce;
use roaring::RoaringTreemap;
use weir_core::Result;
use weir_sql::{Rows, SqlEngine, TableName, Tables, condition_text, quote_name, sql_error};
use weir_store::log::Lane;
use weir_store::table::{DataFile, Stretch, TableStorage};

use self::bounds::Bounds;
pub(crate) use self::newest::GroupsInFiles;
use self::reader::Readers;
use crate::Snapshot;
use crate::columns::{OFFSET, OP, PARTITION, positions_in};
use crate::shape::convert;

/// The tables that each stream has in SQL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Current,
    History,
    Quarantine,
    QuarantineHistory,
}

impl View {
    pub const ALL: [Self; 4] = [Self::Current, Self::History, Self::Quarantine, Self::QuarantineHistory];

    pub fn schema(self) -> Option<&'static str> {
        match self {
            Self::Current => None,
            Self::History => Some("history"),
            Self::Quarantine => Some("quarantine"),
            Self::QuarantineHistory => Some("quarantine_history"),
        }
    }
}

/// An engine that makes use of how streams keep their files.
pub fn query_engine(memory_bytes: usize) -> Result<SqlEngine> {
    SqlEngine::with_rules(memory_bytes, |rules| {
        rules
            .with_optimizer_rule(Arc::new(newest::ScanNewestOnly))
            .with_physical_optimizer_rule(Arc::new(run_aggregate::AggregateByRuns))
    })
}

fn storage_url() -> Planned<ObjectStoreUrl> {
    ObjectStoreUrl::parse("weir://tables")
}

pub(crate) fn register_storage(engine: &SqlEngine, storage: &TableStorage) -> Result<()> {
    engine.runtime().register_object_store(storage_url().map_err(sql_error)?.as_ref(), storage.store.clone());
    Ok(())
}

impl Snapshot {
    pub fn view(&self, view: View) -> Result<Arc<dyn TableProvider>> {
        let lane = if matches!(view, View::Current | View::History) { Lane::Records } else { Lane::Quarantine };
        let is_history = matches!(view, View::History | View::QuarantineHistory);
        self.provider(lane, is_history, self.shape.shown(lane, is_history)).map_err(sql_error)
    }

    /// The first `width` columns of the lane's rows that have a value in `column`.
    pub(crate) fn rows_with(&self, lane: Lane, column: &str, width: usize) -> Result<Arc<dyn TableProvider>> {
        let all = self.provider(lane, false, width);
        let scan = all.and_then(|all| LogicalPlanBuilder::scan("all", provider_as_source(all), None));
        let plan = scan.and_then(|scan| scan.filter(ident(column).is_not_null())?.build());
        Ok(Arc::new(ViewTable::new(plan.map_err(sql_error)?, None)))
    }

    /// The current rows that meet an SQL condition, as a table.
    pub async fn view_where(&self, engine: &SqlEngine, condition: &str) -> Result<Arc<dyn TableProvider>> {
        let (sql, all) = (format!("select * from t where {}", condition_text(condition)?), self.view(View::Current)?);
        Ok(engine.plan(&sql, &OneTable("t", all)).await?.into_view())
    }

    /// One of Weir's own queries, in which the current view is `t`.
    pub async fn query(&self, engine: &SqlEngine, sql: &str) -> Result<Rows> {
        engine.query(sql, &OneTable("t", self.view(View::Current)?)).await
    }

    /// The lane's current rows that meet a user's condition, with every column.
    pub(crate) async fn select(
        &self,
        engine: &SqlEngine,
        lane: Lane,
        condition: Option<&str>,
        order: &str,
    ) -> Result<Rows> {
        let provider = self.provider(lane, false, self.shape.logical(lane).fields().len()).map_err(sql_error)?;
        let (name, condition) = (&self.definition.gate.object.name, condition_text(condition.unwrap_or("true"))?);
        engine
            .query(&format!("select * from {} where {condition} {order}", quote_name(name)), &OneTable(name, provider))
            .await
    }

    fn provider(&self, lane: Lane, is_history: bool, width: usize) -> Planned<Arc<dyn TableProvider>> {
        let scan = Arc::new(LaneScan { snapshot: self.clone(), lane, is_history, newest_by: None });
        let mut plan = LogicalPlanBuilder::scan("stored", provider_as_source(scan), None)?;
        if !is_history {
            let dead = self.dead(lane);
            let has_recent_ends = self.tail.iter().any(|entry| !entry.ended[lane as usize].is_empty());
            if has_recent_ends || (!dead.is_empty() && self.stretches(lane).iter().any(|it| it.needs_purge(&dead))) {
                plan = plan.filter(is_alive(dead.into_owned()))?;
            }
        }
        let pairs = self.shape.logical(lane).fields().iter().zip(self.shape.stored(lane).fields()).take(width);
        let columns = pairs.map(|(logical, stored)| match ident(stored.name()) {
            op if logical.name() == OP && is_history => coalesce(vec![op, lit("insert")]).alias(OP),
            same if logical == stored => same,
            renamed if logical.data_type() == stored.data_type() => renamed.alias(logical.name()),
            other => cast(other, logical.data_type().clone()).alias(logical.name()),
        });
        Ok(Arc::new(ViewTable::new(plan.project(columns)?.build()?, None)))
    }
}

fn is_alive(dead: RoaringTreemap) -> Expr {
    let test = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let alive = positions_in(&columns[0], &columns[1]).map(|position| !dead.contains(position.0));
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(alive.collect(), None))))
    };
    let inputs = vec![DataType::Int32, DataType::Int64];
    create_udf("is_current", inputs, DataType::Boolean, Volatility::Immutable, Arc::new(test))
        .call(vec![ident(PARTITION), ident(OFFSET)])
}

struct OneTable<'a>(&'a str, Arc<dyn TableProvider>);

#[async_trait]
impl Tables for OneTable<'_> {
    fn names(&self) -> Vec<TableName> {
        vec![TableName { schema: None, name: self.0.to_owned() }]
    }

    async fn open(&self, _: &TableName) -> Result<Arc<dyn TableProvider>> {
        Ok(self.1.clone())
    }
}

/// A lane's rows under their stored names and types.
#[derive(Debug, Clone)]
struct LaneScan {
    snapshot: Snapshot,
    lane: Lane,
    is_history: bool,
    /// Set where the query needs only the newest row of each group by these columns.
    newest_by: Option<Vec<String>>,
}

impl LaneScan {
    async fn files(
        &self,
        state: &dyn Session,
        projection: &[usize],
        filters: &[Expr],
    ) -> Planned<Option<Arc<dyn ExecutionPlan>>> {
        let stretches = self.snapshot.stretches(self.lane).iter();
        let files = stretches.filter_map(|it| Some((it, if self.is_history { &it.history } else { it.live_file()? })));
        let mut files: Vec<_> = files.collect();
        if let Some(by) = &self.newest_by {
            files = self
                .snapshot
                .with_newest(by, files)
                .await
                .map_err(|error| DataFusionError::External(Box::new(error)))?;
        }
        let mut bounds = Bounds { layout: &self.snapshot.shape.layout, files };
        bounds.prune(filters, self.schema(), state)?;
        let described = |(stretch, file): &(&Stretch, &DataFile)| {
            let statistics = Arc::new(bounds.statistics(stretch, file, &self.schema()));
            let described = PartitionedFile::new(self.snapshot.table.path(&file.name), file.bytes);
            (file.rows as usize, described.with_statistics(statistics))
        };
        let (rows, files): (Vec<_>, Vec<_>) = bounds.files.iter().map(described).unzip();
        if files.is_empty() {
            return Ok(None);
        }
        let (url, runtime) = (storage_url()?, state.runtime_env());
        let footers = runtime.cache_manager.get_file_metadata_cache();
        let source = ParquetSource::new(self.schema())
            .with_table_parquet_options(state.table_options().parquet.clone())
            .with_bloom_filter_on_read(false)
            .with_parquet_file_reader_factory(Arc::new(Readers { store: runtime.object_store(&url)?, footers }));
        let config = FileScanConfigBuilder::new(url, Arc::new(source))
            .with_file_groups(FileGroup::new(files).split_files(state.config().target_partitions()))
            .with_statistics(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Exact(rows.iter().sum())))
            .with_projection_indices(Some(projection.to_vec()))?;
        Ok(Some(DataSourceExec::from_data_source(config.build())))
    }
}

#[async_trait]
impl TableProvider for LaneScan {
    fn schema(&self) -> SchemaRef {
        self.snapshot.shape.stored(self.lane).clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Planned<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let logical = self.snapshot.shape.logical(self.lane).project(&projection)?;
        let stored = Arc::new(self.schema().project(&projection)?);
        let recent = self.snapshot.parts(self.lane).map(|part| convert(&part.rows, &logical, &stored));
        let recent = recent.collect::<Result<Vec<_>>>().map_err(|error| DataFusionError::External(Box::new(error)))?;
        let mut inputs: Vec<_> = self.files(state, &projection, filters).await?.into_iter().collect();
        if inputs.is_empty() || !recent.is_empty() {
            inputs.push(MemorySourceConfig::try_new_exec(&[recent], stored, None)?);
        }
        UnionExec::try_new(inputs)
    }
}

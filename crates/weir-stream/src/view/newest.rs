//! "The last value of each device" needs only the files that can hold some device's newest row.
//!
//! A file is left out when each of its groups is also in files whose times all come later. Which groups a file has is
//! read once, the first time that a query asks, and kept as a bitmap.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result as Planned;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use foldhash::HashMap;
use roaring::RoaringBitmap;
use weir_core::Result;
use weir_quality::row_hashes;
use weir_store::log::Lane;
use weir_store::table::{DataFile, Stretch};

use super::LaneScan;
use crate::{Snapshot, compute};

/// With more groups than this, or more ways to group, remembering them costs more than it saves.
const MOST_GROUPS: usize = 1 << 20;
const MOST_GROUPINGS: usize = 4;

#[derive(Debug)]
pub(super) struct ScanNewestOnly;

impl OptimizerRule for ScanNewestOnly {
    fn name(&self) -> &str {
        "scan_newest_only"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Planned<Transformed<LogicalPlan>> {
        let Some(narrowed) = narrowed(&plan) else { return Ok(Transformed::no(plan)) };
        plan.transform_up(|node| match node {
            LogicalPlan::TableScan(scan) => Ok(Transformed::yes(LogicalPlan::TableScan(TableScan {
                source: provider_as_source(narrowed.clone()),
                ..scan
            }))),
            other => Ok(Transformed::no(other)),
        })
    }
}

fn column_name(expression: &Expr) -> Option<&String> {
    expression.try_as_col().map(|column| &column.name)
}

/// The scan to use instead, if `plan` groups every row of one stream and asks only for each group's newest.
fn narrowed(plan: &LogicalPlan) -> Option<Arc<LaneScan>> {
    let LogicalPlan::Aggregate(aggregate) = plan else { return None };
    let mut input = &*aggregate.input;
    let provider = loop {
        input = match input {
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Projection(it) if it.expr.iter().all(|it| column_name(it).is_some()) => &it.input,
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => break source_as_provider(&scan.source).ok()?,
            _ => return None,
        };
    };
    let scan = provider
        .downcast_ref::<LaneScan>()
        .filter(|it| it.lane == Lane::Records && !it.is_history && it.newest_by.is_none())?;
    // A null time sorts as the newest, and only a key that every row was held to rules nulls out.
    let layout = &scan.snapshot.shape.layout;
    let time =
        &layout.column(layout.time.filter(|time| layout.key.contains(time) && layout.generation == 1)?)?.stored_name;
    let groups = aggregate.group_expr.iter().map(|it| column_name(it).cloned()).collect::<Option<Vec<_>>>()?;
    let is_declared =
        |name: &String| layout.columns.iter().any(|it| it.stored_name == *name && !it.data_type.is_nested());
    let asks_newest = |function: &Expr| {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = function.clone().unalias() else {
            return false;
        };
        let mut order =
            params.order_by.iter().skip_while(|key| column_name(&key.expr).is_some_and(|it| groups.contains(it)));
        let ascending = order.next().filter(|key| column_name(&key.expr) == Some(time)).map(|key| key.asc);
        let is_plain = params.filter.is_none() && params.null_treatment.is_none();
        match (func.name(), ascending) {
            ("last_value", Some(true)) | ("first_value", Some(false)) => is_plain,
            ("max", _) => is_plain && params.args.first().and_then(column_name) == Some(time),
            _ => false,
        }
    };
    let fits = !groups.is_empty()
        && !groups.contains(time)
        && groups.iter().all(is_declared)
        && aggregate.aggr_expr.iter().all(asks_newest);
    fits.then(|| Arc::new(LaneScan { newest_by: Some(groups), ..scan.clone() }))
}

/// By the names of the columns that make a group.
#[derive(Debug, Default)]
pub(crate) struct GroupsInFiles(tokio::sync::Mutex<HashMap<Vec<String>, Grouping>>);

#[derive(Debug, Default)]
struct Grouping {
    numbers: HashMap<u128, u32>,
    /// By the name of the file.
    groups: HashMap<String, RoaringBitmap>,
}

impl Snapshot {
    /// Of live files with no dead row, those that may hold the newest row of a group.
    pub(super) async fn with_newest<'a>(
        &self,
        by: &[String],
        mut files: Vec<(&'a Stretch, &'a DataFile)>,
    ) -> Result<Vec<(&'a Stretch, &'a DataFile)>> {
        let mut groupings = self.shape.groups_in_files.0.lock().await;
        if !groupings.contains_key(by) && groupings.len() >= MOST_GROUPINGS {
            groupings.clear();
        }
        let grouping = groupings.entry(by.to_vec()).or_default();
        let names: foldhash::HashSet<_> = files.iter().map(|(_, file)| &file.name).collect();
        grouping.groups.retain(|name, _| names.contains(name));
        for (_, file) in &files {
            if grouping.numbers.len() > MOST_GROUPS {
                return Ok(files);
            }
            if !grouping.groups.contains_key(&file.name) {
                let batches = self.table.read_columns(file, by).await?;
                let groups = compute(true, || grouping.read(batches, by))?;
                // A file from before one of the columns was added says nothing of that column.
                let Some(groups) = groups else { return Ok(files) };
                grouping.groups.insert(file.name.clone(), groups);
            }
        }

        let times = |stretch: &Stretch| stretch.times.unwrap_or((i64::MIN, i64::MAX));
        let mut later = files.clone();
        later.sort_by_key(|(stretch, _)| times(stretch).0);
        files.sort_by_key(|(stretch, _)| std::cmp::Reverse(times(stretch).1));
        let mut seen_later = RoaringBitmap::new();
        files.retain(|(stretch, file)| {
            while let Some((_, file)) = later.pop_if(|(other, _)| times(other).0 > times(stretch).1) {
                seen_later |= &grouping.groups[&file.name];
            }
            !grouping.groups[&file.name].is_subset(&seen_later)
        });
        Ok(files)
    }
}

impl Grouping {
    fn read(
        &mut self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        by: &[String],
    ) -> Result<Option<RoaringBitmap>> {
        let mut groups = RoaringBitmap::new();
        for batch in batches {
            let batch = batch?;
            let Ok(columns) = by.iter().map(|name| batch.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()
            else {
                return Ok(None);
            };
            let mut hashes = row_hashes(&super::run_aggregate::run_starts(&batch)?, &columns);
            hashes.dedup();
            for hash in hashes {
                let next = self.numbers.len() as u32;
                groups.insert(*self.numbers.entry(hash).or_insert(next));
            }
        }
        groups.optimize();
        Ok(Some(groups))
    }
}

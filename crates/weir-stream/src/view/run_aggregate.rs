//! Grouping by device spends most of its time looking up names. Files keep a device's rows together, so the first
//! stage of an aggregate is replaced by one that looks up each run of equal keys once.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, kernels::cmp};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, aggregate_expressions, evaluate_many};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::*;
use futures::{TryStreamExt, stream};

/// With more groups than this, they are handed on and forgotten: the second stage merges them, and can spill.
const MOST_GROUPS: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct AggregateByRuns;

impl PhysicalOptimizerRule for AggregateByRuns {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let replace = |node: Arc<dyn ExecutionPlan>| {
            Ok(match node.downcast_ref::<AggregateExec>().filter(|aggregate| is_plain(aggregate)) {
                Some(aggregate) => Transformed::yes(Arc::new(RunAggregateExec {
                    input: aggregate.input().clone(),
                    aggregate: aggregate.clone(),
                }) as _),
                None => Transformed::no(node),
            })
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "aggregate_by_runs"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn is_plain(aggregate: &AggregateExec) -> bool {
    let (groups, schema) = (aggregate.group_expr(), aggregate.schema());
    let keys = || schema.fields().iter().take(groups.expr().len()).map(|key| key.data_type());
    *aggregate.mode() == AggregateMode::Partial
        && groups.is_single()
        && keys().any(|key| *key == DataType::Utf8View)
        && keys().all(|key| *key == DataType::Utf8View || key.is_integer() || key.is_temporal())
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.limit_options().is_none()
        && aggregate.filter_expr().iter().all(Option::is_none)
        && aggregate.aggr_expr().iter().all(|function| function.groups_accumulator_supported())
}

#[derive(Debug)]
struct RunAggregateExec {
    /// What this stands in for. Its own input is not used.
    aggregate: AggregateExec,
    input: Arc<dyn ExecutionPlan>,
}

impl DisplayAs for RunAggregateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Run").and_then(|()| self.aggregate.fmt_as(format, f))
    }
}

impl ExecutionPlan for RunAggregateExec {
    fn name(&self) -> &str {
        "RunAggregateExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { aggregate: self.aggregate.clone(), input: children.swap_remove(0) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new("RunAggregateExec").with_can_spill(true).register(context.memory_pool());
        let (input, aggregate) = (self.input.execute(partition, context)?, Arc::new(self.aggregate.clone()));
        let states = stream::try_unfold(Some((input, memory)), move |rest| {
            let aggregate = aggregate.clone();
            async move {
                let Some((mut input, memory)) = rest else { return Ok(None) };
                let mut groups = Groups::new(&aggregate)?;
                while let Some(batch) = input.try_next().await? {
                    if !groups.take(&batch, &memory)? {
                        memory.free();
                        return Ok(Some((groups.finish(aggregate.schema())?, Some((input, memory)))));
                    }
                }
                if groups.values.is_empty() { Ok(None) } else { Ok(Some((groups.finish(aggregate.schema())?, None))) }
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), states)))
    }
}

struct Groups {
    /// The keys, and then each function's arguments.
    expressions: Vec<Vec<Arc<dyn PhysicalExpr>>>,
    values: Box<dyn GroupValues>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    group_of_run: Vec<usize>,
    group_of_row: Vec<usize>,
}

impl Groups {
    fn new(aggregate: &AggregateExec) -> Result<Self> {
        let (keys, functions) = (aggregate.group_expr(), aggregate.aggr_expr());
        Ok(Self {
            expressions: [vec![keys.input_exprs()], aggregate_expressions(functions, &AggregateMode::Partial, 0)?]
                .concat(),
            values: new_group_values(keys.group_schema(&aggregate.input().schema())?, &GroupOrdering::None)?,
            accumulators: functions
                .iter()
                .map(|function| function.create_groups_accumulator())
                .collect::<Result<_>>()?,
            group_of_run: Vec::new(),
            group_of_row: Vec::new(),
        })
    }

    /// Says whether there is room for more.
    fn take(&mut self, batch: &RecordBatch, memory: &MemoryReservation) -> Result<bool> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(true);
        }
        let inputs = evaluate_many(&self.expressions, batch)?;
        let starts = starts_of_runs(&inputs[0], rows)?;
        if starts.count_set_bits() > rows / 2 {
            self.values.intern(&inputs[0], &mut self.group_of_row)?;
        } else {
            let is_start = BooleanArray::new(starts.clone(), None);
            let firsts = inputs[0].iter().map(|key| filter(key, &is_start)).collect::<Result<Vec<_>, _>>()?;
            self.values.intern(&firsts, &mut self.group_of_run)?;
            self.group_of_row.clear();
            for (end, group) in starts.set_indices().skip(1).chain([rows]).zip(&self.group_of_run) {
                self.group_of_row.resize(end, *group);
            }
        }
        for (accumulator, arguments) in self.accumulators.iter_mut().zip(&inputs[1..]) {
            accumulator.update_batch(arguments, &self.group_of_row, None, self.values.len())?;
        }
        let bytes = self.values.size() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>();
        Ok(self.values.len() < MOST_GROUPS && memory.try_resize(bytes).is_ok())
    }

    fn finish(mut self, schema: SchemaRef) -> Result<RecordBatch> {
        let mut columns = self.values.emit(EmitTo::All)?;
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

/// The first row, and each that may differ from the one before. Equal views are equal strings.
fn changes(key: &ArrayRef) -> Result<BooleanBuffer> {
    let rows = key.len();
    if let Some(strings) = key.as_string_view_opt().filter(|_| key.null_count() == 0) {
        let views = strings.views();
        return Ok(BooleanBuffer::collect_bool(rows, |row| row == 0 || views[row] != views[row - 1]));
    }
    let differs = cmp::distinct(&key.slice(1, rows - 1), &key.slice(0, rows - 1))?;
    let mut changes = arrow::array::BooleanBufferBuilder::new(rows);
    changes.append(true);
    changes.append_buffer(differs.values());
    Ok(changes.finish())
}

fn starts_of_runs(keys: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
    keys.iter().try_fold(BooleanBuffer::new_unset(rows), |found, key| changes(key).map(|it| &found | &it))
}

/// The first row of each run of equal rows.
pub(super) fn run_starts(batch: &RecordBatch) -> weir_core::Result<RecordBatch> {
    let starts = starts_of_runs(batch.columns(), batch.num_rows()).map_err(weir_sql::sql_error)?;
    crate::columns::keep(batch, &starts)
}

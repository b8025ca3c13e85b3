//! Runs an as-of join: the right side is indexed once, and each partition of the left streams past it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, Operator, UserDefinedLogicalNode};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    apply_expression_roots, execute_stream,
};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt};

use super::AsOfJoin;
use super::index::{Index, Side};
use crate::Rows;

#[derive(Debug)]
pub(super) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]).create_physical_plan(plan, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(join) = node.as_any().downcast_ref::<AsOfJoin>() else { return Ok(None) };
        let mut sides = [Side::new(), Side::new()];
        for (left, right) in join.pairs() {
            sides[0].push(planner.create_physical_expr(left, join.left.schema(), session, context)?);
            sides[1].push(planner.create_physical_expr(right, join.right.schema(), session, context)?);
        }
        Ok(Some(AsOfJoinExec::over(inputs.to_vec(), sides, join.operator, node.schema().inner().clone())))
    }
}

type SharedIndex = Shared<BoxFuture<'static, Result<Arc<Index>, Arc<DataFusionError>>>>;

#[derive(Debug)]
struct AsOfJoinExec {
    /// Left, then right, as are `sides`.
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    sides: [Side; 2],
    operator: Operator,
    properties: Arc<PlanProperties>,
    index: OnceLock<SharedIndex>,
}

impl AsOfJoinExec {
    fn over(
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        sides: [Side; 2],
        operator: Operator,
        schema: SchemaRef,
    ) -> Arc<dyn ExecutionPlan> {
        let left = &inputs[0];
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(left.output_partitioning().partition_count()),
            left.pipeline_behavior(),
            left.boundedness(),
        ));
        Arc::new(Self { inputs, sides, operator, properties, index: OnceLock::new() })
    }

    fn build_index(&self, context: Arc<TaskContext>) -> SharedIndex {
        let (right, side, operator) = (self.inputs[1].clone(), self.sides[1].clone(), self.operator);
        let reservation = MemoryConsumer::new(self.name()).register(context.memory_pool());
        let building = async move { Index::build(execute_stream(right, context)?, side, operator, reservation).await };
        building.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
    }
}

impl DisplayAs for AsOfJoinExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let [left, right] = self.sides.each_ref().map(|side| side.iter().map(ToString::to_string).collect::<Vec<_>>());
        write!(f, "{}: ({}) {} ({})", self.name(), left.join(", "), self.operator, right.join(", "))
    }
}

impl ExecutionPlan for AsOfJoinExec {
    fn name(&self) -> &str {
        "AsOfJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![true, false]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.sides.iter().flatten(), visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(inputs, self.sides.clone(), self.operator, self.schema()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Rows> {
        let left = self.inputs[0].execute(partition, context.clone())?;
        let index = self.index.get_or_init(|| self.build_index(context)).clone().map_err(DataFusionError::Shared);
        let (schema, side) = (self.schema(), self.sides[0].clone());
        let joined = index.map_ok(|index| {
            left.map(move |batch| {
                let batch = batch?;
                let columns = [batch.columns(), &index.matches(&batch, &side)?].concat();
                Ok(RecordBatch::try_new(schema.clone(), columns)?)
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), joined.try_flatten_stream())))
    }
}

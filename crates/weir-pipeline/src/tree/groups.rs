//! DataFusion's accumulators for the groups of one aggregate.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::LoweredAggregate;
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::rows;

pub(super) struct Grouping {
    pub keys: Vec<String>,
    pub key_schema: SchemaRef,
    pub functions: Vec<LoweredAggregate>,
    /// The keys, then each function's result.
    pub schema: SchemaRef,
}

pub(super) struct Accumulators(Vec<Box<dyn GroupsAccumulator>>);

/// Rows being taken in.
pub(super) struct Groups<'a> {
    grouping: &'a Grouping,
    /// `None` for an aggregate with no keys, which always has its one row.
    values: Option<Box<dyn GroupValues>>,
    accumulators: Accumulators,
}

impl Grouping {
    fn accumulators(&self) -> Result<Accumulators> {
        let accumulator = |function: &LoweredAggregate| match function.aggregate.clone() {
            function if function.groups_accumulator_supported() => function.create_groups_accumulator(),
            function => Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())) as _),
        };
        self.functions.iter().map(accumulator).collect::<Result<_>>().map(Accumulators)
    }

    pub fn start(&self, input: &SchemaRef) -> Result<Groups<'_>> {
        let values = (!self.keys.is_empty()).then(|| new_group_values(self.key_schema.clone(), &GroupOrdering::None));
        let mut groups = Groups { grouping: self, values: values.transpose()?, accumulators: self.accumulators()? };
        groups.add(&RecordBatch::new_empty(input.clone())).map(|()| groups)
    }

    /// Merges sets of states, each with the group of every row, into `count` groups. The first must have them all:
    /// given no nulls, an accumulator takes every group so far to have a value.
    pub fn merged(&self, sets: &[(&[ArrayRef], &[usize])], count: usize) -> Result<Accumulators> {
        let mut accumulators = self.accumulators()?;
        for (mut states, groups) in sets.iter().copied() {
            for (accumulator, function) in accumulators.0.iter_mut().zip(&self.functions) {
                let own = states.split_off(..function.aggregate.state_fields()?.len()).unwrap_or_default();
                accumulator.merge_batch(own, groups, count)?;
            }
        }
        Ok(accumulators)
    }

    pub fn results(&self, keys: &RecordBatch, mut accumulators: Accumulators) -> Result<RecordBatch> {
        if keys.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let results = accumulators.0.iter_mut().map(|accumulator| accumulator.evaluate(EmitTo::All));
        let columns = keys.columns().iter().cloned().map(Ok).chain(results).collect::<Result<_>>()?;
        rows::batch(&self.schema, columns, keys.num_rows())
    }

    pub fn results_of(&self, keys: &RecordBatch, states: &[ArrayRef]) -> Result<RecordBatch> {
        let each: Vec<_> = (0..keys.num_rows()).collect();
        let sets = [(states, &each[..])];
        self.results(keys, self.merged(&sets[..usize::from(!each.is_empty())], each.len())?)
    }
}

impl Accumulators {
    pub fn states(mut self) -> Result<Vec<ArrayRef>> {
        Ok(self.0.iter_mut().map(|it| it.state(EmitTo::All)).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Groups<'_> {
    pub fn len(&self) -> usize {
        self.values.as_ref().map_or(1, |values| values.len())
    }

    pub fn add(&mut self, input: &RecordBatch) -> Result<()> {
        let mut groups = vec![0; input.num_rows()];
        if let Some(values) = &mut self.values {
            values.intern(&rows::columns(input, &self.grouping.keys)?, &mut groups)?;
        }
        let (count, evaluate) = (self.len(), |it: &Arc<dyn PhysicalExpr>| it.evaluate(input)?.into_array(groups.len()));
        for (accumulator, function) in self.accumulators.0.iter_mut().zip(&self.grouping.functions) {
            let order = function.aggregate.order_bys().iter().map(|key| key.expr.clone());
            let arguments = function.aggregate.expressions().into_iter().chain(order).map(|it| evaluate(&it));
            // With no filter, the one group of no rows would count as having a value.
            let none = || groups.is_empty().then(|| new_empty_array(&DataType::Boolean));
            let filter = function.filter.as_ref().map(evaluate).transpose()?.or_else(none);
            let (arguments, filter) = (arguments.collect::<Result<Vec<_>>>()?, filter.as_ref());
            if count > 0 {
                accumulator.update_batch(&arguments, &groups, filter.map(AsArray::as_boolean), count)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(RecordBatch, Accumulators)> {
        let (count, schema) = (self.len(), &self.grouping.key_schema);
        let keys = match &mut self.values {
            _ if count == 0 => RecordBatch::new_empty(schema.clone()),
            Some(values) => rows::batch(schema, values.emit(EmitTo::All)?, count)?,
            None => rows::batch(schema, Vec::new(), count)?,
        };
        Ok((keys, self.accumulators))
    }
}

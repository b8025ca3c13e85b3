//! What a pipeline does, as far as its SQL tells.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::derivation::derivations;
use crate::tree::OutputColumn;
use crate::{Derivation, InputColumn, JoinOutline, Known, Spec};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    pub inputs: Vec<InputOutline>,
    /// Its WHERE and HAVING conditions.
    pub filters: Vec<String>,
    /// Any of `filter`, `join`, `aggregate`, `window`, `union` and `compute`.
    pub changes: Vec<String>,
    /// The output's columns that are not an input's, unchanged.
    pub changed_fields: Vec<String>,
    pub key: Vec<String>,
    /// What each of the output's columns is made from.
    pub derivations: BTreeMap<String, Derivation>,
    /// The columns that decide which rows it has.
    pub conditions: BTreeSet<InputColumn>,
    /// Where it joins whole streams on one key.
    pub join: Option<JoinOutline>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InputOutline {
    pub stream: String,
    /// Of its contract, now.
    pub version: String,
    /// The versions that the pipeline takes. With none, any that has its columns.
    pub accepts: Option<String>,
    pub columns: Vec<String>,
}

impl Outline {
    pub(crate) fn new<'a>(
        spec: &Spec,
        known: &Known,
        streams: impl Iterator<Item = &'a String>,
        written: &LogicalPlan,
        optimised: &LogicalPlan,
        columns: &[OutputColumn],
        key: Vec<String>,
    ) -> Self {
        let (mut filters, mut changes, mut read) = (Vec::new(), BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
        each_node(written, |node| {
            changes.extend(match node {
                LogicalPlan::Filter(filter) => {
                    filters.push(filter.predicate.human_display().to_string());
                    Some("filter")
                }
                LogicalPlan::Join(_) | LogicalPlan::Extension(_) => Some("join"),
                LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) => Some("aggregate"),
                LogicalPlan::Window(_) => Some("window"),
                LogicalPlan::Union(_) => Some("union"),
                _ => None,
            });
        });
        each_node(optimised, |node| {
            if let LogicalPlan::TableScan(scan) = node {
                let names = scan.projected_schema.fields().iter().map(|field| field.name().clone());
                read.entry(scan.table_name.table().to_owned()).or_default().extend(names);
            }
        });
        let is_changed = |it: &&OutputColumn| it.copied.as_ref().is_none_or(|copied| copied.name != it.name);
        let changed = columns.iter().filter(is_changed).filter(|column| !column.name.starts_with('_'));
        let changed_fields: Vec<_> = changed.map(|column| column.name.clone()).collect();
        if !changed_fields.is_empty() && changes.iter().all(|change| *change == "filter") {
            changes.insert("compute");
        }
        let input = |stream: &String| {
            let definition = &known[stream].definition;
            let stage = definition.gate.object.settings.stage.as_deref();
            let selection =
                || spec.inputs.values().find(|it| it.is_selection() && it.selects(stream, stage).unwrap_or(false));
            InputOutline {
                stream: stream.clone(),
                version: definition.contract.version.clone(),
                accepts: spec.inputs.get(stream).or_else(selection).and_then(|input| input.versions.clone()),
                columns: read.get(stream).into_iter().flatten().cloned().collect(),
            }
        };
        let (inputs, changes) = (streams.map(input).collect(), changes.into_iter().map(str::to_owned).collect());
        let (made, conditions) = derivations(optimised);
        let named = optimised.schema().fields().iter().map(|field| field.name().clone()).zip(made);
        let derivations = named.filter(|(name, _)| columns.iter().any(|column| column.name == *name)).collect();
        Self {
            inputs,
            filters,
            changes,
            changed_fields,
            key,
            derivations,
            conditions,
            join: JoinOutline::of(optimised),
        }
    }
}

fn each_node(plan: &LogicalPlan, mut visit: impl FnMut(&LogicalPlan)) {
    let _ = plan.apply_with_subqueries(|node| {
        visit(node);
        Ok(TreeNodeRecursion::Continue)
    });
}

//! Which of its inputs' columns each column of a query is made from.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Expr, LogicalPlan};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct InputColumn {
    pub stream: String,
    pub column: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Derivation {
    pub sources: BTreeSet<InputColumn>,
    /// If not, each of its values is one of a source's, unchanged.
    pub is_computed: bool,
}

/// One for each column of the plan, and the columns that decide which rows it has.
pub(crate) fn derivations(plan: &LogicalPlan) -> (Vec<Derivation>, BTreeSet<InputColumn>) {
    let mut conditions = BTreeSet::new();
    (of_plan(plan, &mut conditions), conditions)
}

impl Derivation {
    fn merged(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.sources.extend(part.sources);
            Self { is_computed: all.is_computed || part.is_computed, ..all }
        })
    }

    fn computed(self) -> Self {
        Self { is_computed: true, ..self }
    }
}

/// The columns that one node's expressions can name.
struct Scope<'a>(Vec<(&'a DFSchema, Vec<Derivation>)>);

impl Scope<'_> {
    fn column(&self, column: &Column) -> Option<Derivation> {
        self.0.iter().find_map(|(schema, columns)| columns.get(schema.maybe_index_of_column(column)?).cloned())
    }

    fn at(&self, place: usize) -> Derivation {
        Derivation::merged(self.0.iter().filter_map(|(_, columns)| columns.get(place).cloned()))
    }

    fn expr(&self, expr: &Expr) -> Derivation {
        let mut parts = Vec::new();
        let _ = expr.apply(|part| {
            let subquery = match part {
                Expr::Column(column) => {
                    parts.extend(self.column(column));
                    None
                }
                Expr::ScalarSubquery(subquery) => Some(subquery),
                Expr::Exists(exists) => Some(&exists.subquery),
                Expr::InSubquery(among) => Some(&among.subquery),
                _ => None,
            };
            if let Some((columns, sources)) = subquery.map(|it| derivations(&it.subquery)) {
                parts.extend(columns.into_iter().chain([Derivation { sources, is_computed: true }]));
            }
            Ok(TreeNodeRecursion::Continue)
        });
        let made = Derivation::merged(parts);
        if expr.clone().unalias().try_as_col().is_some() { made } else { made.computed() }
    }
}

fn of_plan(plan: &LogicalPlan, conditions: &mut BTreeSet<InputColumn>) -> Vec<Derivation> {
    let scope = Scope(plan.inputs().into_iter().map(|input| (&**input.schema(), of_plan(input, conditions))).collect());
    let width = plan.schema().fields().len();
    let mut decide = |exprs: &[Expr]| conditions.extend(exprs.iter().flat_map(|expr| scope.expr(expr).sources));
    match plan {
        LogicalPlan::TableScan(scan) => {
            let own = |name: &String| InputColumn { stream: scan.table_name.table().to_owned(), column: name.clone() };
            let fields = scan.projected_schema.fields().iter();
            fields.map(|field| Derivation { sources: [own(field.name())].into(), is_computed: false }).collect()
        }
        LogicalPlan::Projection(projection) => projection.expr.iter().map(|expr| scope.expr(expr)).collect(),
        LogicalPlan::Aggregate(aggregate) => {
            decide(&aggregate.group_expr);
            let groups = grouping_set_to_exprlist(&aggregate.group_expr).unwrap_or_default();
            let mut columns: Vec<_> = groups.into_iter().map(|expr| scope.expr(expr)).collect();
            // Grouping sets add a column that numbers them.
            columns.resize(width - aggregate.aggr_expr.len(), Derivation::default());
            columns.into_iter().chain(aggregate.aggr_expr.iter().map(|expr| scope.expr(expr))).collect()
        }
        LogicalPlan::Window(window) => {
            let kept = (0..window.input.schema().fields().len()).map(|place| scope.at(place));
            kept.chain(window.window_expr.iter().map(|expr| scope.expr(expr))).collect()
        }
        LogicalPlan::Unnest(unnest) => {
            let is_opened = |place: &usize| {
                unnest.struct_type_columns.contains(place) || unnest.list_type_columns.iter().any(|it| it.0 == *place)
            };
            let made = |place: &usize| if is_opened(place) { scope.at(*place).computed() } else { scope.at(*place) };
            unnest.dependency_indices.iter().map(made).collect()
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => {
            (0..width).map(|place| scope.at(place)).collect()
        }
        _ => {
            if !matches!(plan, LogicalPlan::Sort(sort) if sort.fetch.is_none()) {
                decide(&plan.expressions());
            }
            plan.schema().columns().iter().map(|column| scope.column(column).unwrap_or_default()).collect()
        }
    }
}

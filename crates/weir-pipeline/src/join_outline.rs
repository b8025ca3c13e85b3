//! A pipeline's join, where that is of whole streams on one key and so can be forecast.

use std::collections::BTreeSet;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::derivation::{InputColumn, derivations};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JoinOutline {
    /// `inner`, `left` or `full`.
    pub kind: String,
    pub inputs: Vec<JoinedInput>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JoinedInput {
    pub stream: String,
    pub on: Vec<String>,
}

struct Chain {
    kind: JoinType,
    streams: Vec<String>,
    /// For each part of the key, the columns that must agree.
    parts: Vec<BTreeSet<InputColumn>>,
}

impl JoinOutline {
    pub(crate) fn of(plan: &LogicalPlan) -> Option<Self> {
        let join = match (plan, &plan.inputs()[..]) {
            (LogicalPlan::Join(join), _) => join,
            (_, [only]) => return Self::of(only),
            _ => return None,
        };
        let mut chain = Chain { kind: join.join_type, streams: Vec::new(), parts: Vec::new() };
        chain.add(plan)?;
        let kind = match (chain.kind, chain.streams.len()) {
            (JoinType::Inner, _) => "inner",
            (JoinType::Left, _) => "left",
            (JoinType::Full, 2) => "full",
            _ => return None,
        };
        let input = |stream: &String| {
            let column = |part: &BTreeSet<InputColumn>| {
                let own = part.iter().find(|it| it.stream == *stream).filter(|_| part.len() == chain.streams.len());
                own.map(|it| it.column.clone())
            };
            Some(JoinedInput { stream: stream.clone(), on: chain.parts.iter().map(column).collect::<Option<_>>()? })
        };
        Some(Self { kind: kind.to_owned(), inputs: chain.streams.iter().map(input).collect::<Option<_>>()? })
    }
}

impl Chain {
    fn add(&mut self, plan: &LogicalPlan) -> Option<()> {
        match plan {
            LogicalPlan::TableScan(scan) => {
                let stream = scan.table_name.table().to_owned();
                (!self.streams.contains(&stream)).then(|| self.streams.push(stream))
            }
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
                self.add(plan.inputs()[0])
            }
            LogicalPlan::Join(join) if join.join_type == self.kind && join.filter.is_none() && !join.on.is_empty() => {
                // A filter on what may be padded decides which rows match, and not only which are kept.
                let is_padded = |side| self.kind == JoinType::Full || (self.kind == JoinType::Left && side == 1);
                let mut sides = [&join.left, &join.right].into_iter().enumerate();
                if join.null_equality == NullEquality::NullEqualsNull
                    || sides.any(|(side, it)| is_padded(side) && filters(it))
                {
                    return None;
                }
                self.add(&join.left)?;
                self.add(&join.right)?;
                for (left, right) in &join.on {
                    let (left, right) = (stored(left, &join.left)?, stored(right, &join.right)?);
                    // An outer join to what was itself padded keeps other rows than one to the first input does.
                    if self.kind != JoinType::Inner && left.stream != self.streams[0] {
                        return None;
                    }
                    let met = self.parts.extract_if(.., |part| part.contains(&left) || part.contains(&right));
                    let mut part: BTreeSet<_> = met.flatten().collect();
                    part.extend([left, right]);
                    self.parts.push(part);
                }
                Some(())
            }
            _ => None,
        }
    }
}

fn filters(plan: &LogicalPlan) -> bool {
    let filters = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) => Ok(!scan.filters.is_empty()),
        other => Ok(matches!(other, LogicalPlan::Filter(_))),
    };
    plan.exists(filters).unwrap_or(true)
}

/// The stream's column that a key is, if the type that it is compared in leaves its values as they are.
fn stored(key: &Expr, input: &LogicalPlan) -> Option<InputColumn> {
    if let Expr::Cast(cast) = key {
        let [from, to] = [&cast.expr, key].map(|it: &Expr| it.get_type(input.schema()).ok());
        let (from, to) = (from?, to?);
        let is_wider = to.is_floating() || (from.is_integer() && to.is_numeric());
        let is_kept = (from.is_string() && to.is_string()) || (from.is_numeric() && is_wider);
        return stored(&cast.expr, input).filter(|_| is_kept);
    }
    let mut made = derivations(input).0.swap_remove(input.schema().maybe_index_of_column(key.try_as_col()?)?);
    made.sources.pop_first().filter(|_| !made.is_computed)
}

//! What depends on a dataset or on one of its columns, and what it depends on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Flow, Graph, Node, NodeKind, Relation};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Affected {
    pub name: String,
    pub kind: NodeKind,
    pub owner: Option<String>,
    /// Absent where all are affected, or which rows there are.
    pub columns: Option<BTreeSet<String>>,
    /// How many flows away it is.
    pub distance: u32,
}

impl Graph {
    fn flows_by(&self, end: fn(&Flow) -> &Node) -> HashMap<&Node, Vec<&Flow>> {
        let mut flows = HashMap::<_, Vec<_>>::default();
        self.flows.iter().for_each(|flow| flows.entry(end(flow)).or_default().push(flow));
        flows
    }

    /// The nearest first. Each start is a node and perhaps one of its columns.
    pub fn impact<'a>(&'a self, starts: &[(&'a Node, Option<&'a str>)]) -> Vec<Affected> {
        let (leaving, mut seen) = (self.flows_by(|flow| &flow.source), HashSet::from_iter(starts.iter().copied()));
        let mut unread: VecDeque<_> = starts.iter().map(|start| (*start, 1)).collect();
        let mut affected = BTreeMap::new();
        let mut note = |node: &'a Node, column: Option<&str>, distance| {
            let Affected { columns, .. } = affected.entry(node).or_insert_with(|| Affected {
                name: node.name.clone(),
                kind: node.kind,
                owner: self.owner(node),
                columns: Some(BTreeSet::new()),
                distance,
            });
            match (columns.as_mut(), column) {
                (Some(columns), Some(column)) => _ = columns.insert(column.to_owned()),
                _ => *columns = None,
            }
        };
        while let Some(((node, column), distance)) = unread.pop_front() {
            for flow in leaving.get(node).into_iter().flatten() {
                let links = flow.columns.iter();
                let reached: Vec<_> = match column {
                    None if flow.relation == Relation::Rows => vec![None],
                    _ => links
                        .filter(|link| {
                            column
                                .zip(link.source_column.as_deref())
                                .is_none_or(|(own, read)| own.eq_ignore_ascii_case(read))
                        })
                        .map(|link| link.target_column.as_deref())
                        .collect(),
                };
                flow.through.iter().filter(|_| !reached.is_empty()).for_each(|through| note(through, None, distance));
                for column in reached.into_iter().filter(|column| seen.insert((&flow.target, *column))) {
                    note(&flow.target, column, distance);
                    unread.push_back(((&flow.target, column), distance + 1));
                }
            }
        }
        affected.retain(|node, _| starts.iter().all(|(start, _)| start != node));
        let mut affected: Vec<_> = affected.into_values().collect();
        affected.sort_by_key(|it| (it.distance, !matches!(it.kind, NodeKind::Pipeline | NodeKind::Job)));
        affected
    }

    /// All that it depends on, each with how many flows away that is.
    pub fn upstream<'a>(&'a self, node: &'a Node) -> BTreeMap<&'a Node, u32> {
        let (arriving, mut found) = (self.flows_by(|flow| &flow.target), BTreeMap::new());
        let mut unread = VecDeque::from([(node, 1)]);
        while let Some((target, distance)) = unread.pop_front() {
            for Flow { source, .. } in arriving.get(target).into_iter().flatten() {
                if source != node && !found.contains_key(source) {
                    found.insert(source, distance);
                    unread.push_back((source, distance + 1));
                }
            }
        }
        found
    }
}

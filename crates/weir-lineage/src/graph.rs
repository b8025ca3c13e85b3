//! One graph of all that is made from something else.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use petgraph::graph::DiGraph;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    Stream,
    /// Those of one type.
    Entities,
    /// A dataset that lies elsewhere.
    Outside,
    Pipeline,
    /// What runs elsewhere, and reports by OpenLineage.
    Job,
    Alert,
    Connector,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: String,
    pub kind: NodeKind,
}

/// What the target has of the source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// Its rows.
    Rows,
    /// Some of its attributes.
    Attributes,
    /// Values that are copied into its records.
    Context,
    /// What its rules compare it with.
    Reference,
    /// Changes or notices.
    Delivery,
}

/// A column that is absent stands for all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct ColumnLink {
    pub source_column: Option<String>,
    pub target_column: Option<String>,
    /// The values are the same.
    pub is_copy: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    pub source: Node,
    pub target: Node,
    /// The pipeline or job that does it.
    pub through: Option<Node>,
    pub relation: Relation,
    pub columns: Vec<ColumnLink>,
}

/// It may have cycles: a pipeline can read one attribute of an entity and write another, and outside jobs do as they like.
#[derive(Debug, Default)]
pub struct Graph {
    /// Every node.
    pub(crate) owners: BTreeMap<Node, Option<String>>,
    pub(crate) flows: Vec<Flow>,
}

impl NodeKind {
    pub fn name(self) -> &'static str {
        ["stream", "entities", "outside", "pipeline", "job", "alert", "connector"][self as usize]
    }

    pub fn is_dataset(self) -> bool {
        matches!(self, Self::Stream | Self::Entities | Self::Outside)
    }

    pub fn named(self, name: impl Into<String>) -> Node {
        Node { name: name.into(), kind: self }
    }
}

impl ColumnLink {
    pub fn new(source: Option<&str>, target: Option<&str>, is_copy: bool) -> Self {
        Self { source_column: source.map(str::to_owned), target_column: target.map(str::to_owned), is_copy }
    }
}

impl Flow {
    /// Of all columns to all.
    pub fn new(source: Node, target: Node, relation: Relation) -> Self {
        Self { source, target, through: None, relation, columns: vec![ColumnLink::default()] }
    }

    pub fn through(self, through: &Node) -> Self {
        Self { through: Some(through.clone()), ..self }
    }

    pub fn of_columns(self, columns: impl IntoIterator<Item = ColumnLink>) -> Self {
        Self { columns: BTreeSet::from_iter(columns).into_iter().collect(), ..self }
    }

    /// Whether one dataset is made from another by it.
    pub fn is_derivation(&self) -> bool {
        let are_datasets = self.source.kind.is_dataset() && self.target.kind.is_dataset();
        are_datasets && self.relation != Relation::Reference && self.source != self.target
    }
}

impl Graph {
    pub fn add_node(&mut self, node: Node, owner: Option<String>) {
        let known = self.owners.entry(node).or_default();
        *known = known.take().or(owner);
    }

    pub fn add(&mut self, flow: Flow) {
        for node in [&flow.source, &flow.target].into_iter().chain(&flow.through) {
            self.add_node(node.clone(), None);
        }
        self.flows.push(flow);
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.owners.keys()
    }

    pub fn has(&self, node: &Node) -> bool {
        self.owners.contains_key(node)
    }

    pub fn owner(&self, node: &Node) -> Option<String> {
        self.owners.get(node).cloned().flatten()
    }

    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// The datasets, in order, and for each the places of those that are made from it.
    pub(crate) fn datasets(&self) -> (Vec<&Node>, Vec<Vec<u32>>) {
        let datasets: Vec<_> = self.nodes().filter(|node| node.kind.is_dataset()).collect();
        let places: HashMap<_, _> = datasets.iter().copied().zip(0_u32..).collect();
        let mut made = vec![BTreeSet::new(); datasets.len()];
        for flow in self.flows.iter().filter(|flow| flow.is_derivation()) {
            made[places[&flow.source] as usize].insert(places[&flow.target]);
        }
        (datasets, made.into_iter().map(Vec::from_iter).collect())
    }

    /// A warning for each set of datasets that outside jobs make from each other, with those jobs.
    pub fn cycles(&self) -> Vec<(Vec<&str>, String)> {
        let (datasets, made) = self.datasets();
        let edges = made.iter().zip(0_u32..).flat_map(|(targets, source)| targets.iter().map(move |it| (source, *it)));
        let mut sets = petgraph::algo::kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges));
        sets.retain(|set| set.len() > 1);
        let members = sets.iter().enumerate().flat_map(|(number, set)| set.iter().map(move |it| (it.index(), number)));
        let set_of: HashMap<_, _> = members.map(|(place, number)| (datasets[place], number)).collect();
        let mut jobs = BTreeMap::<usize, BTreeSet<&str>>::new();
        for flow in self.flows.iter().filter(|flow| flow.is_derivation()) {
            let set = set_of.get(&flow.source).filter(|set| set_of.get(&flow.target) == Some(set));
            if let Some((set, job)) = set.zip(flow.through.as_ref().filter(|it| it.kind == NodeKind::Job)) {
                jobs.entry(*set).or_default().insert(&job.name);
            }
        }
        let warning = |(set, jobs): (usize, BTreeSet<_>)| {
            let names = BTreeSet::from_iter(sets[set].iter().map(|it| &datasets[it.index()].name));
            let (names, jobs) = (text::listed(&Vec::from_iter(names), 8), Vec::from_iter(jobs));
            let warning = format!("a cycle: {names} are made from each other, through {}", text::listed(&jobs, 8));
            (jobs, warning)
        };
        jobs.into_iter().map(warning).collect()
    }
}

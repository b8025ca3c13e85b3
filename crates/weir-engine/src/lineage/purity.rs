//! How much each dataset matters, against how good it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::Result;
use weir_lineage::{Centrality, Graph, Node, NodeKind};

use crate::{Session, StreamStatus};

/// A row of `system.purity`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Purity {
    pub dataset: String,
    pub kind: NodeKind,
    pub owner: Option<String>,
    #[serde(flatten)]
    pub centrality: Centrality,
    /// The lowest of its scores.
    pub score: Option<f64>,
    /// The share of all datasets that it reaches, itself among them, times what its score lacks.
    pub priority: Option<f64>,
}

/// By stream.
pub(super) struct Statuses(BTreeMap<String, StreamStatus>);

impl Statuses {
    pub fn of(&self, node: &Node) -> Option<&StreamStatus> {
        self.0.get(&node.name).filter(|_| node.kind == NodeKind::Stream)
    }

    pub fn lowest_score(&self, node: &Node) -> Option<f64> {
        self.of(node)?.scores.values().flatten().copied().min_by(f64::total_cmp)
    }
}

/// What to fix first comes first.
pub(super) fn ranked(graph: &Graph, statuses: &Statuses) -> Vec<Purity> {
    let centralities = tokio::task::block_in_place(|| graph.centralities());
    let count = centralities.len() as f64;
    let row = |(node, centrality): (&Node, Centrality)| {
        let score = statuses.lowest_score(node);
        let priority = score.map(|score| (1.0 - score) * (centrality.downstream + 1) as f64 / count);
        Purity { dataset: node.name.clone(), kind: node.kind, owner: graph.owner(node), centrality, score, priority }
    };
    let mut rows: Vec<_> = centralities.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.priority.unwrap_or(-1.0).total_cmp(&a.priority.unwrap_or(-1.0)));
    rows
}

impl Session {
    pub(super) async fn statuses(&self) -> Result<Statuses> {
        let streams = Box::pin(self.status()).await?.streams;
        Ok(Statuses(streams.into_iter().map(|status| (status.stream.clone(), status)).collect()))
    }
}

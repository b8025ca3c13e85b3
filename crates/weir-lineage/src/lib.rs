//! What is made from what, and what a join will be worth.

mod centrality;
pub mod forecast;
mod graph;
mod impact;
pub mod openlineage;

pub use centrality::Centrality;
pub use graph::{ColumnLink, Flow, Graph, Node, NodeKind, Relation};
pub use impact::Affected;

//! Where a tenant's data comes from and goes to, and the catalog of it.

mod catalog;
mod dcat;
mod fair;
mod graph;
mod impact;
mod jobs;
mod joins;
mod product;
mod purity;
mod tables;
mod trace;

pub use catalog::{Entry, Search};
pub use graph::Lineage;
pub use impact::{Impact, IncidentDetail};
pub(crate) use jobs::Jobs;
pub use joins::JoinForecast;
pub use product::Product;
pub(crate) use tables::TABLES;
pub use trace::{Trace, TraceRequest, TraceStep};

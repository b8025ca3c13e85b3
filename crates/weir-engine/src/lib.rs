//! The use cases. Each is a method of a [`Session`], which belongs to one tenant and has one role.

mod access;
mod amend;
mod apply;
mod backup;
mod declared;
mod describe;
mod engine;
mod entities;
mod inbound;
mod lineage;
mod monitors;
mod outbound;
mod partners;
mod pipelines;
mod query;
mod records;
mod registry;
mod runner;
mod saved;
mod steps;
mod system_streams;
mod templates;
mod tenant;
mod tokens;

pub use access::{Role, Session};
pub use amend::Amendment;
pub use apply::{Action, Applied, Resource};
pub use declared::{Kind, ResourceChange, kind_in};
pub use describe::{StreamDetail, StreamInfo};
pub use engine::{DEFAULT_TENANT, Engine, EngineOptions};
pub use inbound::{Fate, LinesWritten, Published, SourceInfo, SourceTest};
pub use lineage::{
    Entry, Impact, IncidentDetail, JoinForecast, Lineage, Product, Search, Trace, TraceRequest, TraceStep,
};
pub use monitors::{Status, StreamState, StreamStatus};
pub use outbound::{ConnectorInfo, ConnectorState};
pub use partners::PartnerScore;
pub use pipelines::{PipelineInfo, PipelineState, Refusal};
pub use records::Event;
pub use saved::{NewLink, QueryLink, SavedQuery};
pub use steps::{Difference, StreamChange};
pub use templates::TemplateInfo;
pub use tokens::{NewToken, TokenInfo};

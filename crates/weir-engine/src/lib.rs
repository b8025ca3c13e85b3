//! The use cases. Each is a method of a [`Session`], which belongs to one tenant and has one role.

mod access;
mod apply;
mod backup;
mod describe;
mod engine;
mod query;
mod records;
mod runner;
mod tenant;

pub use access::{Role, Session};
pub use apply::{Action, Applied, Difference, Resource, StreamChange};
pub use describe::{StreamDetail, StreamInfo};
pub use engine::{DEFAULT_TENANT, Engine, EngineOptions};
pub use records::Event;

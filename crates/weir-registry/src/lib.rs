//! The Confluent schema registry API, and the messages that name its schemas.
//!
//! A [`Registry`] is one tenant's subjects, in memory; whoever holds it stores what it says has changed. A [`Reader`]
//! turns framed messages into JSON and a [`Writer`] does the reverse, each with Weir's registry or any other behind an
//! [`Endpoint`].

mod api;
mod avro;
mod client;
mod contracts;
mod fault;
mod json_schema;
pub mod logical;
mod protobuf;
mod registry;
mod rendered;
mod schema;
mod wire;

pub use api::{Access, Call, ROUTES};
pub use client::Endpoint;
pub use contracts::Revision;
pub use fault::Fault;
pub use registry::Registry;
pub use rendered::plain_json;
pub use schema::Kind;
pub use wire::{Reader, Writer, is_framed};

pub const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

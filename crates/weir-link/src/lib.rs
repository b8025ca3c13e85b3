//! Joins streams to entities.
//!
//! - A [`Copier`] gives records their context, and a [`Registrar`] makes the entities that they name.
//! - [`Gates`] hold NGSI writes to the contracts of bound streams, and make records of them.
//! - A [`Follower`] takes a bound stream's other records to their entities.
//! - A [`Reflector`] shows each series' quality on its entity.
//!
//! Only what a client writes passes the gates. So nothing that Weir writes to an entity becomes a record, and nothing loops.

mod announced;
mod binding;
mod copier;
mod follower;
mod gates;
mod kind;
mod place;
mod recording;
mod reflector;
mod registrar;

pub use announced::Device;
pub use copier::Copier;
pub use follower::Follower;
pub use gates::{Bound, Gates};
pub use kind::Kind;
pub use place::Reached;
pub use reflector::{DATA_QUALITY, Downstream, Reflector};
pub use registrar::Registrar;

/// Before the name of the token, in the `_producer` of a record that an NGSI write made.
const NGSI: &str = "ngsi:";
/// No other write to entities runs during one transaction.
const ROWS_PER_TRANSACTION: usize = 1000;

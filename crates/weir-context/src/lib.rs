//! Entities, as a projection of their changes.
//!
//! Every write is a [`Change`], which becomes a [`Record`] in a [`Journal`]. The [`Store`] shows a change once it is
//! durable, and history and notifications are read from the same records.

mod ages;
mod change;
mod checkpoint;
mod datum;
mod entity;
mod history;
mod interest;
mod journal;
mod name;
mod projection;
pub mod query;
mod store;
mod terms;
#[cfg(test)]
mod tests;
mod time;
mod transaction;
pub mod vocabulary;

pub use ages::Concerns;
pub use change::{Change, Fragment, Op};
pub use datum::Datum;
pub use entity::{Attribute, Entity, Fate, IS_SILENT, Kind, Members, OWN_DATASETS};
pub use history::Evolution;
pub use interest::{Event, Interest, Trigger, Watch};
pub use journal::{Journal, Mark, Record, Records};
pub use name::Name;
pub use store::Store;
pub use terms::Terms;
pub use time::Time;
pub use transaction::{Guard, Transaction};

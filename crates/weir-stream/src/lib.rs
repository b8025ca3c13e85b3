//! Streams: the one path from the gate to a commit, and the one reader over tables and log.
//!
//! A stream is its manifest, which says what the files hold, plus a tail of later commits kept in memory.
//! Locks are taken in this order: `maintenance`, `writer`, `state`.

mod age;
mod archive;
mod backup;
mod cluster;
mod columns;
mod confirm;
pub mod consumer;
mod flush;
mod gather;
mod index;
mod intake;
mod layout;
mod migrate;
mod partners;
mod push;
mod quarantine;
mod read;
mod receipt;
mod references;
mod refusals;
mod replay;
mod retention;
mod retract;
mod shape;
#[cfg(test)]
mod simulation;
mod snapshot;
mod stream;
mod streams;
mod stride;
mod tail;
mod tidy;
mod transaction;
mod trial;
mod upkeep;
mod view;
mod write;

pub use intake::{Content, Durable, Flag, Intake, Item, Message, Remap, SOURCE_MARK, Taking, Verdict};
pub use partners::{Delivery, PARTNER_MARK, RECEIPTS_SCHEMA, Rejected};
pub use push::Push;
pub use read::Cursor;
pub use receipt::{Cause, Receipt, Rejection};
pub use refusals::Refusal;
pub use replay::{Replay, Replayed};
pub use retract::{Retract, Retracted};
pub use snapshot::Snapshot;
pub use stream::{Definition, Stream};
pub use streams::{StreamOptions, Streams};
pub use stride::Stride;
pub use trial::Trial;
pub use view::{View, query_engine};
pub use write::{BACKFILL, Failure, Write};

/// Lets other tasks move to another thread while this one computes. A small job is quicker than the move.
fn compute<T>(is_large: bool, job: impl FnOnce() -> T) -> T {
    if is_large { tokio::task::block_in_place(job) } else { job() }
}

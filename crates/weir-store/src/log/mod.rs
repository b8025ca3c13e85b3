//! The log: the one place where a write becomes durable.
//!
//! - A commit is atomic: after any crash it is there whole, or not at all.
//! - Commits become durable in order, so waiting for one waits for all before it.
//! - A failed write or sync is final. What the disk then holds is unknown until it is read again at start.

mod commit;
mod frame;
mod recovery;
mod segments;
#[cfg(test)]
mod tests;
mod witness;

use async_trait::async_trait;
use weir_core::{Error, Lsn, Result};

pub use self::commit::{Commit, CommitHeader, Counts, Lane, Part, StoredCommit};
pub use self::recovery::{Scan, damaged_segments, scan};
pub use self::segments::{LogOptions, SegmentLog};

#[async_trait]
pub trait Log: Send + Sync {
    /// Queues the commit. If this fails, as for a full disk, nothing was queued.
    fn append(&self, commit: &Commit) -> Result<Lsn>;

    /// Returns once all up to `lsn` would survive a loss of power.
    async fn wait(&self, lsn: Lsn) -> Result<()>;

    fn durable(&self) -> Lsn;

    /// Has later commits go to a new segment, so that all so far can be trimmed.
    fn seal(&self);

    /// Lets go of commits up to `lsn`, which tables now hold.
    fn trim(&self, lsn: Lsn) -> Result<()>;

    /// Returns if the log fails for good.
    async fn failure(&self) -> Error;
}

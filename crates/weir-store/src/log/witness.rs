//! An empty file that is named after the newest durable segment, so that the loss of that segment shows.
//!
//! It is renamed only once the segment is durable, and is not synced for its own sake: one that a crash has left behind
//! names an older segment, and proves less, but nothing false.

use std::io;
use std::path::{Path, PathBuf};

use crate::disk::{Disk, tolerate};

pub(super) const SUFFIX: &str = ".newest";

pub(super) fn path(folder: &Path, base: u64) -> PathBuf {
    folder.join(format!("{base:020}{SUFFIX}"))
}

/// The segment that it names.
#[derive(Debug)]
pub(super) struct Witness(pub Option<u64>);

impl Witness {
    /// The log is sound without it, so a failure costs no write.
    pub fn follow(&mut self, disk: &dyn Disk, folder: &Path, base: u64) {
        let moved = match self.0 {
            Some(earlier) => disk.rename(&path(folder, earlier), &path(folder, base)),
            None => disk.open(&path(folder, base)).map(drop),
        };
        match moved {
            Ok(()) => self.0 = Some(base),
            Err(error) => tracing::warn!(%error, "cannot note which segment of the log is the newest"),
        }
    }

    /// Before the segment at `base` is trimmed.
    pub fn release(&mut self, disk: &dyn Disk, folder: &Path, base: u64) -> io::Result<()> {
        if let Some(named) = self.0.filter(|named| *named <= base) {
            tolerate(io::ErrorKind::NotFound, disk.remove(&path(folder, named)))?;
            disk.sync_dir(folder)?;
            self.0 = None;
        }
        Ok(())
    }
}

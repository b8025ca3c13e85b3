//! Reads the log back. A torn tail is set aside; damage to anything that was known to be durable is refused.

use std::fs;
use std::path::Path;

use weir_core::{Context, Error, ErrorKind, Lsn, Result};

use super::StoredCommit;
use super::frame::*;
use crate::disk::Disk;

/// What reading the log found.
#[derive(Debug, Default)]
pub struct Scan {
    pub commits: u64,
    /// The segments that hold whole commits: where each starts, and where its last commit ends.
    pub(super) kept: Vec<(u64, u64)>,
    /// Later segments, which hold nothing that was acknowledged.
    abandoned: Vec<u64>,
    /// Bytes past the last whole commit, from a write that a crash cut short.
    pub torn: Vec<u8>,
}

/// Hands over each whole commit in order, and changes nothing.
pub fn scan(folder: &Path, visit: &mut dyn FnMut(StoredCommit) -> Result<()>) -> Result<Scan> {
    let mut scan = Scan::default();
    // Where whole commits stop, once they have stopped short.
    let mut broken_at: Option<u64> = None;
    for base in segment_bases(folder)? {
        let path = segment_path(folder, base);
        let bytes = fs::read(&path).context(format_args!("reading {}", path.display()))?;
        let end = scan.kept.last().map(|(_, end)| *end);
        let follows =
            read_segment_header(&bytes)?.is_some_and(|previous_end| end.is_none_or(|end| end == previous_end));
        let mut rest = 0;
        if follows && broken_at.is_none() {
            rest = SEGMENT_HEADER_BYTES;
            while let Some(header) = FrameHeader::read(&bytes[rest..], base + rest as u64).filter(|it| it.length > 0)
                && let Some(payload) = header.payload(&bytes[rest..])
            {
                rest += FRAME_HEADER_BYTES + payload.len();
                visit(StoredCommit::new(Lsn(base + rest as u64), payload)?)?;
                scan.commits += 1;
            }
            scan.kept.push((base, base + rest as u64));
        } else {
            broken_at.get_or_insert(end.unwrap_or(base));
            scan.abandoned.push(base);
        }

        let stop = broken_at.unwrap_or(base + rest as u64);
        let later = memchr::memmem::find_iter(&bytes[rest..], FRAME_MAGIC).map(|at| rest + at);
        if later.filter_map(|at| FrameHeader::read(&bytes[at..], base + at as u64)).any(|header| header.synced > stop) {
            let (first_base, _) = scan.kept.last().copied().unwrap_or((base, 0));
            let is_header = rest == 0 && scan.torn.is_empty() && read_segment_header(&bytes)?.is_none();
            return Err(if is_header {
                damaged(&path, 0)
            } else {
                damaged(&segment_path(folder, first_base), stop - first_base)
            });
        }
        let marker = FrameHeader::read(&bytes[rest..], base + rest as u64).filter(|header| header.length == 0);
        let unread = &bytes[rest + marker.map_or(0, |_| FRAME_HEADER_BYTES)..];
        scan.torn.extend(&unread[..unread.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]);
    }
    Ok(scan)
}

fn damaged(path: &Path, offset: u64) -> Error {
    Error::new(
        ErrorKind::Damaged,
        format!("the log is damaged: the frame at byte {offset} of {} fails its checksum", path.display()),
    )
    .hint("it holds acknowledged records, so Weir will not go on without it; restore the data folder from a backup")
}

fn segment_bases(folder: &Path) -> Result<Vec<u64>> {
    let mut bases = Vec::new();
    for entry in fs::read_dir(folder).context(format_args!("listing {}", folder.display()))? {
        let name = entry.context("listing the log")?.file_name();
        bases.extend(name.to_str().and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok()));
    }
    bases.sort_unstable();
    Ok(bases)
}

impl Scan {
    /// Makes the files say just what was read, durably: after `kill -9` they may be only in the page cache.
    pub(super) fn settle(&self, disk: &dyn Disk, folder: &Path) -> std::io::Result<()> {
        if !self.torn.is_empty() {
            let path = folder.join(format!("set-aside-{}.bin", weir_core::clock::now_micros()));
            disk.replace(&path, &self.torn)?;
            let (bytes, file) = (self.torn.len(), path.display());
            tracing::warn!(bytes, %file, "set aside the end of the log, which a crash cut short before it was acknowledged");
        }
        for base in self.abandoned.iter().rev() {
            disk.remove(&segment_path(folder, *base))?;
        }
        for (base, end) in &self.kept {
            let file = disk.open(&segment_path(folder, *base))?;
            file.sync()?;
            file.write_at(
                &FrameHeader { position: *end, synced: *end, ..FrameHeader::default() }.encode(),
                end - base,
            )?;
            file.truncate(end - base + FRAME_HEADER_BYTES as u64)?;
            file.sync()?;
        }
        disk.sync_dir(folder)
    }
}

//! Reads the log back. A torn tail is set aside; damage to anything that was known to be durable is refused.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use weir_core::{Context, Error, ErrorKind, Lsn, Result};

use super::frame::*;
use super::{StoredCommit, witness};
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
    /// The furthest position that a frame says was durable.
    synced: u64,
    /// The segment at which reading had to stop, and what is wrong with it.
    damage: Option<(u64, String)>,
    /// The segments that witnesses name. A crash during a rename can leave two.
    pub(super) witnessed: Vec<u64>,
}

/// Hands over each whole commit in order, and changes nothing.
pub fn scan(folder: &Path, visit: &mut dyn FnMut(StoredCommit) -> Result<()>) -> Result<Scan> {
    // First, since a running server renames it only to a segment that is there.
    let witnessed = bases_named(folder, witness::SUFFIX)?;
    let bases = bases_named(folder, ".log")?;
    let mut scan = Scan { witnessed, ..scan_until_damage(folder, &bases, visit)? };
    if let Some(newest) = scan.witnessed.last().filter(|newest| Some(*newest) > bases.last()) {
        scan.damage.get_or_insert((*newest, "is missing".to_owned()));
    }
    let Some((base, fault)) = &scan.damage else { return Ok(scan) };
    let message = format!("the log is damaged: {} {fault}", segment_path(folder, *base).display());
    Err(Error::new(ErrorKind::Damaged, message).hint(
        "it holds acknowledged records, so Weir will not go on without it; restore the data folder from a backup",
    ))
}

/// Every damaged segment, and what is wrong with it.
pub fn damaged_segments(folder: &Path) -> Result<Vec<(PathBuf, String)>> {
    let (mut bases, mut found) = (bases_named(folder, ".log")?, Vec::new());
    while let Some((base, fault)) = scan_until_damage(folder, &bases, &mut |_| Ok(()))?.damage {
        bases.retain(|later| *later > base);
        found.push((segment_path(folder, base), fault));
    }
    Ok(found)
}

fn scan_until_damage(folder: &Path, bases: &[u64], visit: &mut dyn FnMut(StoredCommit) -> Result<()>) -> Result<Scan> {
    let mut scan = Scan::default();
    // Where whole commits stop, once they have stopped short.
    let mut broken_at: Option<u64> = None;
    for &base in bases {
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
                scan.synced = scan.synced.max(header.synced);
            }
            scan.kept.push((base, base + rest as u64));
        } else {
            broken_at.get_or_insert(end.unwrap_or(base));
            scan.abandoned.push(base);
        }

        let stop = broken_at.unwrap_or(base + rest as u64);
        let later = memchr::memmem::find_iter(&bytes[rest..], FRAME_MAGIC).map(|at| rest + at);
        if later.filter_map(|at| FrameHeader::read(&bytes[at..], base + at as u64)).any(|header| header.synced > stop) {
            let (last_base, _) = scan.kept.last().copied().unwrap_or((base, 0));
            scan.damage = Some(match (rest == 0 && scan.torn.is_empty(), read_segment_header(&bytes)?) {
                (true, None) => (base, "has a header that fails its checksum".to_owned()),
                _ if scan.kept.is_empty() => (bases[0], "has lost its header".to_owned()),
                (true, Some(_)) => (last_base, "ends early, or the segment after it is missing".to_owned()),
                (false, _) => (last_base, format!("has a frame at byte {} that fails its checksum", stop - last_base)),
            });
            break;
        }
        let marker = FrameHeader::read(&bytes[rest..], base + rest as u64).filter(|header| header.length == 0);
        scan.synced = scan.synced.max(marker.map_or(0, |marker| marker.synced));
        let unread = &bytes[rest + marker.map_or(0, |_| FRAME_HEADER_BYTES)..];
        scan.torn.extend(&unread[..unread.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]);
    }
    Ok(scan)
}

fn bases_named(folder: &Path, suffix: &str) -> Result<Vec<u64>> {
    let mut bases = Vec::new();
    for entry in fs::read_dir(folder).context(format_args!("listing {}", folder.display()))? {
        let name = entry.context("listing the log")?.file_name();
        bases.extend(name.to_str().and_then(|name| name.strip_suffix(suffix)?.parse::<u64>().ok()));
    }
    bases.sort_unstable();
    Ok(bases)
}

impl Scan {
    /// Makes the files say just what was read, durably: after `kill -9` they may be only in the page cache.
    pub(super) fn settle(&self, disk: &dyn Disk, folder: &Path) -> io::Result<()> {
        if !self.torn.is_empty() {
            self.set_aside(disk, folder)?;
        }
        for base in self.abandoned.iter().rev() {
            disk.remove(&segment_path(folder, *base))?;
        }
        for base in self.witnessed.iter().rev().skip(1) {
            disk.remove(&witness::path(folder, *base))?;
        }
        for &(base, end) in &self.kept {
            let path = segment_path(folder, base);
            let file = disk.open(&path)?;
            // After a failed sync, Linux keeps the pages readable and calls them clean. Only a new write saves them.
            let unsure = self.synced.clamp(base, end) - base;
            let mut bytes = vec![0; (end - base - unsure) as usize];
            fs::File::open(&path)?.read_exact_at(&mut bytes, unsure)?;
            file.write_at(&bytes, unsure)?;
            file.sync()?;
            let marker = FrameHeader { position: end, synced: end, ..FrameHeader::default() };
            file.write_at(&marker.encode(), end - base)?;
            file.truncate(end - base + FRAME_HEADER_BYTES as u64)?;
            file.sync()?;
        }
        disk.sync_dir(folder)
    }

    /// Nobody was promised these bytes, so a disk with no room for them does not stop the start.
    fn set_aside(&self, disk: &dyn Disk, folder: &Path) -> io::Result<()> {
        const WHAT: &str = "the end of the log, which a crash cut short before it was acknowledged";
        let (path, bytes) = (folder.join(format!("set-aside-{}.bin", weir_core::clock::now_micros())), self.torn.len());
        match disk.replace(&path, &self.torn) {
            Ok(()) => tracing::warn!(bytes, file = %path.display(), "set aside {WHAT}"),
            Err(error) if error.kind() == io::ErrorKind::StorageFull => tracing::warn!(bytes, "no room to keep {WHAT}"),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

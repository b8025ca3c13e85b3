//! Every change to local files goes through [`Disk`], so that tests can lose power or fail at any step.
//! Reading needs no such seam.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub trait Disk: Debug + Send + Sync {
    /// Opens a file for writing, and makes it if need be. Its name is durable only after `sync_dir`.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    fn free_bytes(&self, path: &Path) -> io::Result<u64>;
}

pub trait DiskFile: Debug + Send + Sync {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Claims the space now, so that later writes to it cannot find the disk full.
    fn allocate(&self, length: u64) -> io::Result<()>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// Marks a file that is still being written. Object stores leave such names out of their listings.
pub(crate) const UNFINISHED: &str = "#1";

pub(crate) fn tolerate(harmless: io::ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

impl dyn Disk + '_ {
    /// Makes the folder and its parents, durably.
    pub fn ensure_dir(&self, path: &Path) -> io::Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        match fs::read_dir(path).map(|mut entries| entries.next()) {
            // Nothing goes into a folder until its name is durable. An empty one may be a crash's, or another thread's.
            Ok(Some(_)) => return Ok(()),
            Ok(None) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.ensure_dir(parent)?;
                tolerate(io::ErrorKind::AlreadyExists, self.create_dir(path))?;
            }
            Err(error) => return Err(error),
        }
        self.sync_dir(parent)
    }

    /// After a crash, the file holds all of `bytes` or what it held before.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        self.ensure_dir(folder)?;
        let mut unfinished = path.as_os_str().to_owned();
        unfinished.push(UNFINISHED);
        let unfinished = PathBuf::from(unfinished);
        let write = |file: Arc<dyn DiskFile>| {
            file.truncate(0)?;
            file.write_at(bytes, 0)?;
            file.sync()?;
            self.rename(&unfinished, path)
        };
        // Half a file only takes room from the next attempt.
        self.open(&unfinished).and_then(write).inspect_err(|_| _ = self.remove(&unfinished))?;
        self.sync_dir(folder)
    }
}

#[derive(Debug)]
pub struct LocalDisk;

impl Disk for LocalDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(File::options().write(true).create(true).truncate(false).open(path)?))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let space = rustix::fs::statvfs(path)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }
}

impl DiskFile for File {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, length) {
            // Copy-on-write file systems cannot promise space; the check of free bytes is all there is.
            Err(rustix::io::Errno::OPNOTSUPP) => self.set_len(length),
            outcome => Ok(outcome?),
        }
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

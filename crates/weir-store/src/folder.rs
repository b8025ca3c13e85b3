//! The data folder: its layout, its format and its lock.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use weir_core::{Context, Error, ErrorKind, Result};

use crate::disk::{Disk, LocalDisk};

pub(crate) const FORMAT: u32 = 1;
/// In place of the format, until a restore has ended.
pub(crate) const RESTORING: &str = "restoring";
pub(crate) const FORMAT_FILE: &str = "FORMAT";
pub const CATALOG_FILE: &str = "catalog.sqlite";
pub const LOG_FOLDER: &str = "log";
pub const TABLES_FOLDER: &str = "tables";

/// Held for as long as this process may write to the folder.
#[derive(Debug)]
pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    pub fn lock(path: &Path) -> Result<Self> {
        let cannot = format!("cannot use the data folder {}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).or_invalid(&cannot)?;
        let path = path.canonicalize().or_invalid(&cannot)?;
        let lock = File::create(path.join("lock")).or_invalid(&cannot)?;
        if let Err(error) = lock.try_lock() {
            return match error {
                TryLockError::WouldBlock => {
                    Err(Error::new(ErrorKind::Conflict, format!("{cannot}: another Weir has locked it"))
                        .hint("stop that one, or choose another folder with --data"))
                }
                TryLockError::Error(cause) => Err(cause).or_invalid(&cannot),
            };
        }
        let folder = Self { path, _lock: lock };
        match fs::read_to_string(folder.path.join(FORMAT_FILE)) {
            Ok(text) => check_folder_format(&text)?,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => folder.initialise().or_invalid(&cannot)?,
            Err(error) => return Err(error).or_invalid(&cannot),
        }
        Ok(folder)
    }

    fn initialise(&self) -> std::io::Result<()> {
        // The default folder lies in a project that is kept in git, and holds a token.
        if self.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(".weir")) {
            fs::write(self.path.join(".gitignore"), "*\n")?;
        }
        // The folders further up may be new too. One that cannot be synced is not ours, and so is not new.
        let mut above = self.path.ancestors().skip(1).map(|parent| LocalDisk.sync_dir(parent));
        above.next().transpose()?;
        above.for_each(drop);
        self.mark(FORMAT)
    }

    pub(crate) fn mark(&self, format: impl std::fmt::Display) -> std::io::Result<()> {
        let disk: &dyn Disk = &LocalDisk;
        disk.replace(&self.path.join(FORMAT_FILE), format!("{format}\n").as_bytes())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn catalog(&self) -> PathBuf {
        self.path.join(CATALOG_FILE)
    }
}

pub(crate) fn check_folder_format(text: &str) -> Result<()> {
    if text.trim() == RESTORING {
        return Err(Error::new(ErrorKind::Damaged, "a restore into the data folder did not finish")
            .hint("empty the folder, and restore again"));
    }
    crate::check_format("the data folder", text.trim().parse().unwrap_or(0), FORMAT)
}

//! The files of a folder. Links are not followed, since one could lead out of what is granted.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use walkdir::{DirEntry, WalkDir};
use weir_core::{Context, Error, ErrorKind, Result, text};

const MOST_ENTRIES: usize = 200_000;
const MOST_DEPTH: usize = 8;

/// Changes whenever the file may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    identity: (u64, u64),
    pub bytes: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { identity: (file.dev(), file.ino()), bytes: file.len(), modified, changed }
    }
}

pub(super) struct Listed {
    /// Its path within the folder.
    pub name: String,
    path: PathBuf,
    pub stamp: Stamp,
    /// A rotated file and the next are often written in the same tick of the clock.
    born: Option<std::time::SystemTime>,
}

impl Listed {
    /// `None` if it is gone, or another file has its name by now.
    pub fn open(&self) -> Result<Option<File>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::open(&self.path, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            opened => File::from(opened.map_err(std::io::Error::from).or_invalid("cannot open it")?),
        };
        let stamp = Stamp::of(&file.metadata().or_invalid("cannot open it")?);
        Ok((stamp.identity == self.stamp.identity && stamp.bytes >= self.stamp.bytes).then_some(file))
    }
}

/// Those that have something in them, oldest first, and why some folders below could not be listed.
pub(super) fn list(folder: &Path, pattern: &glob::Pattern) -> Result<(Vec<Listed>, Vec<Error>)> {
    // Uploads in progress often have such names, and so has Weir's own data.
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let levels = pattern.as_str().split('/').count();
    let depth = if pattern.as_str().contains("**") { MOST_DEPTH } else { levels };
    let options = glob::MatchOptions { require_literal_separator: true, case_sensitive: false, ..Default::default() };
    let (mut files, mut faults) = (Vec::new(), Vec::new());
    for (count, entry) in WalkDir::new(folder).max_depth(depth).into_iter().filter_entry(is_shown).enumerate() {
        if count > MOST_ENTRIES {
            let message = format!("the folder has more than {} entries", text::grouped(MOST_ENTRIES as u64));
            return Err(Error::new(ErrorKind::TooLarge, message).hint("move those that were read elsewhere"));
        }
        let entry = match entry {
            Ok(entry) if entry.depth() == 0 && !folder.is_dir() => {
                return Err(Error::invalid("`folder` is not a folder"));
            }
            Ok(entry) => entry,
            Err(error) if error.depth() == 0 => return Err(Error::invalid(format!("cannot list the folder: {error}"))),
            Err(error) => {
                faults.push(Error::invalid(error.to_string()));
                continue;
            }
        };
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy().into_owned();
        if entry.file_type().is_file()
            && pattern.matches_with(&name, options)
            && let Some(metadata) = entry.metadata().ok().filter(|it| it.len() > 0)
        {
            files.push(Listed {
                name,
                path: entry.into_path(),
                stamp: Stamp::of(&metadata),
                born: metadata.created().ok(),
            });
        }
    }
    files.sort_by(|a, b| (a.stamp.modified, a.born, &a.name).cmp(&(b.stamp.modified, b.born, &b.name)));
    Ok((files, faults))
}

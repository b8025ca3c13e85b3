//! Where things are kept. The log, the catalog and table storage each stand behind a trait.

pub mod backup;
pub mod catalog;
pub mod disk;
pub mod doctor;
mod folder;
pub mod log;
pub mod table;

pub use folder::{CATALOG_FILE, DataFolder, LOG_FOLDER, TABLES_FOLDER};

use weir_core::{Error, ErrorKind, Result};

/// What a sender is told when there is no room for its request.
pub fn disk_full() -> Error {
    Error::new(ErrorKind::DiskFull, "the server's disk is full, so nothing was stored")
        .hint("send it again once there is room; queries still work")
}

/// Refuses what a later release wrote, so that it is never misread.
fn check_format(what: &str, found: u32, known: u32) -> Result<()> {
    if found == known {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Damaged, format!("{what} has format {found}, and this Weir reads format {known}"))
        .hint("use the release that wrote it, or a later one"))
}

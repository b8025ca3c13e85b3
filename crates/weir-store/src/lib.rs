//! Where things are kept. The log, the catalog and table storage each stand behind a trait.

pub mod catalog;
pub mod disk;
mod folder;
pub mod log;
pub mod table;

pub use folder::DataFolder;

use weir_core::{Error, ErrorKind, Result};

/// Refuses what a later release wrote, so that it is never misread.
fn check_format(what: &str, found: u32, known: u32) -> Result<()> {
    if found == known {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Damaged, format!("{what} has format {found}, and this Weir reads format {known}"))
        .hint("use the release that wrote it, or a later one"))
}

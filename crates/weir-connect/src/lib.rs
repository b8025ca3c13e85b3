//! Data that lives outside Weir: S3 objects, Delta tables and PostgreSQL tables.
//!
//! Each is copied to a temporary file. A check may read its input twice and must see the same rows both times, and
//! a slow reader then holds no transaction open.

pub mod delta;
pub mod postgres;
pub mod s3;
mod scratch;

use std::fs::File;
use std::time::Duration;

use tempfile::{NamedTempFile, TempPath};
use weir_core::{Context, Error, Result};
use weir_format::Format;

pub use self::scratch::table_after;

const COPYING: &str = "copying it to a temporary file";
const PATIENCE: Duration = Duration::from_secs(60);

/// The file goes when this is dropped.
#[derive(Debug)]
pub struct LocalCopy {
    /// Where it came from. This never holds a password.
    pub name: String,
    pub path: TempPath,
    /// For a table, the format that its rows were written in. `None` for bytes that were copied as they are.
    pub format: Option<Format>,
}

impl LocalCopy {
    pub fn create(name: String, format: Option<Format>) -> Result<(File, Self)> {
        let (file, path) = NamedTempFile::new().context("making a temporary file")?.into_parts();
        Ok((file, Self { name, path, format }))
    }
}

/// Whether a path has a part such as `_SUCCESS` or `.crc`, which table writers leave beside their data.
pub fn is_bookkeeping(path_in_folder: &str) -> bool {
    path_in_folder.split('/').any(|part| part.starts_with(['_', '.']) && !part.contains('='))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("starting to connect")?.block_on(work)
}

/// For steps that a healthy server takes at once.
async fn promptly<T>(step: impl Future<Output = T>) -> Result<T> {
    let silence = |_| Error::invalid(format!("the server did not answer for {} s", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, step).await.map_err(silence)
}

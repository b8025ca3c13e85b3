//! The table files as SQL reads them. It takes parts of a file, which the manifest's checksum cannot vouch for, so
//! the whole file is checked the first time that this process reads any of it.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::*;
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use super::synced_store::unsupported;
use super::{DataFile, damaged_file};

const PIECE_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct CheckedStore {
    pub unchecked: Arc<dyn ObjectStore>,
    expected: RwLock<HashMap<Path, Arc<Expected>>>,
}

#[derive(Debug)]
struct Expected {
    bytes: u64,
    checksum: u32,
    passed: OnceCell<()>,
}

impl CheckedStore {
    pub fn new(unchecked: Arc<dyn ObjectStore>) -> Self {
        Self { unchecked, expected: RwLock::default() }
    }

    pub fn expect(&self, path: Path, file: &DataFile) {
        let expected = Expected { bytes: file.bytes, checksum: file.checksum, passed: OnceCell::new() };
        self.expected.write().insert(path, Arc::new(expected));
    }

    pub fn forget(&self, path: &Path) {
        self.expected.write().remove(path);
    }

    async fn check(&self, path: &Path) -> Result<()> {
        let damaged = |how| Error::Generic { store: "table", source: damaged_file(path, how).into() };
        let expected = self.expected.read().get(path).cloned().ok_or_else(|| damaged("has been removed"))?;
        let read_whole = || async {
            let mut hasher = crc32fast::Hasher::new();
            for start in (0..expected.bytes).step_by(PIECE_BYTES as usize) {
                hasher.update(&self.unchecked.get_range(path, start..expected.bytes.min(start + PIECE_BYTES)).await?);
            }
            if hasher.finalize() == expected.checksum { Ok(()) } else { Err(damaged("fails its checksum")) }
        };
        expected.passed.get_or_try_init(read_whole).await.copied()
    }
}

impl fmt::Display for CheckedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.unchecked.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for CheckedStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.check(location).await?;
        self.unchecked.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.check(location).await?;
        self.unchecked.get_ranges(location, ranges).await
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(unsupported("writing from SQL"))
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(unsupported("writing from SQL"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported("writing from SQL"))
    }

    fn delete_stream(&self, _: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        stream::iter([Err(unsupported("deleting from SQL"))]).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([Err(unsupported("listing from SQL"))]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(unsupported("listing from SQL"))
    }
}

//! The table files as SQL reads them. It takes parts of a file, which the manifest's checksum cannot vouch for, so
//! the whole file is checked the first time that this process reads any of it. The archive checks its parts itself.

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
use super::{Archive, DataFile, damaged_file};

const PIECE_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct CheckedStore {
    pub unchecked: Arc<dyn ObjectStore>,
    pub archive: Option<Arc<Archive>>,
    expected: RwLock<HashMap<Path, Arc<Expected>>>,
}

#[derive(Debug)]
struct Expected {
    file: DataFile,
    passed: OnceCell<()>,
}

impl CheckedStore {
    pub fn new(unchecked: Arc<dyn ObjectStore>, archive: Option<Arc<Archive>>) -> Self {
        Self { unchecked, archive, expected: RwLock::default() }
    }

    pub fn archive(&self) -> weir_core::Result<&Arc<Archive>> {
        self.archive.as_ref().ok_or_else(|| weir_core::Error::invalid("a file is archived, and no archive is given"))
    }

    pub fn expect(&self, path: Path, file: &DataFile) {
        if self.expected.read().get(&path).is_none_or(|known| known.file != *file) {
            self.expected.write().insert(path, Arc::new(Expected { file: file.clone(), passed: OnceCell::new() }));
        }
    }

    /// Where the file is now, if it has moved since a snapshot named it.
    pub fn latest(&self, path: &Path) -> Option<DataFile> {
        self.expected.read().get(path).map(|known| known.file.clone())
    }

    /// Unless it is the other copy that is in use.
    pub fn forget(&self, path: &Path, is_archived: bool) {
        let mut expected = self.expected.write();
        if expected.get(path).is_some_and(|known| known.file.archived.is_some() == is_archived) {
            expected.remove(path);
        }
    }

    fn expected(&self, path: &Path) -> Result<Arc<Expected>> {
        self.expected.read().get(path).cloned().ok_or_else(|| wrapped(damaged_file(path, "has been removed")))
    }

    async fn check(&self, path: &Path, Expected { file, passed }: &Expected) -> Result<()> {
        let read_whole = || async {
            let mut hasher = crc32fast::Hasher::new();
            for start in (0..file.bytes).step_by(PIECE_BYTES as usize) {
                hasher.update(&self.unchecked.get_range(path, start..file.bytes.min(start + PIECE_BYTES)).await?);
            }
            let is_sound = hasher.finalize() == file.checksum;
            if is_sound { Ok(()) } else { Err(wrapped(damaged_file(path, "fails its checksum"))) }
        };
        passed.get_or_try_init(read_whole).await.copied()
    }
}

fn wrapped(error: weir_core::Error) -> Error {
    Error::Generic { store: "table", source: error.into() }
}

impl fmt::Display for CheckedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.unchecked.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for CheckedStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let size = self.expected(location)?.file.bytes;
        let range = options.range.map_or(Ok(0..size), |range| range.as_range(size));
        let range = range.map_err(|cause| Error::Generic { store: "table", source: cause.into() })?;
        let parts = self.get_ranges(location, std::slice::from_ref(&range)).await?;
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter(parts).map(Ok).boxed()),
            meta: ObjectMeta {
                location: location.clone(),
                last_modified: Default::default(),
                size,
                e_tag: None,
                version: None,
            },
            range,
            attributes: Attributes::new(),
        })
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let expected = self.expected(location)?;
        if let Some(archived) = &expected.file.archived {
            return self.archive().map_err(wrapped)?.read(&expected.file, archived, ranges).await.map_err(wrapped);
        }
        self.check(location, &expected).await?;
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

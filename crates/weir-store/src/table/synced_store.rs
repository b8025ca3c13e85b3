//! Local files as an object store whose writes are durable. `LocalFileSystem` alone never syncs.

use std::fmt;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::*;

use crate::disk::{Disk, tolerate};

/// Reading this much takes less time than handing the job to another thread.
const SMALL_READ_BYTES: u64 = 256 << 10;

#[derive(Debug, Clone)]
pub(super) struct SyncedStore {
    disk: Arc<dyn Disk>,
    reader: LocalFileSystem,
}

impl SyncedStore {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, reader: LocalFileSystem::new() }
    }

    async fn change(
        &self,
        location: &Path,
        change: impl FnOnce(&dyn Disk, &std::path::Path) -> std::io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let (disk, path) = (self.disk.clone(), self.reader.path_to_filesystem(location)?);
        tokio::task::spawn_blocking(move || change(&*disk, &path)).await?.map_err(|cause| match cause.kind() {
            std::io::ErrorKind::AlreadyExists => {
                Error::AlreadyExists { path: location.to_string(), source: cause.into() }
            }
            _ => Error::Generic { store: "local disk", source: cause.into() },
        })
    }
}

pub(super) fn unsupported(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.to_owned(), implementer: "Weir's table storage".to_owned() }
}

impl fmt::Display for SyncedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("local disk")
    }
}

#[async_trait]
impl ObjectStore for SyncedStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let write = move |disk: &dyn Disk, path: &std::path::Path| match options.mode {
            // The data folder's lock leaves one writer, so looking first is enough.
            PutMode::Create if path.exists() => Err(std::io::ErrorKind::AlreadyExists.into()),
            PutMode::Update(_) => Err(std::io::ErrorKind::Unsupported.into()),
            _ => disk.replace(path, &Bytes::from(payload)),
        };
        self.change(location, write).await.map(|()| PutResult { e_tag: None, version: None })
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(unsupported("multipart upload"))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.reader.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().map(|range| range.end - range.start).sum::<u64>() > SMALL_READ_BYTES {
            return self.reader.get_ranges(location, ranges).await;
        }
        let failed = |cause: std::io::Error| Error::Generic { store: "local disk", source: cause.into() };
        let file = std::fs::File::open(self.reader.path_to_filesystem(location)?).map_err(failed)?;
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        };
        ranges.iter().map(read).collect::<std::io::Result<_>>().map_err(failed)
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        // As in any object store, what is not there counts as deleted.
        let remove =
            |disk: &dyn Disk, path: &std::path::Path| tolerate(std::io::ErrorKind::NotFound, disk.remove(path));
        let delete = move |location: Path| {
            let store = store.clone();
            async move { store.change(&location, remove).await.map(|()| location) }
        };
        locations.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported("copy"))
    }
}

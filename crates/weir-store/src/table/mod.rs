//! Tables: Parquet files in an object store.
//!
//! A stream's manifest names the files of all its lanes, so one write commits a flush. The Delta log is published
//! from the manifest, over the same files, for readers outside Weir.

mod archive;
mod checked_store;
mod commit;
mod delta;
mod files;
mod layout;
mod manifest;
mod synced_store;

use std::path::{Path as LocalPath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use url::Url;
use weir_core::{Context, Error, ErrorKind, Result};

pub use self::archive::Archive;
use self::checked_store::CheckedStore;
pub use self::commit::MANIFEST;
pub(crate) use self::delta::DELTA_LOG;
pub use self::files::{FileWriter, read_columns, read_file};
pub use self::layout::{Column, Layout, stored_type};
pub(crate) use self::manifest::alive_in;
pub use self::manifest::{ArchivePlace, Archived, DataFile, LaneState, Live, Manifest, Stretch, positions_of};
use self::synced_store::SyncedStore;
use crate::disk::Disk;

/// The place that holds every stream's files.
#[derive(Debug, Clone)]
pub struct TableStorage {
    /// Takes the whole paths of `url`, as Delta Lake needs.
    rooted: Arc<dyn ObjectStore>,
    url: Url,
    /// Takes paths below `url`, and reads only data files that pass their checksums.
    pub store: Arc<dyn ObjectStore>,
    /// The same as `store`.
    files: Arc<CheckedStore>,
    /// Where `url` is a local folder, in which a crash can leave what an object store never shows.
    local: Option<(Arc<dyn Disk>, PathBuf)>,
}

impl TableStorage {
    pub fn new(rooted: Arc<dyn ObjectStore>, url: Url, archive: Option<Arc<Archive>>) -> Result<Self> {
        let prefix = Path::from_url_path(url.path()).or_invalid(format_args!("cannot keep tables in {url}"))?;
        let files = Arc::new(CheckedStore::new(Arc::new(PrefixStore::new(rooted.clone(), prefix)), archive));
        Ok(Self { store: files.clone(), files, rooted, url, local: None })
    }

    pub fn local(disk: Arc<dyn Disk>, folder: &LocalPath, archive: Option<Arc<Archive>>) -> Result<Self> {
        let url =
            Url::from_directory_path(folder).map_err(|()| Error::internal("the data folder's path is not absolute"))?;
        let storage = Self::new(Arc::new(SyncedStore::new(disk.clone())), url, archive)?;
        Ok(Self { local: Some((disk, folder.to_owned())), ..storage })
    }

    pub fn in_memory() -> Result<Self> {
        let url = Url::parse("memory:///").context("making a table")?;
        Self::new(Arc::new(object_store::memory::InMemory::new()), url, None)
    }

    pub fn archive(&self) -> Option<&Arc<Archive>> {
        self.files.archive.as_ref()
    }

    pub fn table(&self, location: &str) -> Table {
        Table { storage: self.clone(), location: location.to_owned(), uncommitted: Arc::default() }
    }
}

/// One stream's folder.
#[derive(Debug, Clone)]
pub struct Table {
    storage: TableStorage,
    location: String,
    uncommitted: Arc<parking_lot::Mutex<commit::Uncommitted>>,
}

impl Table {
    pub fn location(&self) -> &str {
        &self.location
    }

    /// Where a file of this table is in `TableStorage::store`.
    pub fn path(&self, name: &str) -> Path {
        Path::from(format!("{}/{name}", self.location))
    }

    fn store(&self) -> &dyn ObjectStore {
        &self.storage.files.unchecked
    }

    async fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let path = self.path(name);
        self.store().put(&path, bytes.into()).await.map(drop).context(format_args!("writing {path}"))
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.path(name);
        match async { self.store().get(&path).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            outcome => outcome.map(Some).context(format_args!("reading {path}")),
        }
    }

    /// A data file's bytes, checked against the manifest's record of them.
    pub async fn get_file(&self, file: &DataFile) -> Result<Bytes> {
        let latest = self.storage.files.latest(&self.path(&file.name));
        if let Some(archived) = &latest.as_ref().unwrap_or(file).archived {
            return self.storage.files.archive()?.read_whole(file, archived).await;
        }
        let damaged = |how| damaged_file(self.path(&file.name), how);
        let bytes = self.get(&file.name).await?.ok_or_else(|| damaged("is missing"))?;
        if crc32fast::hash(&bytes) == file.checksum { Ok(bytes) } else { Err(damaged("fails its checksum")) }
    }

    pub fn archive(&self) -> Option<&Arc<Archive>> {
        self.storage.archive()
    }

    /// As far as is known. What can wait does so while the archive is away.
    pub fn can_read(&self, file: &DataFile) -> bool {
        file.archived.is_none() || self.archive().is_some_and(|archive| !archive.is_away())
    }

    /// Where this table's files go in `archive`.
    pub fn place_in(&self, archive: &Archive, manifest: &Manifest) -> ArchivePlace {
        let new = || format!("{}/{}", self.location, uuid::Uuid::new_v4().simple());
        let folder = manifest.archive.as_ref().map_or_else(new, |place| place.folder.clone());
        ArchivePlace { address: archive.address().to_owned(), folder }
    }

    /// Copies a local file to the archive, and gives what a manifest is to say of it.
    pub async fn upload(&self, place: &ArchivePlace, file: &DataFile) -> Result<DataFile> {
        self.storage.files.archive()?.upload(&place.folder, file, self.get_file(file).await?).await
    }

    pub async fn remove_archived(&self, place: &ArchivePlace, name: &str) -> Result<()> {
        self.storage.files.forget(&self.path(name), true);
        self.storage.files.archive()?.remove(&place.folder, name).await
    }

    /// The names of all local files, the Delta log's included.
    pub async fn list(&self) -> Result<Vec<String>> {
        let folder = Path::from(self.location.as_str());
        let names =
            self.store().list(Some(&folder)).map_ok(|it| it.location.as_ref()[folder.as_ref().len() + 1..].to_owned());
        names.try_collect().await.context(format_args!("listing {folder}"))
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        self.storage.files.forget(&self.path(name), false);
        self.store().delete(&self.path(name)).await.context(format_args!("removing {}", self.path(name)))
    }
}

fn damaged_file(path: impl std::fmt::Display, how: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("the table file {path} {how}"))
        .hint("`weir doctor` lists all damage; restore the data folder from a backup")
}

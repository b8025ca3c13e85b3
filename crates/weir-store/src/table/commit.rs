//! Changing a table: new files, then the manifest that names them. One change runs at a time.

use std::io;
use std::path::Path;

use bytes::Bytes;
use weir_core::{Context, ErrorKind, Result};

use super::{DataFile, Manifest, Table};
use crate::disk::{Disk, UNFINISHED, tolerate};

const OWN_FOLDER: &str = "_weir";
pub const MANIFEST: &str = "_weir/manifest.json";

/// What has been done since the last commit that is known to have succeeded.
#[derive(Debug, Default)]
pub(super) struct Uncommitted {
    files: Vec<String>,
    /// A commit that fails may have happened all the same.
    is_in_doubt: bool,
}

impl Table {
    pub async fn manifest(&self) -> Result<Option<Manifest>> {
        let bytes = self.get(MANIFEST).await?;
        bytes.map(|bytes| Manifest::decode(&bytes).map_err(|error| error.within(self.path(MANIFEST)))).transpose()
    }

    /// The manifest, made safe to build on: the process that wrote it may have died before it was durable.
    pub async fn recover(&self) -> Result<Option<Manifest>> {
        self.sync_folder(OWN_FOLDER).await?;
        let manifest = self.manifest().await?;
        manifest
            .iter()
            .flat_map(Manifest::files)
            .for_each(|file| self.storage.files.expect(self.path(&file.name), file));
        Ok(manifest)
    }

    pub async fn put_file(&self, file: &DataFile, bytes: Bytes) -> Result<()> {
        self.uncommitted.lock().files.push(file.name.clone());
        self.storage.files.expect(self.path(&file.name), file);
        self.put(&file.name, bytes).await
    }

    /// The commit point of a flush, a compaction or a new generation.
    pub async fn commit(&self, manifest: &Manifest) -> Result<()> {
        self.uncommitted.lock().is_in_doubt = true;
        self.put(MANIFEST, manifest.encode()?.into()).await?;
        *self.uncommitted.lock() = Uncommitted::default();
        manifest.archived_files().for_each(|file| self.storage.files.expect(self.path(&file.name), file));
        Ok(())
    }

    /// Whether storage may hold another manifest than the last that was committed.
    pub fn is_in_doubt(&self) -> bool {
        self.uncommitted.lock().is_in_doubt
    }

    /// Undoes a change that failed. Its files go at once, or each new try on a full disk would take more room.
    pub async fn roll_back(&self, committed: &Manifest) -> Result<()> {
        if self.is_in_doubt() {
            let bytes = Bytes::from(committed.encode()?);
            match self.get(MANIFEST).await? {
                Some(stored) if stored == bytes => self.sync_folder(OWN_FOLDER).await?,
                _ => self.put(MANIFEST, bytes).await?,
            }
        }
        let Uncommitted { files, .. } = std::mem::take(&mut *self.uncommitted.lock());
        for name in files {
            self.remove(&name).await?;
        }
        Ok(())
    }

    /// Removes the local files. If the archive has some too, gives its address, and keeps the manifest that says so.
    pub async fn erase(&self) -> Result<Option<String>> {
        let place = match self.manifest().await {
            Err(error) if error.kind == ErrorKind::Damaged => None,
            manifest => manifest?.and_then(|manifest| manifest.archive),
        };
        for name in self.list().await?.iter().filter(|name| place.is_none() || *name != MANIFEST) {
            self.remove(name).await?;
        }
        self.remove_unfinished().await?;
        self.remove_empty_folders().await.map(|()| place.map(|place| place.address))
    }

    /// Finishes what `erase` left.
    pub async fn erase_archived(&self) -> Result<()> {
        if let Some(place) = self.manifest().await?.and_then(|manifest| manifest.archive) {
            for name in self.storage.files.archive()?.list(&place.folder).await? {
                self.remove_archived(&place, &name).await?;
            }
        }
        self.remove(MANIFEST).await?;
        self.remove_empty_folders().await
    }

    async fn remove_empty_folders(&self) -> Result<()> {
        self.on_local_disk("", "removing", |_, folder| {
            let entries = walkdir::WalkDir::new(folder).contents_first(true).into_iter().flatten();
            entries.for_each(|entry| _ = std::fs::remove_dir(entry.path()));
            Ok(())
        })
        .await
    }

    /// Removes the halves of files that a crash left. No change may be running.
    pub async fn remove_unfinished(&self) -> Result<()> {
        self.on_local_disk("", "clearing", |disk, folder| {
            let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
            let mut unfinished = entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(UNFINISHED));
            unfinished.try_for_each(|entry| disk.remove(entry.path()))
        })
        .await
    }

    /// Makes durable all that can be seen in one of the table's folders.
    pub(super) async fn sync_folder(&self, name: &str) -> Result<()> {
        self.on_local_disk(name, "syncing", |disk, folder| tolerate(io::ErrorKind::NotFound, disk.sync_dir(folder)))
            .await
    }

    async fn on_local_disk(&self, name: &str, doing: &str, job: fn(&dyn Disk, &Path) -> io::Result<()>) -> Result<()> {
        let Some((disk, root)) = self.storage.local.clone() else { return Ok(()) };
        let folder = root.join(&self.location).join(name);
        let done = tokio::task::spawn_blocking(move || job(&*disk, &folder)).await.context(doing)?;
        done.context(format_args!("{doing} {}", self.path(name)))
    }
}

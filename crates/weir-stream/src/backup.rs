//! Streams as of one point in the log, as the files of a data folder that needs no log.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use weir_core::{Error, Result};
use weir_store::TABLES_FOLDER;
use weir_store::table::{MANIFEST, TableStorage};

use crate::{Snapshot, Stream, Streams};

type Files = BoxStream<'static, Result<(String, Bytes)>>;

impl Streams {
    /// Each file with its path. No file is vacuumed until this is dropped.
    pub fn files_to_back_up(&self, mut streams: Vec<Arc<Stream>>) -> Files {
        let pin = self.shared.backups.clone();
        // All at one moment, so that no record is there without the one that it refers to.
        streams.sort_by_cached_key(|stream| stream.definition().id);
        let states: Vec<_> = streams.iter().map(|stream| stream.state.lock()).collect();
        let durable = self.shared.log.durable();
        let snapshots: Vec<_> =
            states.iter().zip(&streams).map(|(state, it)| state.snapshot(&it.table, durable)).collect();
        let release = stream::once(async move { drop(pin) }).filter_map(|()| std::future::ready(None));
        stream::iter(snapshots).then(files_of).try_flatten().chain(release).boxed()
    }
}

/// The tail becomes files in memory, so a backup needs no room on the server's disk.
async fn files_of(snapshot: Snapshot) -> Result<Files> {
    let (stored, scratch) = (snapshot.table.clone(), TableStorage::in_memory()?.table(snapshot.location()));
    let mut manifest = snapshot.commit_to(&scratch).await?;
    let files: Vec<_> = manifest.files().cloned().map(Some).chain([None]).collect();
    // The backup holds the archived files too: the server will remove them from the archive in its own time.
    manifest.archive = None;
    manifest.files_mut().for_each(|file| file.archived = None);
    scratch.commit(&manifest).await?;
    let read = move |file: Option<weir_store::table::DataFile>| {
        let (stored, scratch) = (stored.clone(), scratch.clone());
        async move {
            let name = file.as_ref().map_or(MANIFEST, |file| &file.name);
            let bytes = match (scratch.get(name).await?, &file) {
                (Some(bytes), _) => bytes,
                (None, Some(file)) => stored.get_file(file).await?,
                (None, None) => return Err(Error::internal("a backup's manifest was not written")),
            };
            Ok((format!("{TABLES_FOLDER}/{}", stored.path(name)), bytes))
        }
    };
    Ok(stream::iter(files).then(read).boxed())
}

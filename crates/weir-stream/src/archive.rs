//! Moves files older than the contract's `archiveAfter` to the archive, and removes from it those no longer needed.
//!
//! One task does this for all streams, and holds no lock while it waits for the archive. A file is uploaded and read
//! back, then the manifest says where it is, then the Delta log does, and only then is the local copy vacuumed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use weir_core::{Context, Error, ErrorKind, Result};
use weir_quality::Key;
use weir_store::log::Lane;
use weir_store::table::{Archive, ArchivePlace, DataFile, Live, Manifest, Table};

use crate::tidy::Unused;
use crate::{Stream, Streams};

const FILES_PER_COMMIT: usize = 32;

#[derive(Default)]
pub(crate) struct Archival {
    /// When the stream's files were last looked at.
    pub at: Option<Instant>,
    unused: Unused,
}

impl Streams {
    /// One stream's failure does not stop the others. Safe to drop at any point.
    pub(crate) async fn archive(&self, archive: &Arc<Archive>) -> Result<()> {
        let mut outcome = Ok(());
        for stream in self.all().into_iter().take_while(|_| !archive.is_away()) {
            outcome = outcome.and(stream.archive(archive).await.map_err(|error| error.within(stream.table.location())));
        }
        while let Some(table) = { self.left_in_archive.lock().last().filter(|_| !archive.is_away()).cloned() } {
            table.erase_archived().await.map_err(|error| error.within(table.location()))?;
            self.left_in_archive.lock().retain(|other| other.location() != table.location());
        }
        outcome
    }
}

impl Stream {
    async fn archive(self: &Arc<Self>, archive: &Arc<Archive>) -> Result<()> {
        let Some(due) = self.due_for_archive().await? else { return Ok(()) };
        let manifest = self.state.lock().manifest.clone();
        if manifest.archive.is_none() && due.is_empty() {
            return Ok(());
        }
        // The place is on record before anything is put there, so that no crash leaves a file that nothing knows of.
        let place = self.table.place_in(archive, &manifest);
        if manifest.archive.as_ref() != Some(&place) {
            self.record_archived(&place, Vec::new()).await?;
        }
        let listed = archive.list(&place.folder).await?;
        let mut archived = manifest.archived_files().peekable();
        if archived.peek().is_some() && !archived.any(|file| listed.contains(&file.name)) {
            let message = format!("{} has none of the files that were moved to it, so no more are", place.address);
            return Err(Error::new(ErrorKind::Damaged, message));
        }
        self.index_untimed_keys().await?;
        self.vacuum_archive(&place, listed).await?;
        for files in due.chunks(FILES_PER_COMMIT) {
            let mut uploaded = Vec::new();
            for file in files {
                uploaded.push(self.table.upload(&place, file).await?);
            }
            self.record_archived(&place, uploaded).await?;
            tracing::info!(stream = self.table.location(), files = files.len(), "moved files to the archive");
        }
        Ok(())
    }

    /// The local files that are old enough, if it is time to look. An upsert stream's current rows never are.
    async fn due_for_archive(&self) -> Result<Option<Vec<DataFile>>> {
        let Ok(mut tidiness) = self.maintenance.try_lock() else { return Ok(None) };
        let snapshot = self.snapshot();
        let period = snapshot.definition.gate.object.settings.archive_after;
        let pause = self.shared.options.between_chores(period);
        if tidiness.archival.at.is_some_and(|at| at.elapsed() < pause) || self.state.lock().behind.is_some() {
            return Ok(None);
        }
        tidiness.archival.at = Some(Instant::now());
        let (mut due, is_upsert) = (Vec::new(), snapshot.shape.layout.is_upsert);
        let Some(period) = period else { return Ok(Some(due)) };
        for stretch in snapshot.stretches(Lane::Records).iter().filter(|it| !(is_upsert && it.live == Live::All)) {
            let files = stretch.files().take(if is_upsert { 1 } else { 2 });
            let local: Vec<_> = files.filter(|file| file.archived.is_none()).cloned().collect();
            let is_begun = stretch.history.archived.is_some();
            if !local.is_empty() && (is_begun || snapshot.is_older(stretch, period, &mut tidiness.newest).await?) {
                due.extend(local);
            }
        }
        Ok(Some(due))
    }

    /// Any new record may have such a key, so ingest would otherwise depend on the archive.
    async fn index_untimed_keys(&self) -> Result<()> {
        match self.writer.lock().await.indexes.get_mut(Lane::Records as usize).filter(|index| !index.is_timed()) {
            Some(index) => index.prepare(std::iter::once(Key::untimed(0)), || self.snapshot()).await,
            None => Ok(()),
        }
    }

    /// A file that has been merged away since its upload is left for the vacuum.
    async fn record_archived(self: &Arc<Self>, place: &ArchivePlace, uploaded: Vec<DataFile>) -> Result<()> {
        let (stream, place) = (self.clone(), place.clone());
        let commit = async move {
            let _maintenance = stream.maintenance.lock().await;
            if !stream.shared.is_open(stream.definition().id) {
                return Err(Error::new(ErrorKind::Conflict, "the stream has been deleted"));
            }
            let mut manifest = Manifest { archive: Some(place), ..Manifest::clone(&stream.state.lock().manifest) };
            let mut uploaded: HashMap<_, _> = uploaded.into_iter().map(|file| (file.name, file.archived)).collect();
            for file in manifest.files_mut() {
                file.archived = uploaded.remove(&file.name).unwrap_or(file.archived.take());
            }
            stream.change_table(stream.replace_stretches(manifest)).await
        };
        // A task of its own, so that a stop does not leave it half done.
        tokio::spawn(commit).await.context("committing a table")?
    }

    /// `listed` is from before the lock is taken, so a migration's uploads are either committed by now or not in it.
    async fn vacuum_archive(&self, place: &ArchivePlace, mut listed: HashSet<String>) -> Result<()> {
        let due = {
            let mut tidiness = self.maintenance.lock().await;
            let Some(published) = tidiness.published.clone().filter(|_| !self.table.is_in_doubt()) else {
                return Ok(());
            };
            let manifest = self.state.lock().manifest.clone();
            manifest.archived_files().chain(published.archived_files()).for_each(|file| _ = listed.remove(&file.name));
            tidiness.archival.unused.note(listed);
            tidiness.archival.unused.take_due(&self.shared)
        };
        for name in due {
            self.table.remove_archived(place, &name).await?;
        }
        Ok(())
    }
}

/// Refuses to go on without a table's archived files. Another address will do if it has them all.
pub(crate) async fn check_archive(archive: Option<&Arc<Archive>>, table: &Table, manifest: &Manifest) -> Result<()> {
    let Some(place) = manifest.archive.as_ref().filter(|_| manifest.archived_files().next().is_some()) else {
        return Ok(());
    };
    let problem = match archive {
        None => "no archive is given".to_owned(),
        Some(archive) if archive.address() == place.address => return Ok(()),
        Some(archive) => match archive.list(&place.folder).await {
            Err(error) => error.message,
            Ok(listed) => match manifest.archived_files().find(|file| !listed.contains(&file.name)) {
                Some(lost) => format!("{} lacks {}/{}", archive.address(), place.folder, lost.name),
                None => return Ok(()),
            },
        },
    };
    Err(Error::invalid(format!("{} has files in the archive {}, and {problem}", table.location(), place.address))
        .hint(format!("start with --archive {}, or with the address of a whole copy of it", place.address)))
}

//! Keeps a stream's files few and current, publishes them as a Delta table, and removes those no longer needed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Instant;

use weir_core::{Context, Result};
use weir_store::log::Lane;
use weir_store::table::{DataFile, Live, Manifest, Stretch, Table};

use crate::columns::{keep, positions};
use crate::flush::write_stretch;
use crate::streams::Shared;
use crate::tail::spanning;
use crate::{Snapshot, Stream};

/// Files of about one size are merged this many at a time, so that a row is rewritten only a few times.
const MERGE_WIDTH: usize = 8;
const LARGE_ROWS: u64 = 128 << 10;
const LARGE_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub(crate) struct Tidiness {
    /// The manifest that was last tidied.
    done: Weak<Manifest>,
    at: Option<Instant>,
    /// The manifest that the Delta table is known to follow.
    pub published: Option<Arc<Manifest>>,
    unused: Unused,
    has_runs: bool,
    pub newest: crate::age::Newest,
    pub archival: crate::archive::Archival,
}

/// Files that neither the manifest nor the Delta table names, and since when.
#[derive(Default)]
pub(crate) struct Unused(HashMap<String, Instant>);

impl Unused {
    /// These are all that are unused now.
    pub fn note(&mut self, names: impl IntoIterator<Item = String>) {
        let since = |name: &String| self.0.get(name).copied().unwrap_or_else(Instant::now);
        self.0 = names.into_iter().map(|name| (name.clone(), since(&name))).collect();
    }

    pub fn take_due(&mut self, shared: &Shared) -> Vec<String> {
        let is_backing_up = Arc::strong_count(&shared.backups) > 1;
        let is_due = |since: &Instant| !is_backing_up && since.elapsed() >= shared.options.keep_old_files;
        self.0.extract_if(|_, since| is_due(since)).map(|(name, _)| name).collect()
    }
}

impl Tidiness {
    /// Another contract may have another retention or event time.
    pub fn contract_changed(&mut self) {
        (self.done, self.newest, self.archival.at) = Default::default();
    }
}

impl Stream {
    pub(crate) async fn tidy(&self, at_once: bool) -> Result<()> {
        let mut tidiness = self.maintenance.lock().await;
        let (options, definition, manifest) =
            (&self.shared.options, self.definition(), self.state.lock().manifest.clone());
        let is_changed = !Weak::ptr_eq(&tidiness.done, &Arc::downgrade(&manifest));
        let retention = definition.gate.object.settings.retention;
        // What had to wait for the archive is one of them.
        let has_chores =
            !tidiness.unused.0.is_empty() || tidiness.has_runs || retention.is_some() || manifest.archive.is_some();
        let pause = if is_changed { options.flush_every / 2 } else { options.between_chores(retention) };
        let is_due = (is_changed || has_chores) && (at_once || tidiness.at.is_none_or(|at| at.elapsed() >= pause));
        if !is_due || !self.shared.is_open(definition.id) {
            return Ok(());
        }
        if tidiness.at.replace(Instant::now()).is_none() {
            self.table.remove_unfinished().await?;
        }
        // Each step is tried whatever became of the last: on a full disk, only the final one can make room.
        let is_behind = self.state.lock().behind.is_some();
        let compacted = match is_behind {
            true => self.follow_under(&mut tidiness, definition).await,
            false => self.change_table(self.compact(&mut tidiness)).await,
        };
        let manifest = self.state.lock().manifest.clone();
        let published = self.publish(&manifest, &mut tidiness).await;
        compacted.and(published).and(self.vacuum(&mut tidiness).await)?;
        tidiness.done = Arc::downgrade(&manifest);
        Ok(())
    }

    async fn compact(&self, tidiness: &mut Tidiness) -> Result<()> {
        let stored = || Snapshot { tail: Vec::new(), ..self.snapshot() };
        // Expiry comes first, or old rows would be merged with new ones and kept for as long as those.
        let snapshot = stored();
        let mut kept = Manifest::clone(&snapshot.manifest);
        snapshot.forget_other_files(&mut tidiness.newest);
        snapshot.expire(&mut kept, &mut tidiness.newest).await?;
        self.replace_stretches(kept).await?;

        let snapshot = stored();
        let mut tidied = Manifest::clone(&snapshot.manifest);
        for lane in Lane::ALL {
            tidied.lanes[lane as usize].stretches = snapshot.tidied(lane).await?;
        }
        self.replace_stretches(tidied).await
    }

    /// Commits a manifest that has other files for the same commits.
    pub(crate) async fn replace_stretches(&self, manifest: Manifest) -> Result<()> {
        let before = self.state.lock().manifest.clone();
        let differs = manifest.lanes.iter().zip(&before.lanes).any(|(new, old)| new.stretches != old.stretches);
        if differs || manifest.archive != before.archive {
            self.table.commit(&manifest).await?;
            let mut writer = self.writer.lock().await;
            writer.indexes.iter_mut().zip(&manifest.lanes).for_each(|(index, lane)| index.follow(&lane.stretches));
            self.state.lock().manifest = Arc::new(manifest);
        }
        Ok(())
    }

    /// Then notes the files that nothing names any more, and those that a crash left before their manifest.
    async fn publish(&self, manifest: &Arc<Manifest>, tidiness: &mut Tidiness) -> Result<()> {
        let shape = self.state.lock().shape.clone();
        let shown: Vec<_> = (0..shape.shown(Lane::Records, false)).collect();
        let schema = shape.stored(Lane::Records).project(&shown).context("publishing a table")?;
        tidiness.published = None;
        self.table.publish(&schema, manifest).await?;
        tidiness.published = Some(manifest.clone());
        if self.table.is_in_doubt() {
            return Ok(());
        }
        let used: HashSet<_> = manifest.files().filter(|file| file.archived.is_none()).map(|file| &file.name).collect();
        let is_data = |name: &String| name.rsplit('/').next().is_some_and(|name| name.starts_with("part-"));
        tidiness.unused.note(self.table.list().await?.into_iter().filter(|name| is_data(name) && !used.contains(name)));
        Ok(())
    }

    async fn vacuum(&self, tidiness: &mut Tidiness) -> Result<()> {
        for name in tidiness.unused.take_due(&self.shared) {
            self.table.remove(&name).await?;
        }
        let mut writer = self.writer.lock().await;
        let wanted: HashSet<_> = writer.indexes.iter_mut().flat_map(|index| index.shed_runs()).collect();
        let is_unwanted = |path: &_| !writer.indexes.is_empty() && !wanted.contains(path);
        tidiness.has_runs = self.shared.remove_runs(self.definition().id, is_unwanted)?;
        Ok(())
    }
}

impl Snapshot {
    /// The lane's stretches with small neighbours merged, and no dead row in a live file.
    async fn tidied(&self, lane: Lane) -> Result<Vec<Stretch>> {
        let (mut stretches, dead) = (self.stretches(lane).to_vec(), self.dead(lane));
        while let Some(run) = mergeable(&stretches, &self.table) {
            let mut readers = Vec::new();
            for stretch in &stretches[run.clone()] {
                readers.push(self.open(lane, &stretch.history).await?);
            }
            let offsets = spanning(&stretches[run.start].offsets, &stretches[run.end - 1].offsets);
            let merged = write_stretch(&self.table, &self.shape, lane, offsets, readers.into_iter().flatten()).await?;
            stretches.splice(run, [merged]);
        }
        for stretch in stretches.iter_mut().filter(|stretch| stretch.needs_purge(&dead)) {
            let Some(file) = stretch.live_file().filter(|_| stretch.alive(&dead) > 0) else {
                stretch.live = Live::None;
                continue;
            };
            if !self.table.can_read(file) {
                continue;
            }
            let alive = |batch| keep(&batch, positions(&batch).into_iter().map(|position| !dead.contains(position.0)));
            let batches = self.open(lane, file).await?.map(|batch| alive(batch?));
            stretch.live =
                Live::Some(write_stretch(&self.table, &self.shape, lane, Vec::new(), batches).await?.history);
        }
        Ok(stretches)
    }
}

/// The first neighbours that are all small, and of which none is more than half of the whole.
fn mergeable(stretches: &[Stretch], table: &Table) -> Option<std::ops::Range<usize>> {
    let is_even = |window: &[Stretch]| {
        let files = window.iter().map(|stretch| &stretch.history);
        let total: u64 = files.clone().map(|file| file.rows).sum();
        let is_small = |file: &DataFile| file.rows < LARGE_ROWS && file.bytes < LARGE_BYTES && 2 * file.rows <= total;
        files.into_iter().all(|file| is_small(file) && table.can_read(file))
    };
    stretches.windows(MERGE_WIDTH).position(is_even).map(|start| start..start + MERGE_WIDTH)
}

//! Keeps a stream's files few and current, publishes them as a Delta table, and removes those no longer needed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use weir_core::{Context, Result};
use weir_store::log::Lane;
use weir_store::table::{Live, Manifest, Stretch};

use crate::columns::{keep, positions};
use crate::flush::write_stretch;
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
    /// Files that neither the manifest nor the Delta table names, and since when.
    unused: HashMap<String, Instant>,
    has_runs: bool,
    newest: crate::retention::Newest,
}

impl Tidiness {
    /// Another contract may have another retention or event time.
    pub fn contract_changed(&mut self) {
        (self.done, self.newest) = Default::default();
    }
}

impl Stream {
    pub(crate) async fn tidy(&self, at_once: bool) -> Result<()> {
        let mut tidiness = self.maintenance.lock().await;
        let (options, definition, manifest) =
            (&self.shared.options, self.definition(), self.state.lock().manifest.clone());
        let is_changed = !Weak::ptr_eq(&tidiness.done, &Arc::downgrade(&manifest));
        let retention = definition.gate.object.settings.retention.map(|retention| retention.0);
        let has_chores = !tidiness.unused.is_empty() || tidiness.has_runs || retention.is_some();
        let between_chores = options.keep_old_files.min(retention.unwrap_or(Duration::MAX)) / 6;
        let pause = if is_changed { options.flush_every / 2 } else { between_chores };
        let is_due = (is_changed || has_chores) && (at_once || tidiness.at.is_none_or(|at| at.elapsed() >= pause));
        if !is_due || !self.shared.is_open(definition.id) {
            return Ok(());
        }
        if tidiness.at.replace(Instant::now()).is_none() {
            self.table.remove_unfinished().await?;
        }
        // Each step is tried whatever became of the last: on a full disk, only the final one can make room.
        let compacted = self.change_table(self.compact(&mut tidiness)).await;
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
    async fn replace_stretches(&self, manifest: Manifest) -> Result<()> {
        let before = self.state.lock().manifest.clone();
        if manifest.lanes.iter().zip(&before.lanes).any(|(new, old)| new.stretches != old.stretches) {
            self.table.commit(&manifest).await?;
            let mut writer = self.writer.lock().await;
            writer.indexes.iter_mut().zip(&manifest.lanes).for_each(|(index, lane)| index.follow(&lane.stretches));
            self.state.lock().manifest = Arc::new(manifest);
        }
        Ok(())
    }

    /// Then notes the files that nothing names any more, and those that a crash left before their manifest.
    async fn publish(&self, manifest: &Manifest, tidiness: &mut Tidiness) -> Result<()> {
        let shape = self.state.lock().shape.clone();
        let shown: Vec<_> = (0..shape.shown(Lane::Records, false)).collect();
        let schema = shape.stored(Lane::Records).project(&shown).context("publishing a table")?;
        self.table.publish(&schema, &manifest.live_files()).await?;
        if self.table.is_in_doubt() {
            return Ok(());
        }
        let used: HashSet<_> = manifest.files().map(|file| file.name.as_str()).collect();
        let is_data = |name: &String| name.rsplit('/').next().is_some_and(|name| name.starts_with("part-"));
        for name in self.table.list().await?.into_iter().filter(|name| is_data(name) && !used.contains(name.as_str())) {
            tidiness.unused.entry(name).or_insert_with(Instant::now);
        }
        Ok(())
    }

    async fn vacuum(&self, tidiness: &mut Tidiness) -> Result<()> {
        let is_backing_up = Arc::strong_count(&self.shared.backups) > 1;
        let is_due = |since: &Instant| !is_backing_up && since.elapsed() >= self.shared.options.keep_old_files;
        for (name, _) in tidiness.unused.extract_if(|_, since| is_due(since)).collect::<Vec<_>>() {
            self.table.remove(&name).await?;
        }
        let mut writer = self.writer.lock().await;
        let wanted: HashSet<_> = writer.indexes.iter_mut().flat_map(|index| index.shed_runs()).collect();
        tidiness.has_runs = self.remove_runs(|path| !wanted.contains(path))?;
        Ok(())
    }

    /// Says whether any remain.
    fn remove_runs(&self, is_unwanted: impl Fn(&std::path::PathBuf) -> bool) -> Result<bool> {
        let paths = std::fs::read_dir(self.index_folder()).into_iter().flatten().flatten().map(|entry| entry.path());
        let (unwanted, kept): (Vec<_>, Vec<_>) = paths.partition(is_unwanted);
        unwanted.iter().try_for_each(|path| self.shared.disk.remove(path)).context("removing a key index")?;
        Ok(!kept.is_empty())
    }

    pub(crate) async fn erase(&self) -> Result<()> {
        let _maintenance = self.maintenance.lock().await;
        self.writer.lock().await.indexes.clear();
        let tail = std::mem::take(&mut self.state.lock().tail);
        self.shared.tail_changed(tail.bytes, 0);
        self.appended.send_modify(|_| {});
        self.remove_runs(|_| true)?;
        for name in self.table.list().await? {
            self.table.remove(&name).await?;
        }
        Ok(())
    }
}

impl Snapshot {
    /// The lane's stretches with small neighbours merged, and no dead row in a live file.
    async fn tidied(&self, lane: Lane) -> Result<Vec<Stretch>> {
        let (mut stretches, dead) = (self.stretches(lane).to_vec(), self.dead(lane));
        while let Some(run) = mergeable(&stretches) {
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
            let alive = |batch| keep(&batch, positions(&batch).into_iter().map(|position| !dead.contains(position.0)));
            let batches = self.open(lane, file).await?.map(|batch| alive(batch?));
            stretch.live =
                Live::Some(write_stretch(&self.table, &self.shape, lane, Vec::new(), batches).await?.history);
        }
        Ok(stretches)
    }
}

/// The first neighbours that are all small, and of which none is more than half of the whole.
fn mergeable(stretches: &[Stretch]) -> Option<std::ops::Range<usize>> {
    let is_even = |window: &[Stretch]| {
        let files = window.iter().map(|stretch| &stretch.history);
        let total: u64 = files.clone().map(|file| file.rows).sum();
        files.into_iter().all(|file| file.rows < LARGE_ROWS && file.bytes < LARGE_BYTES && 2 * file.rows <= total)
    };
    stretches.windows(MERGE_WIDTH).position(is_even).map(|start| start..start + MERGE_WIDTH)
}

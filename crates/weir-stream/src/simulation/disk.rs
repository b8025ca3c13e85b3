//! A disk that passes every change on to a real folder, for reading, and keeps its own record of what is durable.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rand::prelude::*;
use tempfile::TempDir;
use weir_store::disk::{Disk, DiskFile, LocalDisk};

use super::platter::{Change, Edit, Image, Platter, luck};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// This step and all later ones fail, as when the process or the machine has stopped.
    Stop,
    /// Counts syncs only. As on Linux, what a failed sync did not write stays readable and is never tried again.
    FailSync,
    /// `FailSync`, and then `Stop`, so that nothing can be undone.
    StopInSync,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncKind {
    LogFile,
    LogFolder,
    TableFile,
    TableFolder,
}

#[derive(Debug, Clone)]
pub struct SimulatedDisk {
    folder: Arc<TempDir>,
    pub state: Arc<Mutex<State>>,
}

#[derive(Debug)]
pub struct State {
    platter: Platter,
    /// The node that each path leads to now.
    nodes: HashMap<PathBuf, usize>,
    random: StdRng,
    /// With the number of steps that come before it.
    pub fault: Option<(Fault, u32)>,
    pub struck: Option<Fault>,
    pub free_bytes: u64,
    /// Reported as done, and not done.
    pub ignored: Option<SyncKind>,
    /// If set, gets what a loss of power would leave before each step.
    pub images: Option<Vec<(String, Image)>>,
}

impl SimulatedDisk {
    pub const ROOMY: u64 = 1 << 40;

    pub fn holding(image: &Image, seed: u64) -> io::Result<Self> {
        let (folder, mut platter) = (tempfile::tempdir()?, Platter::new());
        let mut nodes = HashMap::from([(folder.path().to_owned(), Platter::ROOT)]);
        for (name, contents) in image {
            let path = folder.path().join(name);
            contents.as_ref().map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, &**bytes))?;
            let (node, parent) = (platter.add(contents.clone()), nodes[parent_of(&path)]);
            platter.edit(parent, Edit { removed: None, added: Some((name_of(&path), node)) });
            platter.sync(parent);
            nodes.insert(path, node);
        }
        let (random, free_bytes) = (StdRng::seed_from_u64(seed), Self::ROOMY);
        let state =
            State { platter, nodes, random, fault: None, struck: None, free_bytes, ignored: None, images: None };
        Ok(Self { folder: Arc::new(folder), state: Arc::new(Mutex::new(state)) })
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    fn step<T>(&self, name: &str, path: &Path, act: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        let state = &mut *self.state.lock();
        if matches!(state.struck, Some(Fault::Stop | Fault::StopInSync)) || state.strikes(Fault::Stop) {
            return Err(io::Error::other("the disk has stopped"));
        }
        if let Some(mut images) = state.images.take() {
            let step = format!("{name} {}", path.strip_prefix(self.root()).unwrap_or(path).display());
            images.push((step, state.after_power_loss()));
            state.images = Some(images);
        }
        act(state)
    }

    fn sync(&self, path: &Path, node: usize, [in_log, in_tables]: [SyncKind; 2]) -> io::Result<()> {
        let kind = if path.starts_with(self.root().join("log")) { in_log } else { in_tables };
        self.step("sync", path, |state| {
            if state.strikes(Fault::FailSync) || state.strikes(Fault::StopInSync) {
                state.platter.fail_sync(node, state.random.random());
                return Err(io::Error::other("the sync failed"));
            }
            if state.ignored != Some(kind) || path == self.root() {
                state.platter.sync(node);
            }
            Ok(())
        })
    }
}

impl State {
    pub fn after_power_loss(&mut self) -> Image {
        // Each node has its own luck, so that the random names of table files do not change what a seed means.
        let seed: u64 = self.random.random();
        self.platter.after_power_loss(|node| luck(seed.wrapping_add(node)))
    }

    pub fn extreme_power_loss(&self, keeps_unsynced: bool) -> Image {
        self.platter.after_power_loss(|_| move || keeps_unsynced)
    }

    fn strikes(&mut self, kind: Fault) -> bool {
        let Some((_, steps)) = self.fault.filter(|(fault, _)| *fault == kind) else { return false };
        self.fault = steps.checked_sub(1).map(|steps| (kind, steps));
        self.struck = self.fault.is_none().then_some(kind);
        self.fault.is_none()
    }

    fn link(&mut self, path: &Path, node: usize, removed: Option<&Path>) {
        let edit = Edit { removed: removed.map(name_of), added: Some((name_of(path), node)) };
        self.platter.edit(self.nodes[parent_of(path)], edit);
        self.nodes.insert(path.to_owned(), node);
    }
}

fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn name_of(path: &Path) -> PathBuf {
    path.file_name().unwrap_or_default().into()
}

fn length_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.step("open", path, |state| {
            let real = LocalDisk.open(path)?;
            if !state.nodes.contains_key(path) {
                let node = state.platter.add(Some(Arc::default()));
                state.link(path, node, None);
            }
            Ok(Arc::new(SimulatedFile { disk: self.clone(), path: path.to_owned(), node: state.nodes[path], real })
                as _)
        })
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.step("create", path, |state| {
            LocalDisk.create_dir(path)?;
            let node = state.platter.add(None);
            state.link(path, node, None);
            Ok(())
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "only a rename within a folder is atomic");
        self.step("rename", from, |state| {
            let freed = length_of(to);
            LocalDisk.rename(from, to)?;
            state.free_bytes += freed;
            state.nodes.remove(from).into_iter().for_each(|node| state.link(to, node, Some(from)));
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step("remove", path, |state| {
            state.free_bytes += length_of(path);
            LocalDisk.remove(path)?;
            state.nodes.remove(path);
            state.platter.edit(state.nodes[parent_of(path)], Edit { removed: Some(name_of(path)), added: None });
            Ok(())
        })
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        path.metadata()?;
        let node = self.state.lock().nodes.get(path).copied();
        node.map_or(Ok(()), |node| self.sync(path, node, [SyncKind::LogFolder, SyncKind::TableFolder]))
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(self.state.lock().free_bytes)
    }
}

#[derive(Debug)]
struct SimulatedFile {
    disk: SimulatedDisk,
    path: PathBuf,
    node: usize,
    real: Arc<dyn DiskFile>,
}

impl SimulatedFile {
    fn change(&self, name: &str, change: Change) -> io::Result<()> {
        self.disk.step(name, &self.path, |state| {
            let before = length_of(&self.path);
            let after = match &change {
                Change::Write(offset, bytes) => before.max(offset + bytes.len() as u64),
                Change::Resize(length) => *length,
            };
            state.free_bytes = (state.free_bytes + before).checked_sub(after).ok_or(io::ErrorKind::StorageFull)?;
            match &change {
                Change::Write(offset, bytes) => self.real.write_at(bytes, *offset)?,
                Change::Resize(length) => self.real.truncate(*length)?,
            }
            state.platter.change(self.node, change);
            Ok(())
        })
    }
}

impl DiskFile for SimulatedFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.change("write", Change::Write(offset, bytes.to_vec()))
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        self.change("allocate", Change::Resize(length.max(length_of(&self.path))))
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.change("truncate", Change::Resize(length))
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.sync(&self.path, self.node, [SyncKind::LogFile, SyncKind::TableFile])
    }
}

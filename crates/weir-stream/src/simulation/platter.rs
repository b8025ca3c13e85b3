//! What a disk holds for certain, what it may hold, and so what a loss of power can leave.
//!
//! It promises no more than POSIX: until a sync, each sector of each write and each change to a folder may be kept or
//! lost by itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rand::prelude::*;

const SECTOR_BYTES: usize = 512;

/// Each file's bytes, and `None` for a folder, which comes before what it holds.
pub type Image = BTreeMap<PathBuf, Option<Arc<Vec<u8>>>>;

#[derive(Debug)]
pub enum Change {
    Write(u64, Vec<u8>),
    Resize(u64),
}

/// A change to a folder. A rename has both parts.
#[derive(Debug)]
pub struct Edit {
    pub removed: Option<PathBuf>,
    pub added: Option<(PathBuf, usize)>,
}

/// The durable state, and the changes since.
#[derive(Debug)]
enum Node {
    File(Arc<Vec<u8>>, Vec<Change>),
    Folder(BTreeMap<PathBuf, usize>, Vec<Edit>),
}

#[derive(Debug)]
pub struct Platter(Vec<Node>);

impl Platter {
    pub const ROOT: usize = 0;

    pub fn new() -> Self {
        Self(vec![Node::Folder(BTreeMap::new(), Vec::new())])
    }

    pub fn add(&mut self, contents: Option<Arc<Vec<u8>>>) -> usize {
        self.0.push(contents.map_or(Node::Folder(BTreeMap::new(), Vec::new()), |bytes| Node::File(bytes, Vec::new())));
        self.0.len() - 1
    }

    pub fn change(&mut self, file: usize, change: Change) {
        let Node::File(_, changes) = &mut self.0[file] else { panic!("a folder was written to") };
        changes.push(change);
    }

    pub fn edit(&mut self, folder: usize, edit: Edit) {
        let Node::Folder(_, edits) = &mut self.0[folder] else { panic!("a file was used as a folder") };
        edits.push(edit);
    }

    pub fn sync(&mut self, node: usize) {
        match &mut self.0[node] {
            Node::File(bytes, changes) => *bytes = changed(bytes, &std::mem::take(changes), || true),
            Node::Folder(names, edits) => *names = edited(names, &std::mem::take(edits), || true),
        }
    }

    /// A file's changes are given up half done. A folder's stay in doubt.
    pub fn fail_sync(&mut self, node: usize, seed: u64) {
        if let Node::File(bytes, changes) = &mut self.0[node] {
            *bytes = changed(bytes, &std::mem::take(changes), luck(seed));
        }
    }

    /// `luck_of` says for each node which of its changes are kept.
    pub fn after_power_loss<L: FnMut() -> bool>(&self, luck_of: impl Fn(u64) -> L) -> Image {
        let mut image = Image::new();
        self.survivors(Self::ROOT, Path::new(""), &luck_of, &mut image);
        image.remove(Path::new(""));
        image
    }

    fn survivors<L: FnMut() -> bool>(&self, node: usize, path: &Path, luck_of: &impl Fn(u64) -> L, image: &mut Image) {
        let is_kept = luck_of(node as u64);
        match &self.0[node] {
            Node::File(bytes, changes) => _ = image.insert(path.to_owned(), Some(changed(bytes, changes, is_kept))),
            Node::Folder(names, edits) => {
                image.insert(path.to_owned(), None);
                for (name, child) in edited(names, edits, is_kept) {
                    self.survivors(child, &path.join(name), luck_of, image);
                }
            }
        }
    }
}

/// Keeps nothing, some, most or all.
pub fn luck(seed: u64) -> impl FnMut() -> bool {
    let mut random = SmallRng::seed_from_u64(seed);
    let share = [0.0, 0.5, 0.9, 1.0][random.random_range(0..4)];
    move || random.random_bool(share)
}

fn changed(durable: &Arc<Vec<u8>>, changes: &[Change], mut is_kept: impl FnMut() -> bool) -> Arc<Vec<u8>> {
    let mut shared = durable.clone();
    for change in changes {
        let file = Arc::make_mut(&mut shared);
        match change {
            Change::Resize(length) if is_kept() => file.resize(*length as usize, 0),
            Change::Resize(_) => {}
            Change::Write(offset, bytes) => {
                let mut start = *offset as usize;
                let (first, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - start % SECTOR_BYTES));
                for sector in [first].into_iter().chain(rest.chunks(SECTOR_BYTES)) {
                    let end = start + sector.len();
                    if is_kept() {
                        file.resize(file.len().max(end), 0);
                        file[start..end].copy_from_slice(sector);
                    }
                    start = end;
                }
            }
        }
    }
    shared
}

fn edited(
    durable: &BTreeMap<PathBuf, usize>,
    edits: &[Edit],
    mut is_kept: impl FnMut() -> bool,
) -> BTreeMap<PathBuf, usize> {
    let mut names = durable.clone();
    for edit in edits.iter().filter(|_| is_kept()) {
        edit.removed.iter().for_each(|name| _ = names.remove(name));
        names.extend(edit.added.clone());
    }
    names
}

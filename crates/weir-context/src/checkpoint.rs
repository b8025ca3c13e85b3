//! A copy of the projection, so that a start need not read all history. It is only a cache: without it, or with a
//! damaged one, the journal is read from its start.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::Entity;
use crate::entity::fit;
use crate::name::shared_list;
use crate::projection::Projection;

pub(crate) struct Checkpoint {
    head: Head,
    /// Those that exist, and then those that are gone.
    entities: Vec<Arc<Entity>>,
}

/// The first line. Each entity has a line after it, and the last line is a hash of all the others.
#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    pub end: u64,
    /// The time of the last change in it, by which it is known to belong to the journal.
    pub last_at: i64,
    existing: usize,
    gone: usize,
}

impl Checkpoint {
    pub fn of(projection: &Projection, last_at: i64) -> Self {
        let Projection { entities, gone, end, .. } = projection;
        let head = Head { end: *end, last_at, existing: entities.len(), gone: gone.len() };
        Self { head, entities: entities.values().chain(gone.values()).cloned().collect() }
    }

    pub fn write(self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("draft");
        path.parent().map(fs::create_dir_all).transpose()?;
        let (mut file, mut hash) = (BufWriter::new(File::create(&draft)?), Xxh3::new());
        let lines = self.entities.into_iter().map(|entity| serde_json::to_string(&entity));
        let written = [serde_json::to_string(&self.head)].into_iter().chain(lines).try_for_each(|line| {
            let line = line?;
            hash.update(line.as_bytes());
            writeln!(file, "{line}")
        });
        let written = written.and_then(|()| writeln!(file, "{}", hash.digest())).and_then(|()| file.flush());
        written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))
    }

    pub fn read(path: &Path) -> Option<(Head, Projection)> {
        let (mut lines, mut hash) = (BufReader::new(File::open(path).ok()?).lines(), Xxh3::new());
        let mut next = || lines.next()?.ok().inspect(|line| hash.update(line.as_bytes()));
        let (head, mut projection): (Head, _) = (serde_json::from_str(&next()?).ok()?, Projection::default());
        for number in 0..head.existing.saturating_add(head.gone) {
            let mut entity: Entity = serde_json::from_str(&next()?).ok()?;
            fit(&mut entity.attributes);
            (entity.types, entity.scopes) = (shared_list(entity.types.to_vec()), shared_list(entity.scopes.to_vec()));
            match number < head.existing {
                true => projection.put(entity.serial, Some(entity.into())),
                false => projection.put_gone(&entity.id.clone(), Some(entity.into())),
            };
        }
        projection.end = head.end;
        (lines.next()?.ok()?.parse() == Ok(hash.digest())).then_some((head, projection))
    }
}

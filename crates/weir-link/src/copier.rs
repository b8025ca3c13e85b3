//! Finds the context of records.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU32;
use std::sync::Arc;

use arrow::array::{Array, BooleanBufferBuilder, StringViewArray, StringViewBuilder};
use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use serde_json::Value;
use smallvec::SmallVec;
use weir_context::query::Lookup;
use weir_context::{Concerns, Entity, Store};
use weir_contract::{Link, Object, Type};
use weir_quality::{Found, Surroundings};

use crate::Kind;
use crate::binding::{plain, text_of};

/// The value that names an entity, and then a text for each path. They lie together, since a push reads all of them for
/// each record, and would otherwise mostly wait for memory.
#[derive(Debug, Clone)]
pub(crate) struct Row {
    text: Box<str>,
    /// Where each ends. `None` for a null.
    ends: SmallVec<[Option<NonZeroU32>; 6]>,
}

impl Row {
    fn new(id: &str, texts: impl Iterator<Item = Option<String>>) -> Self {
        let (mut text, mut ends) = (String::new(), SmallVec::new());
        for part in [Some(id.to_owned())].into_iter().chain(texts) {
            text.extend(part.as_deref());
            ends.push(part.and(NonZeroU32::new(text.len() as u32 + 1)));
        }
        Self { text: text.into(), ends }
    }

    fn parts(&self) -> impl Iterator<Item = Option<&str>> {
        let mut start = 0;
        self.ends.iter().map(move |end| {
            let end = end.as_ref()?.get() as usize - 1;
            Some(&self.text[std::mem::replace(&mut start, end)..end])
        })
    }
}

impl Borrow<str> for Row {
    fn borrow(&self) -> &str {
        self.parts().next().flatten().unwrap_or_default()
    }
}

impl Hash for Row {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Borrow::<str>::borrow(self).hash(state);
    }
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.parts().next() == other.parts().next()
    }
}

impl Eq for Row {}

/// What an object copies.
#[derive(Debug)]
pub(crate) struct Paths {
    pub link: Link,
    pub kind: Kind,
    /// Each with whether its column takes all that a relationship points to, or only the first.
    paths: Vec<(String, bool)>,
}

fn paths_of(object: &Object) -> impl Iterator<Item = (&str, bool)> {
    let is_list = |column: usize| matches!(object.properties[column].data_type, Type::Array(_));
    object.context_paths().map(move |(column, path)| (path, is_list(column)))
}

/// A relationship points to an entity that is not there.
struct Dangling;

fn follow(entity: &Entity, path: &str, is_list: bool, lookup: Lookup) -> Result<Value, Dangling> {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let Some(attribute) = entity.attribute_by_short_name(name) else {
        return Ok(match path {
            "id" => (*entity.id).into(),
            "type" => entity.types[0].local().into(),
            _ => Value::Null,
        });
    };
    let (value, targets) = (plain(&attribute.value), attribute.targets());
    let Some(rest) = rest else {
        return Ok(match targets.first() {
            Some(_) if is_list => targets.iter().map(|id| &**id).collect(),
            Some(first) => (**first).into(),
            None => value,
        });
    };
    // NGSIv2 and key-values have relationships as plain texts.
    match targets.first().map(|id| &**id).or(value.as_str()).or(value[0].as_str()) {
        Some(id) => follow(&*lookup(id).ok_or(Dangling)?, rest, is_list, lookup),
        None => Ok(rest.split('.').fold(&value, |value, member| &value[member]).clone()),
    }
}

impl Paths {
    pub fn of(object: &Object) -> Option<Self> {
        let link = object.settings.context.as_ref()?.link.clone();
        let paths = paths_of(object).map(|(path, is_list)| (path.to_owned(), is_list)).collect();
        Some(Self { kind: Kind::of(&link), link, paths })
    }

    /// With whether every entity on the way was there.
    pub fn row(&self, id: &str, entity: &Entity, lookup: Lookup) -> (Row, bool) {
        let values: Vec<_> = self.paths.iter().map(|(path, is_list)| follow(entity, path, *is_list, lookup)).collect();
        (Row::new(id, values.iter().map(|value| text_of(value.as_ref().ok()?))), values.iter().all(Result::is_ok))
    }

    fn found<'a>(&self, ids: &StringViewArray, mut row_of: impl FnMut(&str) -> Option<&'a Row>) -> Found {
        let mut unknown = BooleanBufferBuilder::new(ids.len());
        let mut columns: Vec<_> = self.paths.iter().map(|_| StringViewBuilder::with_capacity(ids.len())).collect();
        for id in ids {
            let row = id.map(&mut row_of);
            unknown.append(matches!(row, Some(None)));
            match row.flatten() {
                Some(row) => {
                    columns.iter_mut().zip(row.parts().skip(1)).for_each(|(column, text)| column.append_option(text))
                }
                None => columns.iter_mut().for_each(StringViewBuilder::append_null),
            }
        }
        Found { unknown: unknown.finish(), texts: columns.iter_mut().map(StringViewBuilder::finish).collect() }
    }
}

/// The context as some writes to entities saw it, which may not be durable yet.
#[derive(Debug)]
pub(crate) struct Seen {
    pub paths: Arc<Paths>,
    pub rows: HashSet<Row>,
}

impl Surroundings for Seen {
    fn find(&self, ids: &StringViewArray) -> Found {
        self.paths.found(ids, |id| self.rows.get(id))
    }
}

/// The context as it is now.
pub struct Copier {
    paths: Paths,
    /// `None` while the tenant has no entities.
    store: Option<Arc<Store>>,
    concerns: Concerns,
    cache: RwLock<Cache>,
}

/// It has no id that is unknown, and no row with a dangling relationship, so no new entity can make it wrong.
#[derive(Default)]
struct Cache {
    version: u64,
    rows: HashSet<Row>,
}

impl std::fmt::Debug for Copier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.paths.fmt(f)
    }
}

impl Copier {
    /// `None` for an object with no context.
    pub fn new(object: &Object, store: Option<Arc<Store>>) -> Option<Self> {
        let paths = Paths::of(object)?;
        let steps = paths.paths.iter().flat_map(|(path, _)| path.split('.'));
        let concerns = Concerns::new(steps.chain([paths.kind.short_name()]));
        Some(Self { paths, store, concerns, cache: RwLock::default() })
    }

    pub fn serves(&self, object: &Object) -> bool {
        let own = self.paths.paths.iter().map(|(path, is_list)| (path.as_str(), *is_list));
        object.settings.context.as_ref().is_some_and(|it| it.link == self.paths.link) && own.eq(paths_of(object))
    }

    fn look_up(&self, store: &Store, id: &str) -> Option<(Row, bool)> {
        let entity = self.paths.kind.first(store.with_id(&self.paths.link.entity_id(id)))?;
        Some(self.paths.row(id, &entity, &|id| store.get(id)))
    }
}

impl Surroundings for Copier {
    fn find(&self, ids: &StringViewArray) -> Found {
        let Some(store) = &self.store else { return self.paths.found(ids, |_| None) };
        let version = store.version_of(&self.concerns);
        if self.cache.read().version < version {
            let mut cache = self.cache.write();
            *cache = Cache { version: version.max(cache.version), rows: HashSet::default() };
        }
        let (cache, mut missed) = (self.cache.read(), HashMap::<Box<str>, _>::default());
        let found = self.paths.found(ids, |id| {
            let row = cache.rows.get(id);
            if row.is_none() && !missed.contains_key(id) {
                missed.insert(id.into(), self.look_up(store, id));
            }
            row
        });
        if missed.values().all(Option::is_none) {
            return found;
        }
        let found = self.paths.found(ids, |id| cache.rows.get(id).or_else(|| Some(&missed.get(id)?.as_ref()?.0)));
        drop(cache);
        let mut cache = self.cache.write();
        if cache.version == version {
            cache.rows.extend(missed.into_values().flatten().filter(|(_, is_whole)| *is_whole).map(|(row, _)| row));
        }
        found
    }
}

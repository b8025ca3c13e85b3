//! The entities as they are now, indexed by id, type, value and place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use geo::Rect;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::ages::Ages;
use crate::{Attribute, Change, Datum, Entity, Kind, Name, Op};

/// About a kilometre.
const CELLS_PER_DEGREE: f64 = 100.0;
const CELLS_PER_ROW: Key = 36_001;
/// For geometries other than points, which are candidates wherever a query looks.
const SHAPES: Key = (1 << 30) - 1;

/// What an index entry is found by: two bits for what it is of, and then a cell or a hash. Hashes collide, so every
/// candidate is checked.
pub(crate) type Key = u32;

/// A key and a serial, in twelve bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Entry(Key, u64);

fn hashed(sort: Key, hash: u64) -> Key {
    (sort << 30) | (hash >> 34) as Key
}

pub(crate) fn id_key(id: &str) -> Key {
    hashed(1, xxh3_64(id.as_bytes()))
}

pub(crate) fn type_key(name: &str) -> Key {
    hashed(2, xxh3_64(name.as_bytes()))
}

pub(crate) fn value_key(name: &str, value: &Datum) -> Option<Key> {
    let hash = |bytes: &[u8]| Some(hashed(3, xxh3_64_with_seed(bytes, xxh3_64(name.as_bytes()))));
    match value {
        Datum::Bool(truth) => hash(&[u8::from(*truth)]),
        // Adding zero makes -0 the same as 0.
        Datum::Number(number) => hash(&(number.as_f64()? + 0.0).to_le_bytes()),
        Datum::Text(text) => hash(text.as_bytes()),
        Datum::Null | Datum::Point(..) | Datum::Json(_) => None,
    }
}

fn cell(x: f64, y: f64) -> (Key, Key) {
    let step = |degrees: f64, half: f64| ((degrees.clamp(-half, half) + half) * CELLS_PER_DEGREE) as Key;
    (step(y, 90.0), step(x, 180.0))
}

/// The keys of all that may touch the area.
pub(crate) fn area_keys(area: Rect) -> Vec<RangeInclusive<Key>> {
    let [(south, west), (north, east)] = [area.min(), area.max()].map(|corner| cell(corner.x, corner.y));
    let rows = (south..=north).map(|row| row * CELLS_PER_ROW + west..=row * CELLS_PER_ROW + east);
    rows.chain([SHAPES..=SHAPES]).collect()
}

fn add_keys(attribute: &Attribute, keys: &mut Vec<Key>) {
    match (attribute.kind, &attribute.value) {
        (Kind::GeoProperty, value) => keys.push(match crate::query::geometry_of(value) {
            Some(geo::Geometry::Point(point)) => {
                let (row, column) = cell(point.x(), point.y());
                row * CELLS_PER_ROW + column
            }
            _ => SHAPES,
        }),
        (_, value @ Datum::Json(_)) => {
            keys.extend(value.elements().iter().filter_map(|element| value_key(&attribute.name, element)))
        }
        (_, value) => keys.extend(value_key(&attribute.name, value)),
    }
}

/// Sorted, with no repeats.
fn keys_of(entity: Option<&Entity>) -> Vec<Key> {
    let Some(entity) = entity else { return Vec::new() };
    let mut keys = Vec::with_capacity(entity.attributes.len() + 2);
    keys.extend(entity.types.iter().map(|name| type_key(name)).chain([id_key(&entity.id)]));
    entity.attributes.iter().for_each(|attribute| add_keys(attribute, &mut keys));
    keys.sort_unstable();
    keys.dedup();
    keys
}

#[derive(Default)]
pub(crate) struct Projection {
    pub entities: BTreeMap<u64, Arc<Entity>>,
    index: BTreeSet<Entry>,
    /// Deleted entities that still have a history, without their attributes.
    pub gone: BTreeMap<Arc<str>, Arc<Entity>>,
    /// How many entities have each type, counting those that are gone.
    pub types: BTreeMap<Name, usize>,
    /// The journal's offset that this reflects.
    pub end: u64,
    pub ages: Ages,
}

impl Projection {
    pub fn put(&mut self, serial: u64, after: Option<Arc<Entity>>) -> Option<Arc<Entity>> {
        let new = keys_of(after.as_deref());
        let before = match after.clone() {
            Some(after) => self.entities.insert(serial, after),
            None => self.entities.remove(&serial),
        };
        self.count_types(before.as_deref(), after.as_deref());
        let old = keys_of(before.as_deref());
        old.iter()
            .filter(|key| new.binary_search(key).is_err())
            .for_each(|key| _ = self.index.remove(&Entry(*key, serial)));
        self.index.extend(new.iter().filter(|key| old.binary_search(key).is_err()).map(|key| Entry(*key, serial)));
        before
    }

    pub fn put_gone(&mut self, id: &Arc<str>, after: Option<Arc<Entity>>) -> Option<Arc<Entity>> {
        let before = match after.clone() {
            Some(after) => self.gone.insert(id.clone(), after),
            None => self.gone.remove(id),
        };
        self.count_types(before.as_deref(), after.as_deref());
        before
    }

    fn count_types(&mut self, before: Option<&Entity>, after: Option<&Entity>) {
        let [old, new] = [before, after].map(|entity| entity.map_or(&[][..], |it| &it.types));
        if old != new {
            new.iter().for_each(|name| *self.types.entry(name.clone()).or_default() += 1);
            for name in old {
                if self.types.get_mut(name).is_some_and(|count| std::mem::replace(count, *count - 1) == 1) {
                    self.types.remove(name);
                }
            }
        }
    }

    /// `after` is what the change makes of its entity.
    pub fn take(&mut self, change: &Change, after: Option<Arc<Entity>>) {
        let before = self.put(change.serial, after);
        self.end += 1;
        self.ages.note(change, before.as_deref(), self.end);
        match before {
            Some(before) if change.op == Op::Delete => {
                self.put_gone(&change.id, Some(before.without_attributes().into()));
            }
            _ if change.op == Op::Create || change.erases_all() => _ = self.put_gone(&change.id, None),
            _ => {}
        }
    }

    /// Oldest first. Only NGSIv2 makes more than one.
    pub fn with_id<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Arc<Entity>> {
        let found = self.serials(id_key(id), 0).filter_map(|serial| self.entities.get(&serial));
        found.filter(move |entity| &*entity.id == id)
    }

    /// In order, from this serial on.
    pub fn serials(&self, key: Key, from: u64) -> impl Iterator<Item = u64> {
        self.index.range(Entry(key, from)..=Entry(key, u64::MAX)).map(|entry| entry.1)
    }

    /// In no order, and perhaps with repeats.
    pub fn serials_in<'a>(&'a self, keys: &'a [RangeInclusive<Key>]) -> impl Iterator<Item = u64> {
        let entries =
            keys.iter().flat_map(|keys| self.index.range(Entry(*keys.start(), 0)..=Entry(*keys.end(), u64::MAX)));
        entries.map(|entry| entry.1)
    }
}

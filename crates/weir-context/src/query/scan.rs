//! Finds a selection's entities by whichever index offers the fewest.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Condition, Selection, Selector};
use crate::projection::{Key, Projection, area_keys, id_key, type_key};
use crate::{Entity, Name, Store};

/// An index's entries are counted up to here. One with more is as good as any other.
const MOST_COUNTED: usize = 4096;
/// An area with more entities is scanned by another index, which soon fills a page.
const MOST_IN_AREA: usize = 32_768;
/// The lock is held for no more than this many at a time, so a long scan does not hold up writes.
const MOST_AT_ONCE: usize = 2048;

enum Candidates {
    All,
    Keyed(Vec<Key>),
    Listed(BTreeSet<u64>),
}

impl Candidates {
    fn best(selection: &Selection, projection: &Projection) -> Self {
        let of_type = |name: &Name| Some(vec![type_key(name)]);
        let identifying = |selector: &Selector| match selector.ids.is_empty() {
            true => selector.types.as_ref()?.needs(&of_type).into_iter().next(),
            false => Some(selector.ids.iter().map(|id| id_key(id)).collect()),
        };
        let identified: Option<Vec<_>> = selection.selectors.iter().map(identifying).collect();
        let identified = identified.filter(|each| !each.is_empty()).map(|each| each.concat());
        let equal = selection.conditions.iter().flat_map(|logic| logic.needs(&Condition::keys));
        let count = |keys: &[Key]| keys.iter().flat_map(|key| projection.serials(*key, 0)).take(MOST_COUNTED).count();
        let keyed = equal.chain(identified).map(|keys| (count(&keys), keys)).min_by_key(|(count, _)| *count);

        let to_beat = keyed.as_ref().map(|(count, _)| *count).filter(|it| *it < MOST_COUNTED).unwrap_or(MOST_IN_AREA);
        let area = selection.geo.as_ref().and_then(|geo| geo.area()).map(area_keys);
        let inside = area.map(|keys| projection.serials_in(&keys).take(to_beat).collect::<Vec<_>>());
        match (inside.filter(|inside| inside.len() < to_beat), keyed) {
            (Some(inside), _) => Self::Listed(inside.into_iter().collect()),
            (None, Some((_, keys))) => Self::Keyed(keys),
            (None, None) => Self::All,
        }
    }

    /// The first few at or after a serial.
    fn next(&self, projection: &Projection, from: u64, most: usize) -> Vec<Arc<Entity>> {
        let entity = |serial: &u64| projection.entities.get(serial).cloned();
        match self {
            Self::All => projection.entities.range(from..).take(most).map(|(_, entity)| entity.clone()).collect(),
            Self::Listed(serials) => serials.range(from..).filter_map(entity).take(most).collect(),
            Self::Keyed(keys) => {
                let serials: BTreeSet<_> =
                    keys.iter().flat_map(|it| projection.serials(*it, from).take(most)).collect();
                serials.iter().take(most).filter_map(entity).collect()
            }
        }
    }
}

impl Store {
    /// Oldest first. Each entity is as it was at some moment during the scan.
    pub fn select<'a>(&'a self, selection: &'a Selection) -> impl Iterator<Item = Arc<Entity>> + Send {
        let (candidates, mut from, mut most) = (Candidates::best(selection, &self.projection.read()), 0, 32);
        let chunks = std::iter::from_fn(move || {
            let chunk = candidates.next(&self.projection.read(), from, most);
            (from, most) = (chunk.last()?.serial + 1, MOST_AT_ONCE.min(most * 2));
            Some(chunk)
        });
        chunks.flatten().filter(|entity| selection.matches(entity, &|id| self.get(id)))
    }
}

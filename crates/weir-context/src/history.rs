//! Every instance that an entity's attributes have had, read from the journal.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use weir_core::Result;

use crate::query::Selection;
use crate::{Attribute, Change, Datum, Entity, Fate, Kind, Op, Record, Store};

/// Where an instance is in the journal: its change's offset, and its place in the change.
type Place = (u64, usize);

#[derive(Debug, Clone, Default)]
pub struct Evolution {
    /// In the order they were written, tombstones included. Both of an instance's times are when it was written.
    instances: Vec<(Place, Attribute)>,
    has_scopes: bool,
}

fn instance_id((offset, index): Place) -> String {
    format!("urn:ngsi-ld:Instance:{offset}-{index}")
}

impl Evolution {
    /// Each with its `instanceId`.
    pub fn into_instances(self) -> impl Iterator<Item = (String, Attribute)> {
        self.instances.into_iter().map(|(place, attribute)| (instance_id(place), attribute))
    }

    /// By id, from records in order of their offsets.
    fn of_each(records: Vec<Record>) -> Result<HashMap<Arc<str>, Self>> {
        let mut evolutions = HashMap::<_, Self>::new();
        for record in records {
            evolutions.entry(record.id.clone()).or_default().add(&record)?;
        }
        Ok(evolutions.into_iter().map(|(id, evolution)| (id, evolution.settle())).collect())
    }

    /// Takes the entity's next record, and says how many instances it holds.
    pub fn add(&mut self, record: &Record) -> Result<usize> {
        self.take(record.offset, record.change()?);
        Ok(self.instances.len())
    }

    fn take(&mut self, offset: u64, change: Change) {
        let Change { op, at, attributes, instance, scopes, .. } = change;
        let stamped = |it: Attribute| Attribute { created_at: at, modified_at: at, ..it };
        match op {
            Op::Erase if attributes.is_empty() => *self = Self::default(),
            Op::Erase => self.instances.retain(|(_, old)| !attributes.iter().any(|it| it.has_place_of(old))),
            Op::Amend => {
                let found = self.instances.iter().position(|it| Some(&*instance_id(it.0)) == instance.as_deref());
                match found.zip(attributes.into_iter().next()) {
                    Some((index, new)) if new.is_deleted() => _ = self.instances.remove(index),
                    Some((index, new)) => {
                        let old = &mut self.instances[index].1;
                        *old = Attribute { created_at: old.created_at, ..stamped(new) };
                    }
                    None => {}
                }
            }
            Op::Create | Op::Update | Op::Observe | Op::Delete => {
                let count = attributes.len();
                // Until `settle`, `Late` marks those that supersede.
                let fate = |it: &Attribute| match it.fate {
                    Fate::Deleted => Fate::Deleted,
                    _ if op == Op::Observe => Fate::Late,
                    _ => Fate::Set,
                };
                let marked = attributes.into_iter().map(|it| Attribute { fate: fate(&it), ..stamped(it) });
                self.instances.extend(marked.enumerate().map(|(index, it)| ((offset, index), it)));
                if std::mem::replace(&mut self.has_scopes, !scopes.is_empty()) && scopes.is_empty() {
                    let scope = Attribute::new("scope".into(), Kind::Property, Datum::Null);
                    self.instances.push(((offset, count), stamped(scope.tombstone())));
                }
            }
        }
    }

    /// After the last change: drops each instance that a later request observed again.
    pub fn settle(mut self) -> Self {
        let moment = |it: &Attribute| Some((it.name.clone(), it.dataset_id.clone(), it.observed_at?.micros));
        let superseding = self.instances.iter().filter(|(_, it)| it.fate == Fate::Late);
        let last: HashMap<_, _> = superseding.filter_map(|((offset, _), it)| Some((moment(it)?, *offset))).collect();
        self.instances.retain_mut(|((offset, _), it)| {
            it.fate = if it.is_deleted() { Fate::Deleted } else { Fate::Set };
            last.is_empty() || moment(it).and_then(|it| last.get(&it)).is_none_or(|last| *offset >= *last)
        });
        self
    }
}

impl Store {
    /// The entity, or what is left of it if it was deleted and still has a history.
    pub fn ever(&self, id: &str) -> Option<Arc<Entity>> {
        let projection = self.projection.read();
        projection.with_id(id).next().or_else(|| projection.gone.get(id)).cloned()
    }

    /// The deleted entities that still have a history, and whose id, types and scopes are selected.
    pub fn gone(&self, selection: &Selection) -> Vec<Arc<Entity>> {
        self.projection.read().gone.values().filter(|entity| selection.identifies(entity)).cloned().collect()
    }

    /// By id. Instances observed outside the range may be missing.
    pub async fn evolutions(
        &self,
        ids: &[Arc<str>],
        observed: Option<Range<i64>>,
    ) -> Result<HashMap<Arc<str>, Evolution>> {
        let mut records = self.journal.history(ids, observed).await?;
        records.sort_unstable_by_key(|record| record.offset);
        Evolution::of_each(records)
    }
}

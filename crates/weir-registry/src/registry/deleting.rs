//! A soft delete hides versions and leaves their ids readable. Only what is hidden can then be deleted for good.

use std::collections::BTreeSet;

use weir_core::text;

use super::{Entry, Registry};
use crate::fault::{Answer, Fault};

impl Registry {
    /// The ids of the schemas that refer to a version.
    pub(crate) fn referrers(&self, subject: &str, number: i64, with_deleted: bool) -> BTreeSet<u32> {
        let refers =
            |id: &u32| self.schemas[id].text.references.iter().any(|it| it.subject == subject && it.version == number);
        self.all_versions(with_deleted).map(|(_, version)| version.id).filter(refers).collect()
    }

    /// One version, or else all. Gives their numbers.
    pub(crate) fn delete(&mut self, subject: &str, number: Option<i64>, is_permanent: bool) -> Answer<Vec<i64>> {
        let mut chosen = match number {
            Some(number) => vec![self.version(subject, number, number != -1 || is_permanent)?],
            None => self.some_versions(subject, true)?,
        };
        let name = text::clipped(subject);
        let (what, code) =
            number.map_or((format!("`{name}`"), 40404), |it| (format!("version {it} of `{name}`"), 40406));
        if is_permanent && chosen.iter().any(|version| !version.is_deleted) {
            return Err(Fault::new(code + 1, format!("{what} must first be deleted without `permanent`")));
        }
        chosen.retain(|version| version.is_deleted == is_permanent);
        if chosen.is_empty() {
            return Err(Fault::new(code, format!("{what} is deleted already; `permanent=true` removes it for good")));
        }
        let (numbers, ids): (Vec<_>, BTreeSet<_>) = chosen.iter().map(|version| (version.number, version.id)).unzip();
        // A hidden schema can still be read by its id, and needs all that it refers to.
        if let Some(id) = numbers.iter().find_map(|it| self.referrers(subject, *it, is_permanent).pop_first()) {
            return Err(Fault::new(42206, format!("schema {id} refers to {what}; delete that first")));
        }
        self.change(subject, |subject| {
            subject.versions.retain(|version| !is_permanent || !numbers.contains(&version.number));
            subject.versions.iter_mut().for_each(|version| version.is_deleted |= numbers.contains(&version.number));
            subject.level.take_if(|_| subject.versions.is_empty());
        })?;
        let used: BTreeSet<_> = self.all_versions(true).map(|(_, version)| version.id).collect();
        for id in ids.difference(&used) {
            self.schemas.remove(id).map(|stored| self.ids.remove(&stored.digest));
            self.changed.insert(Entry::Schema(*id));
        }
        Ok(numbers)
    }
}

//! What changed between two versions of a contract, and whom each change breaks.

mod properties;
mod rules;
mod settings;
mod shift;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use serde::Serialize;

use crate::{Contract, Object};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    pub object: String,
    /// A path as in [`Object::paths`]; after a rename, the new one.
    pub property: Option<String>,
    pub description: String,
    /// Those who read the data may fail, or misread it.
    pub breaks_consumers: bool,
    /// Data that was accepted may now be refused, or misread.
    pub breaks_producers: bool,
}

impl Change {
    pub fn is_breaking(&self) -> bool {
        self.breaks_consumers || self.breaks_producers
    }
}

pub fn diff(old: &Contract, new: &Contract) -> Vec<Change> {
    let whole = |object: &Object, breaks, description: &str| {
        let mut log = Log::new(object);
        log.add(breaks, description);
        log.changes
    };
    let changes = |pair| match pair {
        Pair::Kept(old, new) => diff_objects(old, new),
        Pair::Added(new) => whole(new, Breaks::Nobody, "the object is added"),
        Pair::Removed(old) => whole(old, Breaks::Both, "the object is removed"),
    };
    pair_by_identity(&old.objects, &new.objects, Identity::of_object).into_iter().flat_map(changes).collect()
}

pub fn diff_objects(old: &Object, new: &Object) -> Vec<Change> {
    let mut log = Log::new(new);
    log.identity(Identity::of_object(old), Identity::of_object(new));
    log.reworded(&old.description, &new.description);
    let paths = properties::compare(old, new, &mut log);
    log.property = None;
    settings::compare(old, new, &paths, &mut log);
    rules::compare(old, new, &paths, &mut log);
    log.changes
}

#[derive(Clone, Copy, PartialEq)]
enum Breaks {
    Nobody,
    Consumers,
    Producers,
    Both,
}

/// The changes found so far, and the place that is being compared.
struct Log {
    object: String,
    property: Option<String>,
    changes: Vec<Change>,
}

const NEW_VALUES: &str = "consumers may see new values";

impl Log {
    fn new(object: &Object) -> Self {
        Self { object: object.name.clone(), property: None, changes: Vec::new() }
    }

    fn add(&mut self, breaks: Breaks, description: impl Into<String>) {
        self.changes.push(Change {
            object: self.object.clone(),
            property: self.property.clone(),
            description: description.into(),
            breaks_consumers: matches!(breaks, Breaks::Consumers | Breaks::Both),
            breaks_producers: matches!(breaks, Breaks::Producers | Breaks::Both),
        });
    }

    fn setting<T: PartialEq + Display>(&mut self, what: &str, old: Option<T>, new: Option<T>, breaks: Breaks) {
        if let Some(description) = transition(what, old, new) {
            self.add(breaks, description);
        }
    }

    fn list(&mut self, what: &str, old: &[String], new: &[String], breaks: Breaks) {
        self.setting(what, joined(old), joined(new), breaks);
    }

    fn limit<T: PartialEq + Display>(&mut self, what: &str, old: Option<T>, new: Option<T>, is_looser: bool) {
        match transition(what, old, new) {
            Some(description) if is_looser => self.add(Breaks::Nobody, format!("{description}; {NEW_VALUES}")),
            Some(description) => self.add(Breaks::Producers, description),
            None => {}
        }
    }

    fn reworded(&mut self, old: &Option<String>, new: &Option<String>) {
        if old != new {
            self.add(Breaks::Nobody, "the description changes");
        }
    }

    fn identity(&mut self, old: Identity, new: Identity) {
        if old.name == new.name {
            self.setting("the name in the data", Some(old.in_data), Some(new.in_data), Breaks::Producers);
        } else {
            let breaks = if old.in_data == new.in_data { Breaks::Consumers } else { Breaks::Both };
            self.add(breaks, format!("renamed from `{}` to `{}`", old.name, new.name));
        }
        self.setting("`id`", old.id, new.id, Breaks::Nobody);
    }
}

fn transition<T: PartialEq + Display>(what: &str, old: Option<T>, new: Option<T>) -> Option<String> {
    match (old, new) {
        (Some(old), Some(new)) if old != new => Some(format!("{what} changes from `{old}` to `{new}`")),
        (None, Some(new)) => Some(format!("{what} is set to `{new}`")),
        (Some(old), None) => Some(format!("{what} is no longer `{old}`")),
        _ => None,
    }
}

fn joined(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| names.join(", "))
}

/// What says that an object or property is the same one in two versions.
#[derive(Clone, Copy)]
struct Identity<'a> {
    name: &'a str,
    in_data: &'a str,
    id: Option<&'a str>,
    formerly: Option<&'a str>,
}

impl<'a> Identity<'a> {
    fn new(name: &'a str, physical: &'a Option<String>, id: &'a Option<String>, formerly: &'a Option<String>) -> Self {
        Self { name, in_data: physical.as_deref().unwrap_or(name), id: id.as_deref(), formerly: formerly.as_deref() }
    }

    fn of_object(object: &'a Object) -> Self {
        Self::new(&object.name, &object.physical_name, &object.id, &object.settings.formerly)
    }
}

enum Pair<'a, T> {
    Kept(&'a T, &'a T),
    Added(&'a T),
    Removed(&'a T),
}

fn pair_by_identity<'a, T>(old: &'a [T], new: &'a [T], identity: fn(&'a T) -> Identity<'a>) -> Vec<Pair<'a, T>> {
    pair(old, new, 4, |pass, old, new| {
        let (old, new) = (identity(old), identity(new));
        match pass {
            0 => old.id.is_some() && old.id == new.id,
            // A `formerly` that the old version already had tells of an earlier rename.
            1 => old.name == new.name && old.formerly == new.formerly,
            2 => new.formerly == Some(old.name),
            _ => old.name == new.name,
        }
    })
}

/// Matches items in passes, the surest evidence first. The result is in the new order, with removals last.
fn pair<'a, T>(
    old: &'a [T],
    new: &'a [T],
    passes: usize,
    is_same: impl Fn(usize, &'a T, &'a T) -> bool,
) -> Vec<Pair<'a, T>> {
    let mut unmatched: Vec<&T> = old.iter().collect();
    let mut pairs: Vec<_> = new.iter().map(Pair::Added).collect();
    for pass in 0..passes {
        for pair in &mut pairs {
            if let Pair::Added(new) = *pair
                && let Some(index) = unmatched.iter().position(|old| is_same(pass, old, new))
            {
                *pair = Pair::Kept(unmatched.remove(index), new);
            }
        }
    }
    pairs.extend(unmatched.into_iter().map(Pair::Removed));
    pairs
}

//! Changes to properties: which exist, their types, and how their values are written.

use std::collections::HashMap;

use super::shift::{self, Shift};
use super::{Breaks, Identity, Log, NEW_VALUES, Pair, joined, pair_by_identity};
use crate::{Limits, Literal, Notation, Object, Property, Type, Zone};

/// The new path of each old one that still exists.
pub(super) type Paths = HashMap<String, String>;

pub(super) fn compare(old: &Object, new: &Object, log: &mut Log) -> Paths {
    let mut walk = Walk { log, paths: Paths::new(), is_strict: new.settings.strict };
    walk.members(&old.properties, &new.properties, "", "");
    walk.paths
}

struct Walk<'a> {
    log: &'a mut Log,
    paths: Paths,
    is_strict: bool,
}

fn identity(property: &Property) -> Identity<'_> {
    Identity::new(&property.name, &property.physical_name, &property.id, &property.formerly)
}

impl Walk<'_> {
    fn members(&mut self, old: &[Property], new: &[Property], old_prefix: &str, prefix: &str) {
        for pair in pair_by_identity(old, new, identity) {
            let (Pair::Kept(_, property) | Pair::Added(property) | Pair::Removed(property)) = pair;
            let path = format!("{prefix}{}", property.name);
            self.log.property = Some(path.clone());
            match pair {
                Pair::Kept(old, new) => self.property(old, new, &format!("{old_prefix}{}", old.name), &path),
                Pair::Added(new) if new.required => self.log.add(Breaks::Producers, "a required property is added"),
                Pair::Added(_) => self.log.add(Breaks::Nobody, "an optional property is added"),
                Pair::Removed(_) if self.is_strict => {
                    self.log.add(Breaks::Both, "the property is removed, and `strict` refuses records that have it");
                }
                Pair::Removed(_) => self.log.add(Breaks::Consumers, "the property is removed"),
            }
        }
    }

    fn property(&mut self, old: &Property, new: &Property, old_path: &str, path: &str) {
        self.paths.insert(old_path.to_owned(), path.to_owned());
        let log = &mut *self.log;
        log.property = Some(path.to_owned());
        log.identity(identity(old), identity(new));
        log.reworded(&old.description, &new.description);
        for (what, was, is) in [("required", old.required, new.required), ("unique", old.unique, new.unique)] {
            match (was, is) {
                (false, true) => log.add(Breaks::Producers, format!("it becomes {what}")),
                (true, false) => log.add(Breaks::Consumers, format!("it is no longer {what}")),
                _ => {}
            }
        }
        log.setting("the classification", old.classification.as_ref(), new.classification.as_ref(), Breaks::Nobody);
        let rescales = if old.unit.is_some() && new.unit.is_some() { Breaks::Both } else { Breaks::Nobody };
        log.setting("the unit", old.unit.as_ref(), new.unit.as_ref(), rescales);
        let breaks = if old.context.is_some() { Breaks::Consumers } else { Breaks::Nobody };
        log.setting("`context`", old.context.as_ref(), new.context.as_ref(), breaks);
        log.setting("`relationship`", Some(old.is_relationship), Some(new.is_relationship), Breaks::Nobody);
        let names = |tests: &Vec<crate::Sensor>| format!("{:?}", tests.iter().map(|it| it.name()).collect::<Vec<_>>());
        log.setting("`learn`", old.learn.as_ref().map(names), new.learn.as_ref().map(names), Breaks::Nobody);
        limits(&old.limits, &new.limits, &new.data_type, log);
        notation(&old.notation, &new.notation, log);
        match (&old.data_type, &new.data_type) {
            (Type::Object(old), Type::Object(new)) => {
                self.members(old, new, &format!("{old_path}."), &format!("{path}."));
            }
            (Type::Array(_), Type::Array(_)) | (Type::Map { .. }, Type::Map { .. }) => {
                for ((old_path, old), (path, new)) in old.children(old_path).into_iter().zip(new.children(path)) {
                    self.property(old, new, &old_path, &path);
                }
            }
            (old, new) if old != new => data_type(old, new, log),
            _ => {}
        }
    }
}

fn data_type(old: &Type, new: &Type, log: &mut Log) {
    let name = |it: &Type| if *it == Type::FreeObject { "free-form object".to_owned() } else { it.to_string() };
    let span = format!("from {} to {}", name(old), name(new));
    match (old, new) {
        // Both are kept in 64 bits, so this only lifts a bound.
        (Type::Number { single: true }, Type::Number { .. }) => {
            log.add(Breaks::Nobody, format!("the type widens {span}; {NEW_VALUES}"));
        }
        (Type::Any, Type::String) => log.add(Breaks::Producers, format!("the type narrows {span}")),
        (Type::String, Type::Any) => log.add(Breaks::Nobody, format!("the type widens {span}; {NEW_VALUES}")),
        _ if holds_all(new, old) => log.add(Breaks::Consumers, format!("the type widens {span}")),
        _ if holds_all(old, new) => {
            let is_same_kind = std::mem::discriminant(old) == std::mem::discriminant(new);
            log.add(if is_same_kind { Breaks::Producers } else { Breaks::Both }, format!("the type narrows {span}"));
        }
        _ => log.add(Breaks::Both, format!("the type changes {span}")),
    }
}

/// Whether `wide` takes every value that `narrow` takes.
fn holds_all(wide: &Type, narrow: &Type) -> bool {
    match (wide, narrow) {
        (Type::Integer(wide), Type::Integer(narrow)) => {
            wide.range().0 <= narrow.range().0 && wide.range().1 >= narrow.range().1
        }
        (Type::Decimal { precision, scale }, Type::Integer(narrow)) => {
            u32::from(precision.saturating_sub(*scale)) > narrow.range().1.ilog10()
        }
        (Type::Decimal { precision, scale }, Type::Decimal { precision: digits, scale: places }) => {
            scale >= places && precision.saturating_sub(*scale) >= digits.saturating_sub(*places)
        }
        (Type::Number { single }, Type::Number { .. }) => !single,
        (Type::Number { .. }, Type::Integer(_) | Type::Decimal { .. })
        | (Type::Timestamp, Type::Date)
        | (Type::FreeObject, Type::Object(_) | Type::Map { .. })
        | (Type::Any, _) => true,
        (Type::String, _) => narrow.is_numeric() || narrow.is_temporal() || *narrow == Type::Boolean,
        _ => false,
    }
}

fn text(literal: &Option<Literal>) -> Option<&str> {
    literal.as_ref().map(|literal| literal.text.as_str())
}

/// Bounds, patterns and allowed values are compared with the rules, since a rule can say the same.
fn limits(old: &Limits, new: &Limits, data_type: &Type, log: &mut Log) {
    let size = if data_type.is_nested() || *data_type == Type::FreeObject { "size" } else { "length" };
    let takes_shorter = new.min_size.unwrap_or(0) <= old.min_size.unwrap_or(0);
    log.limit(&format!("the least {size}"), old.min_size, new.min_size, takes_shorter);
    let takes_longer = new.max_size.unwrap_or(u64::MAX) >= old.max_size.unwrap_or(u64::MAX);
    log.limit(&format!("the greatest {size}"), old.max_size, new.max_size, takes_longer);
    let (old_step, new_step) = (text(&old.multiple_of), text(&new.multiple_of));
    log.limit(
        "`multipleOf`",
        old_step,
        new_step,
        shift::of_limit(old_step, new_step, shift::of_step) != Shift::Tighter,
    );
    log.limit("the format", text(&old.format), text(&new.format), new.format.is_none());
    log.limit("`uniqueItems`", Some(old.unique_items), Some(new.unique_items), old.unique_items);
    let needs_no_more = new.required_members.iter().all(|name| old.required_members.contains(name));
    let needs_no_fewer = old.required_members.iter().all(|name| new.required_members.contains(name));
    let breaks = match (needs_no_more, needs_no_fewer) {
        (true, true) => return,
        (true, false) => Breaks::Consumers,
        (false, true) => Breaks::Producers,
        (false, false) => Breaks::Both,
    };
    log.list("the list of required members", &old.required_members, &new.required_members, breaks);
}

fn notation(old: &Notation, new: &Notation, log: &mut Log) {
    let zone = |notation: &Notation| match notation.zone {
        Zone::Utc => Some("UTC".to_owned()),
        zone => crate::write::zone_name(zone),
    };
    let epoch = |notation: &Notation| notation.epoch_nanos.map(crate::write::epoch_name);
    log.setting("the time format", text(&old.time_format), text(&new.time_format), Breaks::Producers);
    log.setting("the default time zone", zone(old), zone(new), Breaks::Producers);
    log.setting("`epoch`", epoch(old), epoch(new), Breaks::Producers);
    log.limit("`timezone`", old.has_offset, new.has_offset, new.has_offset.is_none());
    log.list("`from`", &old.from, &new.from, Breaks::Producers);
    missing_markers(&old.missing, &new.missing, log);
}

pub(super) fn missing_markers(old: &[String], new: &[String], log: &mut Log) {
    let breaks = if old.iter().all(|marker| new.contains(marker)) { Breaks::Nobody } else { Breaks::Producers };
    log.setting("the list of missing-value markers", joined(old), joined(new), breaks);
}

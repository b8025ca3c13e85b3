//! Lists what an exporter did not take.

use weir_contract::{Notation, Object, Settings};

use crate::notes::Notes;

pub(super) fn note(object: &Object, notes: &mut Notes) {
    let mut note_all = |place: &str, remaining: &[(bool, &str)]| {
        remaining.iter().filter(|(is_left, _)| *is_left).for_each(|(_, what)| notes.left_out(place, what));
    };
    let settings = &object.settings;
    note_all(
        &object.name,
        &[
            (!object.key.is_empty(), "the key"),
            (settings.strict, "`strict`"),
            (*settings != Settings { strict: settings.strict, ..Settings::default() }, "the `weir` custom property"),
        ],
    );
    for (path, property) in object.paths() {
        let limits = &property.limits;
        let remaining = [
            (property.required, "`required`"),
            (property.unique, "`unique`"),
            (property.description.is_some(), "the description"),
            (property.classification.is_some(), "the classification"),
            (property.unit.is_some(), "the unit"),
            (property.notation != Notation::default(), "how its values are written"),
            (limits.minimum.is_some() || limits.maximum.is_some(), "a bound"),
            (limits.multiple_of.is_some(), "`multipleOf`"),
            (limits.min_size.is_some() || limits.max_size.is_some(), "a limit on the size"),
            (limits.pattern.is_some(), "the pattern"),
            (limits.format.is_some(), "the format"),
            (limits.allowed.is_some(), "the list of allowed values"),
            (limits.unique_items, "`uniqueItems`"),
            (!limits.required_members.is_empty(), "the list of required members"),
        ];
        note_all(&format!("{}.{path}", object.name), &remaining);
    }
    for rule in &object.rules {
        let place =
            rule.property.as_ref().map_or_else(|| object.name.clone(), |path| format!("{}.{path}", object.name));
        notes.left_out(&place, format!("the rule `{}`", rule.label));
    }
}

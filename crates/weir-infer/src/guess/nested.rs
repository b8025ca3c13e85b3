//! Objects and arrays.

use indexmap::IndexMap;
use weir_contract::Type;
use weir_core::limits;
use weir_format::raw::{Cell, Kind};

use super::{Guess, Guesser, most_strays, strays};
use crate::sample::Values;

/// An object with more different members than this has data for its keys.
const MOST_MEMBERS: usize = 200;

impl Guesser<'_> {
    pub(super) fn nested(&self, name: &str, values: &Values, depth: usize) -> Guess {
        let all_open_with = |bracket| {
            let opens = |cell: &Cell| cell.kind == Kind::Nested && cell.text.starts_with(bracket);
            depth + 1 < limits::DECLARED_NESTING && strays(values, most_strays(values.total()), opens).is_some()
        };
        let mut guess = Guess::of(name, Type::Any);
        let mut part = |name: &str, values: &Values| {
            let mut inner = self.guess(name, values, depth + 1);
            guess.is_zoneless |= inner.is_zoneless;
            guess.doubts.append(&mut inner.doubts);
            inner.property
        };
        let data_type = if all_open_with('[') {
            let mut items = Values::default();
            for (cell, count) in values.iter() {
                cell.items().into_iter().flatten().for_each(|item| _ = items.add(item, count));
            }
            let mut item = part(name, &items);
            item.name.clear();
            Type::Array(Box::new(item))
        } else if all_open_with('{') {
            match members(values) {
                Some(members) => Type::Object(members.iter().map(|(name, values)| part(name, values)).collect()),
                None => Type::FreeObject,
            }
        } else {
            Type::Any
        };
        guess.property.data_type = data_type;
        guess
    }
}

/// `None` if the objects have no fixed members.
fn members(objects: &Values) -> Option<IndexMap<String, Values>> {
    let mut members: IndexMap<String, Values> = IndexMap::new();
    for (cell, count) in objects.iter() {
        for (name, member) in cell.members().into_iter().flatten().filter(|(name, _)| !name.is_empty()) {
            members.entry(name).or_default().add(member, count);
        }
        if members.len() > MOST_MEMBERS {
            return None;
        }
    }
    (!members.is_empty()).then_some(members)
}

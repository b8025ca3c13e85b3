//! Names for Avro and Protobuf, which allow only letters, digits and underscores.

use std::collections::HashSet;

use weir_contract::{Property, Type};

use super::name_in_data;
use crate::notes::Notes;

/// The names that one scope has given out.
#[derive(Default)]
pub(super) struct Scope(HashSet<String>);

impl Scope {
    /// A valid name near `wanted` that clashes with no other, even as Protobuf's JSON names.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut base = wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !is_symbol(&base) {
            base.insert(0, '_');
        }
        let mut name = base.clone();
        for number in 2.. {
            if self.0.insert(name.replace('_', "").to_lowercase()) {
                break;
            }
            name = format!("{base}_{number}");
        }
        name
    }

    pub fn field(&mut self, property: &Property, path: &str, notes: &mut Notes) -> String {
        let wanted = name_in_data(property);
        let name = self.claim(&wanted);
        if name != wanted {
            notes.add(path, format!("the name cannot be used, so it becomes `{name}`"));
        }
        name
    }
}

pub(super) fn is_symbol(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `wash_cycles` becomes `WashCycles`.
pub(super) fn type_name(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).map(capitalised).collect()
}

/// Takes a string's allowed values, if each can be the name of an enumeration's member.
pub(super) fn take_symbols(property: &mut Property) -> Option<Vec<String>> {
    let is_text = matches!(property.data_type, Type::String | Type::Any);
    let values = property.limits.allowed.take_if(|values| is_text && values.iter().all(|it| is_symbol(&it.text)))?;
    let mut seen = HashSet::new();
    Some(values.into_iter().map(|value| value.text).filter(|symbol| seen.insert(symbol.clone())).collect())
}

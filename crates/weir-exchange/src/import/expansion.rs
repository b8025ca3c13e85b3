//! Bounds on following named types: a few lines can stand for billions of properties.

use weir_contract::{Object, Property, Type};
use weir_core::{Error, ErrorKind, Result, limits};

use crate::notes::Notes;

const MOST_STEPS: usize = 100_000;
const BYTES_PER_STEP: usize = 128;

#[derive(Default)]
pub(super) struct Budget {
    steps: usize,
}

impl Budget {
    /// Counts a visit to one schema, which copies about `bytes` of text.
    pub fn spend(&mut self, depth: usize, bytes: usize) -> Result<()> {
        self.steps += 1 + bytes / BYTES_PER_STEP;
        if depth > limits::NESTING {
            return Err(Error::invalid(format!("types are nested more than {} levels deep", limits::NESTING)));
        }
        if self.steps > MOST_STEPS {
            return Err(Error::new(ErrorKind::TooLarge, "the types expand to too many properties for a contract"));
        }
        Ok(())
    }

    pub fn spend_on(&mut self, property: &Property) -> Result<()> {
        let values: usize = property.limits.allowed.iter().flatten().map(|value| value.text.len() + 16).sum();
        let pattern = property.limits.pattern.as_ref().map_or(0, |pattern| 8 * BYTES_PER_STEP + pattern.as_str().len());
        self.spend(0, values + pattern + property.description.as_ref().map_or(0, String::len))
    }
}

pub(super) fn cut_recursion(path: &str, notes: &mut Notes) -> Type {
    notes.add(path, "the type contains itself, so what is inside it here is not checked");
    Type::FreeObject
}

pub(super) fn record(members: Vec<Property>) -> Type {
    if members.is_empty() { Type::FreeObject } else { Type::Object(members) }
}

pub(super) fn map_of(key: Type, value: Property) -> Type {
    Type::Map { key: Box::new(Property::new("", key)), value: Box::new(value) }
}

/// The object that has a record's members as its properties.
pub(super) fn object_of(name: &str, record: Property) -> Option<Object> {
    let Type::Object(properties) = record.data_type else { return None };
    Some(Object { name: name.to_owned(), description: record.description, properties, ..Object::default() })
}

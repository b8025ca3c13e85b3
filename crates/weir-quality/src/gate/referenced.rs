//! What a gate needs to know from outside its stream.

use std::sync::Arc;

use foldhash::HashSet;

use super::Surroundings;

/// A gate takes one for each of its foreign keys, in order, and then one for its context.
#[derive(Debug, Clone)]
pub enum Referenced {
    /// The rule is not checked.
    Unavailable,
    /// The hashes of the values that a foreign key may take.
    Values(Arc<HashSet<u128>>),
    Entities(Arc<dyn Surroundings>),
}

impl Referenced {
    /// Whether the two are one, and so give the same verdicts.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unavailable, Self::Unavailable) => true,
            (Self::Values(a), Self::Values(b)) => Arc::ptr_eq(a, b),
            (Self::Entities(a), Self::Entities(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

pub(crate) fn surroundings(referenced: &[Referenced]) -> Option<&dyn Surroundings> {
    if let Some(Referenced::Entities(entities)) = referenced.last() { Some(&**entities) } else { None }
}

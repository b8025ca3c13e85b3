use std::sync::Arc;

use crate::entity::fit;
use crate::{Attribute, Entity, Fate, Name};

/// What a writer says of an entity.
#[derive(Debug, Clone, Default)]
pub struct Fragment {
    /// In an update, these are added to those that it has.
    pub types: Vec<Name>,
    /// `None` leaves them as they are.
    pub scopes: Option<Vec<Name>>,
    pub attributes: Vec<Attribute>,
}

impl From<Vec<Attribute>> for Fragment {
    fn from(attributes: Vec<Attribute>) -> Self {
        Self { attributes, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Create,
    Update,
    /// An update whose instances take the place, in history, of those observed at the same time.
    Observe,
    Delete,
    /// Replaces or removes one instance in history, and leaves the entity alone.
    Amend,
    /// Removes attributes from the entity and its history. With none, it removes a deleted entity's whole history.
    Erase,
}

impl Op {
    const ALL: [Self; 6] = [Self::Create, Self::Update, Self::Observe, Self::Delete, Self::Amend, Self::Erase];

    pub fn name(self) -> &'static str {
        ["create", "update", "observe", "delete", "amend", "erase"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|op| op.name() == name)
    }
}

#[derive(Debug, Clone)]
pub struct Change {
    pub op: Op,
    pub serial: u64,
    pub id: Arc<str>,
    /// As they are after the change.
    pub types: Arc<[Name]>,
    pub scopes: Arc<[Name]>,
    pub attributes: Vec<Attribute>,
    /// The same for all changes of one request, and for no other.
    pub at: i64,
    /// The instance that is amended.
    pub instance: Option<Arc<str>>,
}

impl Change {
    pub fn erases_all(&self) -> bool {
        self.op == Op::Erase && self.attributes.is_empty()
    }

    /// The entity as this change leaves it. Writing, recovery and notifications all go by this.
    pub fn apply(&self, before: Option<&Entity>) -> Option<Entity> {
        let (created_at, mut attributes) = match (self.op, before) {
            (Op::Create, _) => (self.at, Vec::new()),
            (Op::Delete, _) | (_, None) => return None,
            (Op::Amend, Some(before)) => return Some(before.clone()),
            (_, Some(before)) => (before.created_at, before.attributes.clone()),
        };
        for attribute in &self.attributes {
            let stamped = |created_at| Attribute { created_at, modified_at: self.at, ..attribute.clone() };
            match (attribute.fate, attributes.iter().position(|own| own.has_place_of(attribute))) {
                (Fate::Set, Some(place)) => attributes[place] = stamped(attributes[place].created_at),
                (Fate::Set, None) => attributes.push(stamped(self.at)),
                (Fate::Deleted, Some(place)) => _ = attributes.remove(place),
                (Fate::Deleted, None) | (Fate::Late, _) => {}
            }
        }
        fit(&mut attributes);
        let (id, types, scopes) = (self.id.clone(), self.types.clone(), self.scopes.clone());
        Some(Entity { serial: self.serial, id, types, scopes, attributes, created_at, modified_at: self.at })
    }
}

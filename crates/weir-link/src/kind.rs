use std::sync::Arc;

use weir_context::{Entity, Fragment, Name, Terms};
use weir_contract::Link;

/// The entities of a link's type. A short name stands for that name in any vocabulary.
#[derive(Debug, Clone)]
pub struct Kind {
    name: Name,
    is_iri: bool,
}

impl Kind {
    pub fn of(link: &Link) -> Self {
        Self { name: Terms::default().expand(&link.entity_type), is_iri: link.entity_type.contains(':') }
    }

    pub fn short_name(&self) -> &str {
        self.name.local()
    }

    pub(crate) fn is_among(&self, types: &[Name]) -> bool {
        types.iter().any(|it| *it == self.name || (!self.is_iri && it.local() == self.short_name()))
    }

    pub fn has(&self, entity: &Entity) -> bool {
        self.is_among(&entity.types)
    }

    /// Of those that share an id.
    pub(crate) fn first(&self, entities: Vec<Arc<Entity>>) -> Option<Arc<Entity>> {
        entities.into_iter().find(|entity| self.has(entity))
    }

    /// What makes a new one.
    pub(crate) fn fragment(&self) -> Fragment {
        Fragment { types: vec![self.name.clone()], ..Fragment::default() }
    }
}

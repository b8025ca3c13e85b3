//! How a stream's records name entities.

use crate::Object;

/// A property that holds the ids of entities of one type.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    /// A short name, or an IRI.
    pub entity_type: String,
    pub id: String,
    /// What an entity's id has before the property's value.
    pub prefix: String,
}

/// The entity that each record's context is copied from.
#[derive(Debug, Clone, PartialEq)]
pub struct ContextSource {
    pub link: Link,
    pub unknown: Unknown,
}

/// What becomes of a record whose entity is not there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    Quarantine,
    Flag,
    Register,
}

impl Unknown {
    pub(crate) const ALL: [Self; 3] = [Self::Quarantine, Self::Flag, Self::Register];

    pub(crate) fn name(self) -> &'static str {
        ["quarantine", "flag", "register"][self as usize]
    }
}

impl Link {
    pub fn entity_id(&self, value: &str) -> String {
        [&self.prefix, value].concat()
    }
}

impl Object {
    /// The properties that are copied from entities, each with its place and its path.
    pub fn context_paths(&self) -> impl Iterator<Item = (usize, &str)> {
        self.properties.iter().enumerate().filter_map(|(column, it)| Some((column, it.context.as_deref()?)))
    }

    /// That of its context, and that which it is bound by.
    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.settings.context.iter().map(|it| &it.link).chain(&self.settings.entity)
    }

    /// Its context, if an entity that is not there is to be made.
    pub fn registering(&self) -> Option<&Link> {
        self.settings.context.as_ref().filter(|it| it.unknown == Unknown::Register).map(|it| &it.link)
    }

    pub fn changes_entities(&self) -> bool {
        self.settings.entity.is_some() || self.registering().is_some()
    }

    /// The first whose entities are what its series are about.
    pub fn series_link(&self) -> Option<&Link> {
        let series = self.series_columns();
        self.links().find(|link| self.index_of(&link.id).is_some_and(|column| series.contains(&column)))
    }
}

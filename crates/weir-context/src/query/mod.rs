//! Which entities a query or a subscription is about, and in what order.

mod condition;
mod geography;
mod logic;
mod order;
mod path;
mod scan;

use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use weir_core::{Error, Result, text};

pub use self::condition::{Condition, Dialect};
pub use self::geography::{GeoQuery, Relation, geometry, geometry_of};
pub use self::logic::Logic;
pub use self::order::Order;
use crate::{Entity, Name, Terms};

/// Finds the entity that a relationship points to.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Arc<Entity>>;

/// Each part that is given must hold.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Any one of these.
    pub selectors: Vec<Selector>,
    /// It has any one of these.
    pub attributes: Vec<Name>,
    pub conditions: Vec<Logic<Condition>>,
    pub geo: Option<GeoQuery>,
    pub scopes: Option<Logic<Scope>>,
}

#[derive(Debug, Clone, Default)]
pub struct Selector {
    pub ids: Vec<Arc<str>>,
    pub id_pattern: Option<Regex>,
    pub types: Option<Logic<Name>>,
    pub type_pattern: Option<Regex>,
}

/// A path in which `+` is any one level, and a last `#` any number of them.
#[derive(Debug, Clone)]
pub struct Scope(Vec<String>);

impl Selection {
    pub fn matches(&self, entity: &Entity, lookup: Lookup) -> bool {
        self.identifies(entity)
            && (self.attributes.is_empty() || entity.attributes.iter().any(|it| self.attributes.contains(&it.name)))
            && self.conditions.iter().all(|logic| logic.holds(&|condition| condition.holds(entity, lookup)))
            && self.geo.as_ref().is_none_or(|geo| geo.holds(entity))
    }

    /// By id, types and scopes alone.
    pub fn identifies(&self, entity: &Entity) -> bool {
        (self.selectors.is_empty() || self.selectors.iter().any(|it| it.matches(&entity.id, &entity.types)))
            && self.scopes.as_ref().is_none_or(|logic| logic.holds(&|scope| scope.covers(&entity.scopes)))
    }

    /// The part of this that `identifies` goes by.
    pub fn identity(&self) -> Self {
        Self { selectors: self.selectors.clone(), scopes: self.scopes.clone(), ..Self::default() }
    }
}

impl Selector {
    pub fn matches(&self, id: &str, types: &[Name]) -> bool {
        (self.ids.is_empty() || self.ids.iter().any(|own| &**own == id))
            && self.id_pattern.as_ref().is_none_or(|pattern| pattern.is_match(id))
            && self.types.as_ref().is_none_or(|logic| logic.holds(&|name| types.contains(name)))
            && self.type_pattern.as_ref().is_none_or(|pattern| types.iter().any(|name| pattern.is_match(name)))
    }
}

/// NGSI-LD's selection of types, such as `(Pump;Asset),Valve`. `*` is every type.
pub fn types(text: &str, terms: &Terms) -> Result<Option<Logic<Name>>> {
    (text != "*").then(|| Logic::parse(text, "|,", &|term| Ok(terms.expand(term)))).transpose()
}

pub fn scopes(text: &str) -> Result<Logic<Scope>> {
    let levels = |path: &str| Ok(Scope(levels_of(path).map(str::to_owned).collect()));
    Logic::parse(text, "|,", &levels)
}

fn levels_of(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|level| !level.is_empty())
}

impl Scope {
    /// `/` covers the entities that have no scope.
    fn covers(&self, scopes: &[Name]) -> bool {
        let covers = |scope: &Name| {
            let mut levels = levels_of(scope);
            let wanted = self.0.iter().take_while(|level| *level != "#");
            wanted.into_iter().all(|wanted| levels.next().is_some_and(|level| wanted == "+" || wanted == level))
                && (self.0.last().is_some_and(|last| last == "#") || levels.next().is_none())
        };
        (self.0.is_empty() && scopes.is_empty()) || scopes.iter().any(covers)
    }
}

/// An unanchored regular expression, which runs in linear time.
pub fn pattern(text: &str) -> Result<Regex> {
    let invalid = || Error::invalid(format!("`{}` is not a regular expression", text::clipped(text)));
    // POSIX, which NGSI-LD names, gives a repeated `*` no meaning.
    let built = RegexBuilder::new(text).size_limit(1 << 20).build().ok();
    built.filter(|_| !text.replace("\\*", "_").contains("**")).ok_or_else(invalid)
}

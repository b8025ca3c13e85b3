//! `pick` and `omit`: members of an entity, each perhaps with members of the entity that it links to.

use weir_context::{Name, Terms};

use crate::fault::{Answer, bad, quoted};

const MOST_LEVELS: usize = 8;

#[derive(Debug, Clone, Default)]
pub(super) struct Members(Vec<(Name, Members)>);

static NONE: Members = Members(Vec::new());

impl Members {
    /// From `id,locatedAt{id,name}`.
    pub fn parse(text: &str, terms: &Terms) -> Answer<Self> {
        let mut rest = text;
        let members = if text.is_empty() { Some(Self::default()) } else { Self::take(&mut rest, terms, MOST_LEVELS) };
        members.filter(|_| rest.is_empty()).ok_or_else(|| bad(format!("{} is not a list of members", quoted(text))))
    }

    fn take(rest: &mut &str, terms: &Terms, levels: usize) -> Option<Self> {
        let mut members = Vec::new();
        loop {
            let (name, after) = rest.split_at(rest.find([',', '|', '{', '}', ';']).unwrap_or(rest.len()));
            let mut inner = Self::default();
            *rest = after;
            if let Some(inside) = rest.strip_prefix('{') {
                *rest = inside;
                inner = Self::take(rest, terms, levels.checked_sub(1)?)?;
                *rest = rest.strip_prefix('}')?;
            }
            members.push((terms.expand(Some(name).filter(|name| !name.is_empty())?), inner));
            match rest.strip_prefix([',', '|']) {
                Some(more) => *rest = more,
                None => return Some(Self(members)),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn inside(&self, name: &str) -> Option<&Self> {
        self.0.iter().find(|(own, _)| &**own == name).map(|(_, inner)| inner)
    }

    /// Whether it names one of the other's members outright.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.0.iter().any(|(name, _)| other.inside(name).is_some_and(Self::is_empty))
    }
}

/// Which members of one entity are shown.
#[derive(Clone, Copy)]
pub(super) struct Shown<'a> {
    pub pick: &'a Members,
    pub omit: &'a Members,
}

impl Shown<'_> {
    pub fn has(self, name: &str) -> bool {
        (self.pick.is_empty() || self.pick.inside(name).is_some())
            && !self.omit.inside(name).is_some_and(Members::is_empty)
    }

    /// For the entities that this relationship links to.
    pub fn behind(self, name: &str) -> Self {
        Self { pick: self.pick.inside(name).unwrap_or(&NONE), omit: self.omit.inside(name).unwrap_or(&NONE) }
    }
}

//! The part of JSON-LD that NGSI-LD needs: terms to names and back. The core `@context` always comes last, so its
//! terms and its default vocabulary cannot be redefined.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::Name;
use crate::vocabulary::{self, DEFAULT, NGSI_LD};

/// How many terms may stand between one and its IRI.
const MOST_HOPS: usize = 8;

#[derive(Debug, Default)]
pub struct Terms {
    iris: HashMap<String, String>,
    names: HashMap<String, Name>,
    shortest: HashMap<Name, String>,
    /// Terms that can start a compact IRI, the longest namespace first.
    prefixes: Vec<(String, String)>,
}

fn name_of(iri: &str) -> Name {
    let is_short = |term: &&str| !term.is_empty() && !term.contains(':') && vocabulary::iri_of(term).is_none();
    vocabulary::term_of(iri).or_else(|| iri.strip_prefix(DEFAULT).filter(is_short)).unwrap_or(iri).into()
}

impl Name {
    pub fn iri(&self) -> Cow<'_, str> {
        match vocabulary::iri_of(self) {
            Some(iri) => iri.into(),
            None if self.contains(':') => Cow::Borrowed(self),
            None => format!("{DEFAULT}{self}").into(),
        }
    }
}

impl Terms {
    /// From the objects of an `@context`, in order, once every URL in it has been replaced by what it holds.
    pub fn of<'a>(contexts: impl IntoIterator<Item = &'a Map<String, Value>>) -> Self {
        let (mut terms, mut own_vocabulary) = (Self::default(), DEFAULT);
        for context in contexts {
            own_vocabulary = context.get("@vocab").and_then(Value::as_str).unwrap_or(own_vocabulary);
            for term in context.keys().filter(|term| !term.starts_with('@')) {
                match terms.defined(term, context, own_vocabulary, MOST_HOPS).filter(|iri| !iri.starts_with('@')) {
                    Some(iri) => terms.iris.insert(term.clone(), iri),
                    None => terms.iris.remove(term),
                };
            }
        }
        terms.iris.retain(|term, _| vocabulary::iri_of(term).is_none());
        let mut defined: Vec<_> = terms.iris.iter().collect();
        defined.sort_by_key(|(term, _)| (term.len(), *term));
        for (term, iri) in defined {
            terms.names.insert(term.clone(), name_of(iri));
            terms.shortest.entry(name_of(iri)).or_insert_with(|| term.clone());
            if iri.ends_with([':', '/', '?', '#']) && !term.contains(':') {
                terms.prefixes.push((term.clone(), iri.clone()));
            }
        }
        terms.prefixes.sort_by_key(|(_, namespace)| std::cmp::Reverse(namespace.len()));
        terms
    }

    fn defined(&self, term: &str, context: &Map<String, Value>, own_vocabulary: &str, hops: usize) -> Option<String> {
        let target = match context.get(term) {
            None => return self.iris.get(term).cloned().or_else(|| vocabulary::iri_of(term).map(str::to_owned)),
            Some(Value::Object(definition)) => definition.get("@id").map_or(Some(term), Value::as_str)?,
            Some(other) => other.as_str()?,
        };
        let further = |next: &str| self.defined(next, context, own_vocabulary, hops.checked_sub(1)?);
        Some(match target.split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => target.to_owned(),
            Some((prefix, rest)) => further(prefix).map_or_else(|| target.to_owned(), |namespace| namespace + rest),
            None if target.starts_with('@') => target.to_owned(),
            None => (target != term).then(|| further(target)).flatten().unwrap_or(format!("{own_vocabulary}{target}")),
        })
    }

    pub fn expand(&self, term: &str) -> Name {
        if let Some(name) = self.names.get(term) {
            return name.clone();
        }
        let Some((prefix, rest)) = term.split_once(':') else { return term.into() };
        let own = self.prefixes.iter().find(|(own, _)| own == prefix).map(|(_, namespace)| namespace.as_str());
        match own.or_else(|| vocabulary::iri_of(prefix).filter(|iri| iri.ends_with(['/', '#']))) {
            Some(namespace) if !rest.starts_with("//") => name_of(&format!("{namespace}{rest}")),
            _ => name_of(term),
        }
    }

    pub fn compact<'a>(&'a self, name: &'a Name) -> Cow<'a, str> {
        let is_short = !name.contains(':');
        match self.shortest.get(name).filter(|_| !is_short || vocabulary::iri_of(name).is_none()) {
            Some(term) => term.into(),
            None if is_short && !self.names.contains_key(&**name) => Cow::Borrowed(name),
            None => {
                let (iri, own) = (name.iri(), self.prefixes.iter().map(|(term, iri)| (term.as_str(), iri.as_str())));
                let shortened = own.chain([("ngsi-ld", NGSI_LD)]).find_map(|(prefix, namespace)| {
                    Some(format!("{prefix}:{}", iri.strip_prefix(namespace).filter(|rest| !rest.is_empty())?))
                });
                shortened.map_or(iri, Cow::Owned)
            }
        }
    }
}

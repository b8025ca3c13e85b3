//! From an entity to the values that a query names.

use serde_json::Value;
use weir_core::{Error, Result, text};

use super::Lookup;
use super::condition::Dialect;
use super::logic::split;
use crate::{Attribute, Datum, Entity, Name, Time};

const MOST_LINKS: usize = 8;

#[derive(Debug, Clone)]
pub(super) struct Path {
    /// Relationships to follow first, each with the types that its target may have.
    links: Vec<(Name, Vec<Name>)>,
    /// An attribute, and then sub-attributes.
    names: Vec<Name>,
    /// Into the value. `*` is every member.
    keys: Vec<String>,
}

impl Path {
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self> {
        let invalid = || Error::invalid(format!("`{}` does not name an attribute", text::clipped(text)));
        let steps = |text: &'_ str| -> Result<Vec<String>> {
            let steps = if text.contains("://") { vec![text] } else { split(text, ".")? };
            let is_name = |step: &&str| !step.is_empty() && !step.contains(|c| "=<>!~(){}[]\" ".contains(c));
            let unquoted = steps.iter().map(|step| step.trim_matches('\'').to_owned());
            steps.iter().all(is_name).then(|| unquoted.collect()).ok_or_else(invalid)
        };
        let terms = match dialect {
            Dialect::Ld(terms) => terms,
            Dialect::Values | Dialect::Metadata => {
                let mut names = steps(text)?;
                let count = if matches!(dialect, Dialect::Values) { 1 } else { 2 };
                let keys = (names.len() >= count).then(|| names.split_off(count)).ok_or_else(invalid)?;
                return Ok(Self { links: Vec::new(), names: names.iter().map(|it| Name::from(&**it)).collect(), keys });
            }
        };
        let (mut links, mut rest) = (Vec::new(), text);
        while let Some((link, inner)) = rest.strip_suffix('}').and_then(|it| it.split_once('{')) {
            let typed = inner.split_once(':').filter(|(types, _)| !types.contains('{') && !inner.contains("://"));
            let types = typed.iter().flat_map(|(types, _)| types.split(',')).map(|name| terms.expand(name));
            links.push((terms.expand(link), types.collect()));
            rest = typed.map_or(inner, |(_, inner)| inner);
            if links.len() > MOST_LINKS {
                return Err(invalid());
            }
        }
        let (names, keys) = rest.strip_suffix(']').and_then(|it| it.split_once('[')).unwrap_or((rest, ""));
        let keys = if keys.is_empty() { Vec::new() } else { steps(&keys.replace("][", "."))? };
        Ok(Self { links, names: steps(names)?.iter().map(|name| terms.expand(name)).collect(), keys })
    }

    /// If it is just an attribute's own value.
    pub fn plain(&self) -> Option<&Name> {
        let is_plain = self.links.is_empty() && self.keys.is_empty() && self.names.len() == 1;
        self.names.first().filter(|name| is_plain && !is_own_member(name))
    }

    /// One for each instance that has it.
    pub fn values(&self, entity: &Entity, lookup: Lookup) -> Vec<Datum> {
        let mut values = Vec::new();
        self.collect(entity, 0, lookup, &mut values);
        values
    }

    fn collect(&self, entity: &Entity, followed: usize, lookup: Lookup, values: &mut Vec<Datum>) {
        if let Some((link, types)) = self.links.get(followed) {
            let targets = entity.instances(link).flat_map(Attribute::targets).filter_map(|id| lookup(&id));
            let wanted = targets.filter(|it| types.is_empty() || types.iter().any(|name| it.types.contains(name)));
            return wanted.for_each(|target| self.collect(&target, followed + 1, lookup, values));
        }
        let Some((name, members)) = self.names.split_first() else { return };
        let before = values.len();
        entity.instances(name).for_each(|instance| self.descend(instance, members, values));
        if values.len() == before && members.is_empty() {
            values.extend(own_member(entity, name));
        }
    }

    fn descend(&self, attribute: &Attribute, members: &[Name], values: &mut Vec<Datum>) {
        match members.split_first() {
            Some((name, rest)) if attribute.member(name).is_some() => {
                attribute.members.iter().filter(|it| it.name == *name).for_each(|it| self.descend(it, rest, values))
            }
            Some((name, [])) => values.extend(match &**name {
                "observedAt" | "TimeInstant" => attribute.observed_at.map(time),
                "createdAt" | "dateCreated" => Some(time(attribute.created_at.into())),
                "modifiedAt" | "dateModified" => Some(time(attribute.modified_at.into())),
                "unitCode" => attribute.unit_code.as_deref().map(Datum::from),
                "datasetId" => attribute.dataset_id.as_deref().map(Datum::from),
                "value" | "object" => Some(attribute.value.clone()),
                _ => None,
            }),
            Some(_) => {}
            None if self.keys.is_empty() => values.push(attribute.value.clone()),
            None => pick(&attribute.value.to_json(), &self.keys, values),
        }
    }
}

fn time(time: Time) -> Datum {
    time.to_string().as_str().into()
}

fn is_own_member(name: &str) -> bool {
    ["id", "type", "scope", "createdAt", "dateCreated", "modifiedAt", "dateModified"].contains(&name)
}

fn own_member(entity: &Entity, name: &str) -> Option<Datum> {
    match name {
        "id" => Some(Datum::Text(entity.id.clone())),
        "type" => entity.types.first().map(|name| Datum::from(&**name)),
        "scope" => entity.scopes.first().map(|name| Datum::from(&**name)),
        "createdAt" | "dateCreated" => Some(time(entity.created_at.into())),
        "modifiedAt" | "dateModified" => Some(time(entity.modified_at.into())),
        _ => None,
    }
}

fn pick(value: &Value, keys: &[String], values: &mut Vec<Datum>) {
    match (keys.split_first(), value) {
        (None, _) => values.push(value.into()),
        (Some((key, rest)), Value::Object(members)) => {
            members.iter().filter(|(own, _)| key == "*" || *own == key).for_each(|(_, it)| pick(it, rest, values))
        }
        (Some(_), Value::Array(items)) => items.iter().for_each(|item| pick(item, keys, values)),
        (Some(_), _) => {}
    }
}

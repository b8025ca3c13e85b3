//! `/types` and `/attributes`

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tokio::task::block_in_place;
use weir_context::query::{Logic, Selection, Selector};
use weir_context::{Kind, Name, Terms};

use super::exchange::{PLAIN, reply};
use super::read;
use crate::Need;
use crate::call::{Call, Reply};
use crate::fault::{Answer, missing};

#[derive(Default)]
struct Census {
    /// How many entities each has, and their attributes.
    types: BTreeMap<Name, (usize, BTreeSet<Name>)>,
    /// How many instances each has, and their kinds.
    attributes: BTreeMap<Name, (usize, BTreeSet<Kind>)>,
}

impl Census {
    fn of(call: &Call, selection: &Selection) -> Self {
        let mut census = Self::default();
        for entity in call.broker.store.select(selection) {
            for name in entity.types.iter() {
                let (count, names) = census.types.entry(name.clone()).or_default();
                *count += 1;
                names.extend(entity.attributes.iter().map(|attribute| attribute.name.clone()));
            }
            for attribute in &entity.attributes {
                let (count, kinds) = census.attributes.entry(attribute.name.clone()).or_default();
                *count += 1;
                kinds.insert(attribute.kind);
            }
        }
        census
    }

    fn types_with(&self, attribute: &Name) -> impl Iterator<Item = &Name> {
        self.types.iter().filter(move |(_, (_, names))| names.contains(attribute)).map(|(name, _)| name)
    }
}

fn compacted<'a>(names: impl IntoIterator<Item = &'a Name>, terms: &Terms) -> Value {
    names.into_iter().map(|name| terms.compact(name)).collect()
}

fn described(name: &Name, terms: &Terms, more: &str, value: Value) -> Value {
    json!({"id": name.iri(), "type": "Attribute", "attributeName": terms.compact(name), more: value})
}

fn list(kind: &str, member: &str, names: Value) -> Value {
    json!({"id": format!("urn:ngsi-ld:{kind}:{}", uuid::Uuid::new_v4()), "type": kind, member: names})
}

pub(super) async fn types(call: &Call<'_>, term: Option<&str>) -> Answer<Reply> {
    call.admit(Need::Read, &["details local"])?;
    let (media, context) = (call.accepted(PLAIN)?, call.linked_context().await?);
    let (terms, name) = (context.terms(), term.map(|term| read::name(term, context.terms())).transpose()?);
    let selector = Selector { types: name.clone().map(Logic::One), ..Selector::default() };
    let census = block_in_place(|| Census::of(call, &Selection { selectors: vec![selector], ..Selection::default() }));
    let head = |name: &Name, kind: &str| json!({"id": name.iri(), "type": kind, "typeName": terms.compact(name)});
    let body = match name {
        Some(name) => {
            let (mut info, all) = (head(&name, "EntityTypeInfo"), census.attributes.iter());
            info["entityCount"] = census.types.get(&name).ok_or_else(|| missing("entity of the type", &name))?.0.into();
            info["attributeDetails"] =
                all.map(|(name, it)| described(name, terms, "attributeTypes", json!(it.1))).collect();
            info
        }
        None if call.flag("details")? => {
            let detailed = |(name, (_, attributes)): (&Name, &(usize, BTreeSet<Name>))| {
                let mut details = head(name, "EntityType");
                details["attributeNames"] = compacted(attributes, terms);
                details
            };
            census.types.iter().map(detailed).collect()
        }
        None => list("EntityTypeList", "typeList", compacted(census.types.keys(), terms)),
    };
    Ok(reply(200, media, &context, body))
}

pub(super) async fn attributes(call: &Call<'_>, term: Option<&str>) -> Answer<Reply> {
    call.admit(Need::Read, &["details local"])?;
    let (media, context) = (call.accepted(PLAIN)?, call.linked_context().await?);
    let (terms, census) = (context.terms(), block_in_place(|| Census::of(call, &Selection::default())));
    let with_types = |name: &Name| described(name, terms, "typeNames", compacted(census.types_with(name), terms));
    let body = match term {
        Some(term) => {
            let name = read::name(term, terms)?;
            let (count, kinds) = census.attributes.get(&name).ok_or_else(|| missing("attribute", term))?;
            let mut info = with_types(&name);
            (info["attributeCount"], info["attributeTypes"]) = (json!(count), json!(kinds));
            info
        }
        None if call.flag("details")? => census.attributes.keys().map(with_types).collect(),
        None => list("AttributeList", "attributeList", compacted(census.attributes.keys(), terms)),
    };
    Ok(reply(200, media, &context, body))
}

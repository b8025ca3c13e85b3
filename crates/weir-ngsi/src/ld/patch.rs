//! Changes to part of an attribute. The instance is written as JSON, patched there, and read again, so the outcome is
//! checked as any new attribute is.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::{Attribute, Entity, Fragment, Kind, Name};

use super::read::{self, KINDS};
use super::view::View;
use super::{Context, NULL};
use crate::fault::{Answer, bad, quoted};
use crate::shape::Shape;

/// With `is_deep`, objects in the patch are merged into those that are there, at any depth.
pub(super) fn attribute(
    old: &Attribute,
    patch: &Value,
    context: &Arc<Context>,
    is_deep: bool,
    is_observation: bool,
) -> Answer<Attribute> {
    let (_, type_name, key) = KINDS[old.kind as usize];
    if patch.get("type").is_some_and(|stated| stated != type_name) {
        return Err(bad(format!("{} is a {type_name}; replace it to change that", quoted(&old.name))));
    }
    let observed_at = old.observed_at.filter(|_| !is_observation);
    let mut json = Value::Object(View::new(context.clone()).instance(&Attribute { observed_at, ..old.clone() }));
    for (name, new) in patch.as_object().into_iter().flatten() {
        let deletes_all = name == key && (new == NULL || new["@none"] == NULL);
        let is_whole = !is_deep || deletes_all || (name == key && old.kind == Kind::GeoProperty);
        match json.as_object_mut() {
            Some(members) if new == NULL && !deletes_all => _ = members.shift_remove(name),
            _ if is_whole => json[name] = new.clone(),
            _ => merge(&mut json[name], new),
        }
    }
    read::attribute(old.name.clone(), &json, context.terms())
}

fn merge(old: &mut Value, patch: &Value) {
    let (Some(members), Some(patches)) = (old.as_object_mut(), patch.as_object()) else { return *old = patch.clone() };
    for (name, new) in patches {
        match new == NULL {
            true => _ = members.shift_remove(name),
            false => merge(members.entry(name).or_insert(Value::Null), new),
        }
    }
}

pub(super) fn instance<'a>(entity: &'a Entity, name: &Name, dataset: &Option<Name>) -> Option<&'a Attribute> {
    entity.attributes.iter().find(|it| it.name == *name && it.dataset_id == *dataset)
}

/// What is wrong with a patch whatever it is merged into.
pub(super) fn check(body: &Value) -> Answer<()> {
    let has_null =
        |json: &Value| json.is_null() || KINDS.iter().any(|(.., key)| json.get(key).is_some_and(Value::is_null));
    match body.as_object().into_iter().flatten().find(|(_, json)| read::instances(json).iter().any(has_null)) {
        Some((term, _)) => Err(bad(format!("{} is null; to delete it, write {NULL}", quoted(term)))),
        None => Ok(()),
    }
}

/// In a body that is said to be in the simplified form, an object with a member `value` is itself a value.
pub(super) fn wrap_simplified(body: &mut Value) {
    let attributes = body.as_object_mut().into_iter().flatten().filter(|(term, _)| !read::is_entity_member(term));
    for (_, json) in attributes.filter(|(_, json)| json.get("value").is_some() && json.get("type").is_none()) {
        *json = json!({"value": json.take()});
    }
}

/// What merging the body into the entity writes. `observed_at` goes to those patched instances that had such a time.
pub(super) fn merged(
    entity: &Entity,
    body: &Value,
    context: &Arc<Context>,
    observed_at: Option<&str>,
    is_observation: bool,
) -> Answer<Fragment> {
    let (terms, mut whole, mut patched) = (context.terms(), json!({}), Vec::new());
    for (term, json) in body.as_object().into_iter().flatten() {
        if read::is_entity_member(term) {
            whole[term] = json.clone();
            continue;
        }
        let (name, mut new) = (read::name(term, terms)?, Vec::new());
        for patch in read::instances(json) {
            let Some(old) = instance(entity, &name, &read::dataset(patch.text("datasetId")?)?) else {
                new.push(patch.clone());
                continue;
            };
            let mut names = patch.as_object().into_iter().flat_map(|members| members.keys());
            let has_members = names
                .any(|it| it != "type" && (read::is_attribute_member(it) || old.member(&terms.expand(it)).is_some()));
            let is_bare = !read::is_wrapped(patch) && !has_members;
            let mut patch = if is_bare { json!({KINDS[old.kind as usize].2: patch}) } else { patch.clone() };
            if let Some(time) = observed_at.filter(|_| old.observed_at.is_some() && patch.get("observedAt").is_none()) {
                patch["observedAt"] = time.into();
            }
            patched.push(attribute(old, &patch, context, true, is_observation)?);
        }
        if !new.is_empty() {
            whole[term] = super::view::one_or_many(new);
        }
    }
    let mut fragment = read::fragment(&whole, terms)?;
    fragment.attributes.extend(patched);
    Ok(fragment)
}

//! `/entities/{id}/attrs`

use http::Method;
use serde_json::{Value, json};
use weir_context::{Attribute, Entity, Fragment, Name, Transaction};

use super::entities::{check_id, existing};
use super::{Context, JSON_LD, PREFIX, patch, read};
use crate::Need;
use crate::call::{Call, Reply, empty, escaped, json};
use crate::fault::{Answer, Problem, bad, missing};
use crate::shape::Shape;

/// Writes the fragment, and gives the names of the attributes that it left as they were.
pub(super) fn append(
    transaction: &mut Transaction,
    entity: &Entity,
    mut fragment: Fragment,
    overwrites: bool,
) -> Answer<Vec<Name>> {
    let is_kept = |new: &mut Attribute| !overwrites && entity.in_place_of(new).is_some();
    let kept = fragment.attributes.extract_if(.., is_kept).map(|attribute| attribute.name).collect();
    if let Some(scopes) = fragment.scopes.as_mut().filter(|_| !overwrites) {
        scopes.retain(|scope| !entity.scopes.contains(scope));
        scopes.splice(..0, entity.scopes.iter().cloned());
    }
    transaction.update(entity, fragment)?;
    Ok(kept)
}

/// Sends registered attributes to their providers, and takes them out of the body. Returns whether that was all.
pub(super) async fn forward(call: &Call<'_>, id: &str, body: &mut Value, context: &Context) -> Answer<bool> {
    let (registrations, Some(members)) = (&call.broker.registrations, body.as_object_mut()) else { return Ok(false) };
    if call.flag("local")? {
        return Ok(false);
    }
    let types = call.broker.store.get(id).map(|entity| entity.types.clone()).unwrap_or_default();
    let taker =
        |term: &String| Some((term.clone(), registrations.taker(None, id, &types, &context.terms().expand(term))?));
    let taken: Vec<_> = members.keys().filter_map(taker).collect();
    for (term, registration) in &taken {
        let mut attribute = members.shift_remove(term).unwrap_or_default();
        if !read::is_wrapped(&attribute) {
            attribute = json!({"type": "Property", "value": attribute});
        }
        if call.content_type() == JSON_LD {
            attribute["@context"] = context.source.clone();
        }
        let path = format!("{PREFIX}entities/{}/attrs/{}", escaped(id), escaped(term));
        registrations.forward(call, registration, "PATCH", &path, attribute).await?;
    }
    Ok(!taken.is_empty() && members.keys().all(|name| read::is_entity_member(name)))
}

pub(super) async fn update(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Write, &["local type options"])?;
    let overwrites = call.options("noOverwrite", Problem::MALFORMED)?.is_empty();
    let (mut body, context) = call.ld_body().await?;
    check_id(&body, id)?;
    // A fault anywhere in the body must stop its commands too.
    let whole = read::fragment(&body, context.terms())?;
    let mut updated: Vec<_> = whole.attributes.iter().map(|attribute| attribute.name.clone()).collect();
    if forward(call, id, &mut body, &context).await? {
        return Ok(empty(204));
    }
    let mut fragment = read::fragment(&body, context.terms())?;
    let left = call.write(|transaction| {
        let (entity, mut left) = (existing(transaction, id)?, Vec::new());
        if call.method() == Method::PATCH && entity.scopes.is_empty() && fragment.scopes.take().is_some() {
            left.push(json!({"attributeName": "scope", "reason": "the entity has no scope to update"}));
        }
        for name in append(transaction, &entity, fragment, overwrites)? {
            left.push(json!({"attributeName": name.iri(), "reason": "it exists, and is not to be overwritten"}));
            updated.iter().position(|other| *other == name).map(|place| updated.remove(place));
        }
        Ok(left)
    });
    match left.await? {
        left if left.is_empty() => Ok(empty(204)),
        left => {
            Ok(json(207, &json!({"updated": updated.iter().map(Name::iri).collect::<Vec<_>>(), "notUpdated": left})))
        }
    }
}

/// PUT replaces one instance, and PATCH some of its members.
pub(super) async fn update_one(call: &Call<'_>, id: &str, term: &str) -> Answer<Reply> {
    call.admit(Need::Write, &["local type"])?;
    let (body, context) = call.ld_body().await?;
    let (id, name) = (read::uri(id)?, read::name(term, context.terms())?);
    if read::is_entity_member(&name) || body.as_object().is_some_and(|members| members.is_empty()) {
        return Err(bad("this takes an attribute, with at least one member"));
    }
    if forward(call, id, &mut json!({term: body}), &context).await? {
        return Ok(empty(204));
    }
    let dataset = read::dataset(body.text("datasetId")?)?;
    let revised = |old: &Attribute, is_observation| match call.method() == Method::PUT {
        true => Ok(read::fragment(&json!({term: body}), context.terms())?.attributes),
        false => patch::attribute(old, &body, &context, false, is_observation).map(|new| vec![new]),
    };
    call.write(|transaction| {
        let entity = existing(transaction, id)?;
        let old = patch::instance(&entity, &name, &dataset).ok_or_else(|| missing("such instance of", term))?;
        let revised = revised(old, transaction.takes_observations(&entity))?;
        Ok(transaction.update(&entity, revised.into())?)
    })
    .await?;
    Ok(empty(204))
}

/// Tombstones for the instances that `datasetId` and `deleteAll` name. There is at least one.
pub(super) fn doomed<'a>(call: &Call, name: &Name, all: impl Iterator<Item = &'a Attribute>) -> Answer<Vec<Attribute>> {
    let (dataset, takes_all) = (read::dataset(call.parameter("datasetId"))?, call.flag("deleteAll")?);
    let mut doomed: Vec<Attribute> = Vec::new();
    for instance in all.filter(|it| it.name == *name && (takes_all || it.dataset_id == dataset)) {
        if !doomed.iter().any(|other| other.has_place_of(instance)) {
            doomed.push(instance.tombstone());
        }
    }
    if doomed.is_empty() { Err(missing("such instance of", name)) } else { Ok(doomed) }
}

pub(super) async fn delete(call: &Call<'_>, id: &str, term: &str) -> Answer<Reply> {
    call.admit(Need::Write, &["local type datasetId deleteAll"])?;
    let (id, name) = (read::uri(id)?, read::name(term, call.linked_context().await?.terms())?);
    call.write(|transaction| {
        let entity = existing(transaction, id)?;
        let fragment = match &*name == "scope" && !entity.scopes.is_empty() {
            true => Fragment { scopes: Some(Vec::new()), ..Fragment::default() },
            false => doomed(call, &name, entity.attributes.iter())?.into(),
        };
        Ok(transaction.update(&entity, fragment)?)
    })
    .await?;
    Ok(empty(204))
}

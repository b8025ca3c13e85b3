//! `/entities`

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::task::block_in_place;
use weir_context::{Attribute, Entity, Fragment, Transaction};

use super::criteria::{Criteria, JOINING, SELECTING, SHOWING};
use super::exchange::{GEO_JSON, JSON_LD, PAGING, reply};
use super::view::{Form, View, one_or_many};
use super::{PREFIX, attributes, patch, read};
use crate::Need;
use crate::call::{Call, Headers, JSON, Reply, empty, escaped};
use crate::fault::{Answer, Problem, bad, missing, quoted};

const FORMS: &str = "normalized concise simplified keyValues";
const MEDIA: &[&str] = &[JSON, JSON_LD, GEO_JSON];
/// A purge lets other writes in after each so many entities.
const PURGED_AT_ONCE: usize = 1000;

pub(super) fn existing(transaction: &Transaction, id: &str) -> Answer<Arc<Entity>> {
    transaction.get(id).ok_or_else(|| missing("entity", id))
}

pub(super) fn create_new(transaction: &mut Transaction, id: &str, fragment: Fragment) -> Answer<()> {
    match transaction.get(id) {
        Some(_) => Err(Problem::EXISTS.because(format!("there is already an entity {}", quoted(id)))),
        None => Ok(transaction.create(id, fragment)?),
    }
}

/// The body's id, if it has one, must be the path's.
pub(super) fn check_id(body: &Value, id: &str) -> Answer<()> {
    match read::uri(id)? {
        id if body.get("id").is_none_or(|own| own == id) => Ok(()),
        _ => Err(bad("the body has another id than the path")),
    }
}

pub(super) async fn create(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Write, &["local"])?;
    let (body, context) = call.ld_body().await?;
    let (id, fragment) = (read::id(&body)?, read::fragment(&body, context.terms())?);
    call.write(|transaction| create_new(transaction, id, fragment)).await?;
    Ok(empty(201).with("location", format!("{PREFIX}entities/{}", escaped(id))))
}

pub(super) async fn retrieve(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Read, &[SHOWING, JOINING, "type"])?;
    let (media, criteria) = (call.accepted(MEDIA)?, Criteria::of(call).await?);
    let ((view, _), selection, store) = (criteria.view(call, FORMS)?, criteria.selection()?, &call.broker.store);
    let entity =
        store.get(read::uri(id)?).filter(|it| selection.identifies(it)).ok_or_else(|| missing("entity", id))?;
    let shown = view.entity(store, &entity, &|_, _| {});
    if shown.is_empty() || !selection.matches(&entity, &|_| None) {
        return Err(Problem::NOT_FOUND.because(format!("{} has none of the members asked for", quoted(id))));
    }
    let body = match media {
        GEO_JSON => View::feature(shown, &entity, &criteria.geometry_property()?),
        _ => one_or_many([shown.into()].into_iter().chain(view.beside(store, &[entity])).collect()),
    };
    Ok(reply(200, media, &view.context, body))
}

pub(super) async fn query(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Read, &[SELECTING, SHOWING, JOINING, PAGING, "orderBy expandValues jsonKeys"])?;
    let (media, criteria) = (call.accepted(MEDIA)?, Criteria::of(call).await?);
    let ((view, _), selection) = (criteria.view(call, FORMS)?, criteria.narrow_selection(call)?);
    let (page, store) = (call.ld_page()?, &call.broker.store);
    let (entities, total) = page.of_entities(store, &selection, criteria.order()?);
    let shown = entities.iter().map(|entity| (view.entity(store, entity, &|_, _| {}), entity));
    let body = if media == GEO_JSON {
        let place = criteria.geometry_property()?;
        let features: Vec<_> = shown.map(|(shown, entity)| View::feature(shown, entity, &place)).collect();
        json!({"type": "FeatureCollection", "features": features})
    } else {
        let shown = shown.filter(|(shown, _)| !shown.is_empty()).map(|(shown, _)| Value::Object(shown));
        shown.chain(view.beside(store, &entities)).collect()
    };
    Ok(call.paged(reply(200, media, &view.context, body), page, total, media))
}

pub(super) async fn merge(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Write, &["local type options format observedAt"])?;
    let options = call.options(FORMS, Problem::MALFORMED)?;
    let (mut body, context) = call.ld_body().await?;
    check_id(&body, id)?;
    if call.parameter("format").into_iter().chain(options).find_map(Form::named) == Some(Form::Simplified) {
        patch::wrap_simplified(&mut body);
    }
    patch::check(&body)?;
    if attributes::forward(call, id, &mut body, &context).await? {
        return Ok(empty(204));
    }
    call.write(|transaction| {
        let (entity, observed_at) = (existing(transaction, id)?, call.parameter("observedAt"));
        let merged = patch::merged(&entity, &body, &context, observed_at, transaction.takes_observations(&entity))?;
        Ok(transaction.update(&entity, merged)?)
    })
    .await?;
    Ok(empty(204))
}

pub(super) fn replace_whole(transaction: &mut Transaction, entity: &Entity, fragment: Fragment) -> Answer<()> {
    Ok(transaction.replace(entity, Fragment { scopes: fragment.scopes.or(Some(Vec::new())), ..fragment })?)
}

pub(super) async fn replace(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Write, &["local type"])?;
    let (body, context) = call.ld_body().await?;
    check_id(&body, id)?;
    let fragment = read::fragment(&body, context.terms())?;
    call.write(|transaction| replace_whole(transaction, &*existing(transaction, id)?, fragment)).await?;
    Ok(empty(204))
}

pub(super) async fn delete(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["local type"])?;
    let (id, selection) = (read::uri(id)?, Criteria::of(call).await?.selection()?);
    call.write(|transaction| {
        let entity = transaction.get(id).filter(|it| selection.identifies(it)).ok_or_else(|| missing("entity", id))?;
        Ok(transaction.delete(&entity)?)
    })
    .await?;
    Ok(empty(204))
}

/// Deletes all that a query selects, or some attributes of each.
pub(super) async fn purge(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Manage, &[SELECTING, "keep drop"])?;
    let (criteria, store) = (Criteria::of(call).await?, &call.broker.store);
    let selection =
        if call.parameter("id").is_some() { criteria.selection()? } else { criteria.narrow_selection(call)? };
    let [keep, drop] = ["keep", "drop"].map(|name| read::names(call.list(name), criteria.context.terms()));
    let (keep, drop) = (keep?, drop?);
    if !keep.is_empty() && !drop.is_empty() {
        return Err(bad("`keep` and `drop` cannot go together"));
    }
    let is_dropped = |it: &&Attribute| if keep.is_empty() { drop.contains(&it.name) } else { !keep.contains(&it.name) };
    let selected: Vec<_> = block_in_place(|| store.select(&selection).map(|it| (it.id.clone(), it.serial)).collect());
    for some in selected.chunks(PURGED_AT_ONCE) {
        call.write(|transaction| {
            for (id, serial) in some {
                let now = transaction.with_id(id).into_iter().find(|entity| entity.serial == *serial);
                match now.filter(|entity| selection.matches(entity, &|id| transaction.get(id))) {
                    Some(entity) if keep.is_empty() && drop.is_empty() => transaction.delete(&entity)?,
                    Some(entity) => {
                        let dropped = entity.attributes.iter().filter(is_dropped).map(Attribute::tombstone);
                        transaction.update(&entity, dropped.collect::<Vec<_>>().into())?;
                    }
                    None => {}
                }
            }
            Ok(())
        })
        .await?;
    }
    Ok(empty(204))
}

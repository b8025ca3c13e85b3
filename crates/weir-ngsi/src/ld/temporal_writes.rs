//! Changing `/temporal/entities`

use std::sync::Arc;

use http::Method;
use weir_context::{Attribute, Entity};

use super::attributes::doomed;
use super::entities::{check_id, existing};
use super::{PREFIX, patch, read};
use crate::Need;
use crate::call::{Call, Headers, Reply, empty, escaped};
use crate::fault::{Answer, missing};

/// With an id in the path, the entity must exist.
pub(super) async fn add(call: &Call<'_>, in_path: Option<&str>) -> Answer<Reply> {
    call.admit(Need::Write, &["local"])?;
    let (body, context) = call.ld_body().await?;
    let id = in_path.map_or_else(|| read::id(&body), |id| check_id(&body, id).map(|()| id))?;
    let fragment = read::series(&body, context.terms())?;
    let is_new = call.write(|transaction| {
        in_path.map(|id| existing(transaction, id)).transpose()?;
        let is_new = transaction.get(id).is_none();
        Ok(transaction.observe(id, fragment).map(|()| is_new)?)
    });
    Ok(match is_new.await? {
        true => empty(201).with("location", format!("{PREFIX}temporal/entities/{}", escaped(id))),
        false => empty(204),
    })
}

fn ever(call: &Call, id: &str) -> Answer<Arc<Entity>> {
    call.broker.store.ever(read::uri(id)?).ok_or_else(|| missing("entity", id))
}

async fn instances(call: &Call<'_>, entity: &Entity) -> Answer<Vec<(String, Attribute)>> {
    let mut evolutions = call.broker.store.evolutions(std::slice::from_ref(&entity.id), None).await?;
    Ok(evolutions.remove(&entity.id).unwrap_or_default().into_instances().collect())
}

pub(super) async fn erase(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["local"])?;
    let entity = ever(call, id)?;
    call.write(|transaction| Ok(transaction.erase(&entity)?)).await?;
    Ok(empty(204))
}

pub(super) async fn erase_attribute(call: &Call<'_>, id: &str, term: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["local datasetId deleteAll"])?;
    let (name, entity) = (read::name(term, call.linked_context().await?.terms())?, ever(call, id)?);
    let tombstones = doomed(call, &name, instances(call, &entity).await?.iter().map(|(_, instance)| instance))?;
    call.write(|transaction| Ok(transaction.erase_attributes(&entity, tombstones)?)).await?;
    Ok(empty(204))
}

/// Changes or deletes one instance.
pub(super) async fn amend(call: &Call<'_>, id: &str, term: &str, instance: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["local"])?;
    let (body, context) = match call.method() == Method::PATCH {
        true => {
            let mut body = call.ld_json()?;
            let mut body = body.get_mut(0).map(serde_json::Value::take).unwrap_or(body);
            call.context_of(&mut body).await.map(|context| (Some(body), context))?
        }
        false => (None, call.linked_context().await?),
    };
    let (name, instance, entity) = (read::name(term, context.terms())?, read::uri(instance)?, ever(call, id)?);
    let found = instances(call, &entity).await?.into_iter().find(|(id, it)| id == instance && it.name == name);
    let (_, old) = found.ok_or_else(|| missing("instance", instance))?;
    let new = body.map_or_else(|| Ok(old.tombstone()), |body| patch::attribute(&old, &body, &context, false, false))?;
    call.write(|transaction| Ok(transaction.amend(&entity, instance, new)?)).await?;
    Ok(empty(204))
}

//! `/csourceRegistrations`

use std::sync::Arc;

use serde_json::Value;
use weir_context::Terms;
use weir_context::query::{Selection, Selector};

use super::criteria::{self, Criteria};
use super::exchange::{PAGING, PLAIN, reply};
use super::notices::pairs;
use super::subscriptions::{id_for, patched, shown_body, stored_body};
use super::{PREFIX, read};
use crate::Need;
use crate::call::{Call, Headers, Reply, empty, escaped};
use crate::fault::{Answer, Problem, bad, quoted};
use crate::host::{Document, Sort};
use crate::registrations::{Provider, Registration};
use crate::shape::Shape;
use crate::subscriptions::request;

const SORT: Sort = Sort::LdRegistration;
const WRITES: [&str; 5] = ["updateOps", "redirectionOps", "updateEntity", "updateAttrs", "mergeEntity"];
/// These `contextSourceInfo` keys are settings, and the others are headers.
const SETTINGS: [&str; 4] = ["jsonldContext", "contentType", "accept", "ngsildConformance"];

pub(crate) fn provider(body: &Value) -> Answer<Provider> {
    let (stored, information) = (Terms::default(), body.items("information")?);
    if body["type"] != "ContextSourceRegistration" || information.is_empty() {
        return Err(bad("a registration has the type ContextSourceRegistration, and some `information`"));
    }
    let offer = |item: &Value| {
        let selectors = item.items("entities")?.iter().map(|it| criteria::selector(it, &stored));
        let names = [item.texts("propertyNames")?, item.texts("relationshipNames")?].concat();
        Ok((selectors.collect::<Answer<_>>()?, read::names(names, &stored)?))
    };
    let mut headers = pairs(body.items("contextSourceInfo")?)?;
    headers.retain(|(name, _)| !SETTINGS.contains(&name.as_str()));
    let url = body.needed_text("endpoint")?;
    request("PATCH", url, headers.iter().map(|(name, value)| (name.as_str(), value.as_str())), "")?;
    Ok(Provider {
        url: url.to_owned(),
        offers: information.iter().map(offer).collect::<Answer<_>>()?,
        takes_writes: body.texts("operations")?.iter().any(|operation| WRITES.contains(operation)),
        expires_at: body.time("expiresAt")?,
        headers,
    })
}

pub(super) async fn create(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Manage, &[])?;
    let (mut body, _) = stored_body(call).await?;
    let (id, _alone) = (id_for(&mut body, "ContextSourceRegistration")?, call.broker.managing.lock().await);
    if call.broker.registrations.get(SORT, &id).is_ok() {
        return Err(Problem::EXISTS.because(format!("there is already a registration {}", quoted(&id))));
    }
    call.broker.registrations.put(Document::by(call, SORT, &id, body)).await?;
    Ok(empty(201).with("location", format!("{PREFIX}csourceRegistrations/{}", escaped(&id))))
}

pub(super) async fn update(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &[])?;
    let ((patch, _), _alone) = (stored_body(call).await?, call.broker.managing.lock().await);
    let old = &call.broker.registrations.get(SORT, read::uri(id)?)?.document;
    call.broker.registrations.put(old.revised(patched(old, &patch)?, call.caller)).await?;
    Ok(empty(204))
}

pub(super) async fn delete(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &[])?;
    let _alone = call.broker.managing.lock().await;
    call.broker.registrations.delete(SORT, read::uri(id)?).await?;
    Ok(empty(204))
}

pub(super) async fn retrieve(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["options"])?;
    let (media, context) = (call.accepted(PLAIN)?, call.linked_context().await?);
    let registration = call.broker.registrations.get(SORT, read::uri(id)?)?;
    Ok(reply(200, media, &context, shown_body(call, &registration.document, context.terms())?))
}

pub(super) async fn query(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Manage, &[PAGING, "id type idPattern attrs options"])?;
    let (media, criteria, page) = (call.accepted(PLAIN)?, Criteria::of(call).await?, call.ld_page()?);
    let (selection, all) = (criteria.selection()?, call.broker.registrations.all(SORT));
    let (some, total) = page.of(all.into_iter().filter(|it| could_have(it, &selection)));
    let shown = |it: Arc<Registration>| shown_body(call, &it.document, criteria.context.terms());
    let body = some.into_iter().map(shown).collect::<Answer<_>>()?;
    Ok(call.paged(reply(200, media, &criteria.context, body), page, total, media))
}

/// Whether it offers anything that the query could select.
fn could_have(registration: &Registration, selection: &Selection) -> bool {
    let meets = |wanted: &Selector, offered: &Selector| {
        let is_offered = |name: &_| offered.types.as_ref().is_none_or(|types| types.holds(&|own| own == name));
        let has_id = |it: &Selector, id: &str| Selector { types: None, ..it.clone() }.matches(id, &[]);
        let ids: Vec<_> = wanted.ids.iter().chain(&offered.ids).collect();
        wanted.types.as_ref().is_none_or(|types| types.holds(&is_offered))
            && (ids.is_empty() || ids.iter().any(|id| has_id(wanted, id) && has_id(offered, id)))
    };
    registration.provider.offers.iter().any(|(offered, names)| {
        let has_entities =
            selection.selectors.iter().all(|it| offered.is_empty() || offered.iter().any(|own| meets(it, own)));
        let wanted = &selection.attributes;
        has_entities && (wanted.is_empty() || names.is_empty() || names.iter().any(|name| wanted.contains(name)))
    })
}

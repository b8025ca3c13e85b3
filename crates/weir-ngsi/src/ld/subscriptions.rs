//! `/subscriptions`

use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::{Terms, Time};
use weir_core::clock;

use super::exchange::{PAGING, PLAIN, reply};
use super::notices::DEFAULT_TRIGGERS;
use super::{Context, NULL, PREFIX, contexts, plan, read};
use crate::Need;
use crate::call::{Call, Headers, Reply, empty, escaped};
use crate::fault::{Answer, Problem, bad, quoted};
use crate::host::{Document, Sort};
use crate::shape::Shape;
use crate::subscriptions::Progress;

const SORT: Sort = Sort::LdSubscription;
const NAMES: [&str; 5] =
    ["/watchedAttributes", "/notification/attributes", "/notification/pick", "/notification/omit", "/geoQ/geoproperty"];
const NAMED_ITEMS: [&str; 3] = ["type", "propertyNames", "relationshipNames"];

/// Rewrites each name in a subscription or a registration.
pub(super) fn map_names(body: &mut Value, map: &dyn Fn(&str) -> String) {
    for pointer in NAMES {
        body.pointer_mut(pointer).into_iter().for_each(|names| read::map_names(names, map));
    }
    for list in ["entities", "information"] {
        for item in body.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            for member in NAMED_ITEMS {
                item.get_mut(member).into_iter().for_each(|names| read::map_names(names, map));
            }
            map_names(item, map);
        }
    }
}

/// The request's body, with names as the store has them and without what only the server says.
pub(super) async fn stored_body(call: &Call<'_>) -> Answer<(Value, Arc<Context>)> {
    let (mut body, context) = call.ld_body().await?;
    map_names(&mut body, &|term| context.terms().expand(term).to_string());
    body.as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|name, _| !["status", "createdAt", "modifiedAt"].contains(&&**name)));
    match body.get("expiresAt").filter(|it| *it != NULL).map(|_| body.time("expiresAt")).transpose()?.flatten() {
        Some(expiry) if expiry.micros <= clock::now_micros() => Err(bad("`expiresAt` is in the past")),
        _ => Ok((body, context)),
    }
}

/// The body's own, or a new one.
pub(super) fn id_for(body: &mut Value, kind: &str) -> Answer<String> {
    let id = body.text("id")?.map_or_else(
        || Ok(format!("urn:ngsi-ld:{kind}:{}", uuid::Uuid::new_v4())),
        |id| read::uri(id).map(str::to_owned),
    )?;
    body["id"] = id.as_str().into();
    Ok(id)
}

/// Each member of the patch takes the place of the one that is there.
pub(super) fn patched(document: &Document, patch: &Value) -> Answer<Value> {
    super::entities::check_id(patch, &document.id)?;
    let mut members = document.body.as_object().cloned().unwrap_or_default();
    members.extend(patch.as_object().cloned().unwrap_or_default());
    members.retain(|_, value| !value.is_null() && value != NULL);
    Ok(members.into())
}

/// The body in the caller's terms.
pub(super) fn shown_body(call: &Call, document: &Document, terms: &Terms) -> Answer<Value> {
    let mut body = document.body.clone();
    map_names(&mut body, &|name| terms.compact(&name.into()).into());
    if call.options("sysAttrs count", Problem::MALFORMED)?.contains(&"sysAttrs") {
        body["createdAt"] = json!(Time::from(document.created_at));
        body["modifiedAt"] = json!(Time::from(document.modified_at));
    }
    Ok(body)
}

async fn stated_context(call: &Call<'_>, body: &Value) -> Answer<Option<Arc<Context>>> {
    match body.text("jsonldContext")?.filter(|url| *url != NULL) {
        Some(url) => call.broker.contexts.resolve(&read::uri(url)?.into()).await.map(Some),
        None => Ok(None),
    }
}

pub(super) async fn create(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Manage, &["local"])?;
    let (mut body, context) = stored_body(call).await?;
    let (id, stated) = (id_for(&mut body, "Subscription")?, stated_context(call, &body).await?);
    let mut document = Document {
        query_context: body.get("q").map(|_| context.clone()),
        notice_context: Some(stated.unwrap_or(context)),
        ..Document::by(call, SORT, &id, body)
    };
    plan(&document)?;
    let (_alone, library) = (call.broker.managing.lock().await, &call.broker.contexts);
    if call.broker.subscriptions.has(&id) {
        return Err(Problem::EXISTS.because(format!("there is already a subscription {}", quoted(&id))));
    }
    // A notification's `Link` header has room for one URL.
    if let Some(context) = document.notice_context.as_ref().filter(|context| context.url().is_none()) {
        let body = json!({"@context": context.source});
        let implicit = match library.all().into_iter().find(|it| it.sort == Sort::ImplicitContext && it.body == body) {
            Some(known) => known,
            None => library.add(Document::new(Sort::ImplicitContext, uuid::Uuid::new_v4(), body)).await?,
        };
        document.body["jsonldContext"] = contexts::url_of(call, &implicit).into();
        document.notice_context = stated_context(call, &document.body).await?;
    }
    call.broker.subscriptions.put(document).await?;
    Ok(empty(201).with("location", format!("{PREFIX}subscriptions/{}", escaped(&id))))
}

pub(super) async fn update(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["local"])?;
    let (id, (patch, context)) = (read::uri(id)?, stored_body(call).await?);
    let (stated, _alone) = (stated_context(call, &patch).await?, call.broker.managing.lock().await);
    let (old, _) = call.broker.subscriptions.get(SORT, id)?;
    let mut document = old.revised(patched(&old, &patch)?, call.caller);
    document.query_context = patch.get("q").map(|_| context).or(document.query_context);
    document.notice_context = stated.or(document.notice_context);
    call.broker.subscriptions.put(document).await?;
    Ok(empty(204))
}

pub(super) async fn delete(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["local"])?;
    let _alone = call.broker.managing.lock().await;
    call.broker.subscriptions.delete(SORT, read::uri(id)?).await?;
    Ok(empty(204))
}

/// One, or a page of all.
pub(super) async fn show(call: &Call<'_>, id: Option<&str>) -> Answer<Reply> {
    call.admit(Need::Manage, &[PAGING, "options local"])?;
    let (media, context, all) = (call.accepted(PLAIN)?, call.linked_context().await?, &call.broker.subscriptions);
    let shown = |(document, progress): (Arc<Document>, Progress)| {
        with_status(shown_body(call, &document, context.terms())?, progress)
    };
    if let Some(id) = id {
        return Ok(reply(200, media, &context, shown(all.get(SORT, read::uri(id)?)?)?));
    }
    let page = call.ld_page()?;
    let (some, total) = page.of(all.all(SORT).into_iter());
    Ok(call.paged(reply(200, media, &context, some.into_iter().map(shown).collect::<Answer<_>>()?), page, total, media))
}

fn with_status(mut body: Value, progress: Progress) -> Answer<Value> {
    body["status"] = match (body.time("expiresAt")?, body.truth("isActive")?) {
        (Some(expiry), _) if expiry.micros <= clock::now_micros() => "expired",
        (_, Some(false)) => "paused",
        _ => "active",
    }
    .into();
    if body.get("notificationTrigger").is_none() {
        body["notificationTrigger"] = json!(DEFAULT_TRIGGERS);
    }
    let notification = &mut body["notification"];
    if let Some(at) = progress.last_attempt {
        notification["status"] = if progress.failed_in_a_row == 0 { "ok" } else { "failed" }.into();
        notification["timesSent"] = progress.sent.into();
        notification["lastNotification"] = json!(Time::from(at));
    }
    if let Some((at, _)) = progress.last_success {
        notification["lastSuccess"] = json!(Time::from(at));
    }
    if let Some((at, reason)) = progress.last_failure {
        notification["timesFailed"] = progress.failed.into();
        notification["lastFailure"] = json!(Time::from(at));
        notification["lastFailureReason"] = reason.into();
    }
    Ok(body)
}

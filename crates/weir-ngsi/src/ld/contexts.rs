//! `/jsonldContexts`

use serde_json::{Value, json};
use weir_context::Time;
use weir_context::vocabulary::is_core_url;

use super::JSON_LD;
use super::library::PATH;
use crate::Need;
use crate::call::{Call, Headers, JSON, Reply, empty, json};
use crate::fault::{Answer, Problem, bad};
use crate::host::{Document, Sort};

const KINDS: [(Sort, &str); 3] =
    [(Sort::HostedContext, "Hosted"), (Sort::CachedContext, "Cached"), (Sort::ImplicitContext, "ImplicitlyCreated")];

/// Where the caller can get it.
pub(super) fn url_of(call: &Call, document: &Document) -> String {
    let scheme = call.header("x-forwarded-proto").filter(|scheme| *scheme == "https").unwrap_or("http");
    match document.sort {
        Sort::CachedContext => document.id.clone(),
        _ => format!("{scheme}://{}{PATH}{}", call.header("host").unwrap_or("localhost"), document.id),
    }
}

fn details(call: &Call, document: &Document) -> Value {
    let kind = KINDS.iter().find(|(sort, _)| *sort == document.sort).map(|(_, kind)| kind);
    let created_at = Time::from(document.created_at);
    json!({"URL": url_of(call, document), "localId": document.id, "kind": kind, "createdAt": created_at})
}

pub(super) async fn add(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Manage, &[])?;
    let body = call.json(&[JSON, JSON_LD])?;
    if !matches!(body["@context"], Value::String(_) | Value::Array(_) | Value::Object(_)) {
        return Err(Problem::MALFORMED.because("the body has no `@context`"));
    }
    let body = json!({"@context": body["@context"]});
    let added = call.broker.contexts.add(Document::new(Sort::HostedContext, uuid::Uuid::new_v4(), body)).await?;
    Ok(empty(201).with("location", format!("{PATH}{}", added.id)))
}

pub(super) fn list(call: &Call) -> Answer<Reply> {
    call.admit(Need::Read, &["details kind"])?;
    let sort_of = |wanted| KINDS.iter().find(|(_, kind)| *kind == wanted).map(|(sort, _)| *sort);
    let unknown = || bad("`kind` is Hosted, Cached or ImplicitlyCreated");
    let wanted = call.parameter("kind").map(|kind| sort_of(kind).ok_or_else(unknown)).transpose()?;
    let (all, has_details) = (call.broker.contexts.all(), call.flag("details")?);
    let listed = all.iter().filter(|document| wanted.is_none_or(|sort| sort == document.sort));
    Ok(json(200, &listed.map(|it| if has_details { details(call, it) } else { url_of(call, it).into() }).collect()))
}

pub(super) fn serve(call: &Call, id: &str) -> Answer<Reply> {
    call.admit(Need::Read, &["details"])?;
    let core = is_core_url(id).then(|| Document::new(Sort::CachedContext, id, Value::Null).into());
    let document = core.map_or_else(|| call.broker.contexts.get(id), Ok)?;
    match (call.flag("details")?, document.sort) {
        (true, _) => Ok(json(200, &details(call, &document))),
        (false, Sort::CachedContext) => Err(Problem::UNSUPPORTED.because("a cached @context is served by its own URL")),
        (false, _) => Ok(json(200, &document.body)),
    }
}

pub(super) async fn delete(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &["reload"])?;
    let library = &call.broker.contexts;
    match (call.flag("reload")?, is_core_url(id)) {
        (true, true) => {}
        (false, true) => return Err(bad("the core @context is built in, and cannot be deleted")),
        (true, false) if library.get(id).is_ok_and(|it| it.sort == Sort::CachedContext) => _ = library.load(id).await?,
        (true, false) => return Err(bad("only a cached @context can be reloaded")),
        (false, false) => library.delete(id).await?,
    }
    Ok(empty(204))
}

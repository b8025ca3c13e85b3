//! `/subscriptions` and `/registrations`

use serde_json::{Value, json};
use weir_context::{Name, Time};
use weir_core::clock;

use super::{counted, read};
use crate::Need;
use crate::call::{Call, Headers, JSON, Reply, empty, json};
use crate::fault::{Answer, Problem, bad};
use crate::host::{Document, Sort};
use crate::registrations::Provider;
use crate::shape::Shape;
use crate::subscriptions::{Progress, request};

/// An empty one is none.
pub(super) fn expiry(body: &Value) -> Answer<Option<Time>> {
    if body["expires"] == "" { Ok(None) } else { body.time("expires") }
}

pub(crate) fn provider(body: &Value) -> Answer<Provider> {
    let (provided, provider) = (&body["dataProvided"], &body["provider"]);
    if provider.truth("legacyForwarding")? == Some(true) {
        return Err(Problem::UNSUPPORTED.because("Weir forwards in NGSIv2, and not in its first version"));
    }
    let url = provider["http"].needed_text("url")?;
    let has_path = request("POST", url, [], "")?.uri().path() != "/";
    let selectors: Vec<_> = provided.items("entities")?.iter().map(read::selector).collect::<Answer<_>>()?;
    if selectors.is_empty() {
        return Err(bad("`dataProvided` needs `entities`"));
    }
    let takes_writes = matches!(provider.text("supportedForwardingMode")?, None | Some("all" | "update"));
    Ok(Provider {
        // An IoT Agent is known by its host and port alone.
        url: if has_path { url.to_owned() } else { format!("{}/v2", url.trim_end_matches('/')) },
        offers: vec![(selectors, provided.texts("attrs")?.into_iter().map(Name::from).collect())],
        takes_writes: takes_writes && body["status"] != "inactive",
        expires_at: expiry(body)?,
        headers: Vec::new(),
    })
}

async fn put(call: &Call<'_>, document: Document) -> Answer<()> {
    match document.sort {
        Sort::V2Subscription => call.broker.subscriptions.put(document).await,
        _ => call.broker.registrations.put(document).await,
    }
}

fn get(call: &Call, sort: Sort, id: &str) -> Answer<(Document, Option<Progress>)> {
    match sort {
        Sort::V2Subscription => call.broker.subscriptions.get(sort, id).map(|it| ((*it.0).clone(), Some(it.1))),
        _ => call.broker.registrations.get(sort, id).map(|it| (it.document.clone(), None)),
    }
}

fn body(call: &Call) -> Answer<Value> {
    call.admit(Need::Manage, &["options"])?;
    call.options("skipInitialNotification", Problem::BAD_DATA)?;
    Some(call.json(&[JSON])?).filter(Value::is_object).ok_or_else(|| bad("expected a JSON object"))
}

pub(super) async fn create(call: &Call<'_>, sort: Sort, list: &str) -> Answer<Reply> {
    let id = uuid::Uuid::new_v4().simple().to_string()[8..].to_owned();
    let path = match sort {
        Sort::V2Subscription => call.header("fiware-servicepath").unwrap_or(read::EVERY_PATH),
        _ => read::service_path(call)?,
    };
    let document = Document { service_path: Some(path.to_owned()), ..Document::by(call, sort, &id, body(call)?) };
    let _alone = call.broker.managing.lock().await;
    put(call, document).await?;
    Ok(empty(201).with("location", format!("/v2/{list}/{id}")))
}

pub(super) async fn update(call: &Call<'_>, sort: Sort, id: &str) -> Answer<Reply> {
    let (patch, _alone) = (body(call)?, call.broker.managing.lock().await);
    let (old, progress) = get(call, sort, id)?;
    let mut body = old.body.clone();
    if body["status"] == "oneshot" && progress.is_some_and(|it| it.is_spent(&old)) {
        body["status"] = "inactive".into();
    }
    patch.as_object().into_iter().flatten().for_each(|(name, value)| body[name] = value.clone());
    put(call, old.revised(body, call.caller)).await?;
    Ok(empty(204))
}

pub(super) async fn delete(call: &Call<'_>, sort: Sort, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &[])?;
    let _alone = call.broker.managing.lock().await;
    match sort {
        Sort::V2Subscription => call.broker.subscriptions.delete(sort, id).await?,
        _ => call.broker.registrations.delete(sort, id).await?,
    }
    Ok(empty(204))
}

pub(super) fn retrieve(call: &Call, sort: Sort, id: &str) -> Answer<Reply> {
    call.admit(Need::Manage, &[])?;
    Ok(json(200, &shown(get(call, sort, id)?)))
}

/// With a service path, only those that were made with it.
pub(super) fn list(call: &Call, sort: Sort) -> Answer<Reply> {
    call.admit(Need::Manage, &["limit offset options"])?;
    let page = call.page(!call.options("count", Problem::BAD_DATA)?.is_empty())?;
    let subscriptions = call.broker.subscriptions.all(sort).into_iter().map(|it| ((*it.0).clone(), Some(it.1)));
    let registrations = call.broker.registrations.all(sort).into_iter().map(|it| (it.document.clone(), None));
    let path = call.header("fiware-servicepath").filter(|path| *path != read::EVERY_PATH);
    let all = subscriptions.chain(registrations).filter(|(it, _)| path.is_none() || it.service_path.as_deref() == path);
    let (some, total) = page.of(all);
    Ok(counted(some.into_iter().map(shown).collect(), page.is_counted.then_some(total)))
}

fn shown((document, progress): (Document, Option<Progress>)) -> Value {
    let mut body = document.body.clone();
    body["id"] = document.id.as_str().into();
    body["status"] = match document.body["status"].as_str().unwrap_or("active") {
        _ if expiry(&body).ok().flatten().is_some_and(|time| time.micros <= clock::now_micros()) => "expired",
        "oneshot" if progress.as_ref().is_some_and(|it| it.is_spent(&document)) => "inactive",
        status => status,
    }
    .into();
    let Some(Progress { sent, failed_in_a_row, last_attempt, last_success, last_failure, .. }) = progress else {
        return body;
    };
    let defaults = [
        ("/subject/condition", json!({})),
        ("/subject/condition/attrs", json!([])),
        ("/notification/attrsFormat", json!("normalized")),
        ("/notification/onlyChangedAttrs", json!(false)),
        ("/notification/covered", json!(false)),
    ];
    for (pointer, default) in defaults {
        let member = pointer.split('/').skip(1).fold(&mut body, |object, name| &mut object[name]);
        if member.is_null() {
            *member = default;
        }
    }
    let figures = [
        ("timesSent", last_attempt.map(|_| json!(sent))),
        ("lastNotification", last_attempt.map(|at| json!(Time::from(at)))),
        ("lastSuccess", last_success.map(|(at, _)| json!(Time::from(at)))),
        ("lastSuccessCode", last_success.map(|(_, status)| json!(status))),
        ("lastFailure", last_failure.as_ref().map(|(at, _)| json!(Time::from(*at)))),
        ("lastFailureReason", last_failure.map(|(_, reason)| json!(reason))),
        ("failsCounter", (failed_in_a_row > 0).then(|| json!(failed_in_a_row))),
    ];
    if let Some(notification) = body["notification"].as_object_mut() {
        for (name, figure) in figures {
            notification.shift_remove(name);
            notification.extend(figure.map(|figure| (name.to_owned(), figure)));
        }
    }
    body
}

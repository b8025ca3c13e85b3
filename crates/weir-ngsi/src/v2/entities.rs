//! The requests that write entities.

use http::Method;
use serde_json::{Value, json};
use weir_context::{Attribute, Datum, Kind};

use super::read;
use super::writes::{Action, Keeps, Write, attributes};
use crate::Need;
use crate::call::{Call, Headers, JSON, Reply, batch, empty, escaped};
use crate::fault::{Answer, Fault, Problem, bad};
use crate::shape::Shape;

/// `flowControl` asks for nothing more: notifications wait in the journal, and no queue can overflow.
const OPTIONS: &str = "keyValues overrideMetadata forcedUpdate flowControl";

fn options<'a>(call: &'a Call, more: &str) -> Answer<Vec<&'a str>> {
    call.admit(Need::Write, &["type options"])?;
    call.options(&format!("{OPTIONS} {more}"), Problem::BAD_DATA)
}

/// Of the entity in the path.
fn write_to<'a>(call: &'a Call, id: &'a str, action: Action, attributes: Vec<(Attribute, Keeps)>) -> Answer<Write<'a>> {
    Ok(Write {
        action,
        creates: false,
        id,
        type_name: call.parameter("type"),
        path: read::service_path(call)?,
        attributes,
    })
}

/// Of the entity that a body names.
fn write_of<'a>(call: &'a Call, body: &'a Value, action: Action, options: &[&str]) -> Answer<Write<'a>> {
    let creates = matches!(action, Action::Create | Action::Append | Action::AppendStrict);
    let write = write_to(call, body.needed_text("id")?, action, attributes(body, options)?)?;
    Ok(Write { creates, type_name: body.text("type")?, ..write })
}

/// All in one commit. One that fails does not stop the others.
async fn perform(call: &Call<'_>, writes: Vec<Write<'_>>) -> Answer<Reply> {
    let (count, mut own, mut faults) = (writes.len(), Vec::new(), Vec::<Fault>::new());
    for mut write in writes {
        match write.forward(call).await {
            Ok(true) => {}
            Ok(false) => own.push(write),
            Err(fault) => faults.push(fault),
        }
    }
    call.write(|transaction| {
        transaction.is_forced = call.list("options").contains(&"forcedUpdate");
        faults.extend(own.into_iter().filter_map(|write| write.apply(transaction).err()));
        Ok(())
    })
    .await?;
    let Some(first) = faults.first() else { return Ok(empty(204)) };
    let details: Vec<_> = faults.iter().map(|fault| fault.detail.as_str()).collect();
    let is_whole = faults.len() == count && faults.iter().all(|fault| fault.problem == first.problem);
    Err(if is_whole { first.problem } else { Problem::PARTIAL }.because(details.join("; ")))
}

pub(super) async fn create(call: &Call<'_>) -> Answer<Reply> {
    let (options, body) = (options(call, "upsert")?, call.json(&[JSON])?);
    let is_upsert = options.contains(&"upsert");
    let write = write_of(call, &body, if is_upsert { Action::Append } else { Action::Create }, &options)?;
    let location = format!("/v2/entities/{}?type={}", escaped(write.id), escaped(write.type_name.unwrap_or("Thing")));
    perform(call, vec![write]).await?;
    Ok(empty(if is_upsert { 204 } else { 201 }).with("location", location))
}

pub(super) async fn update(call: &Call<'_>, id: &str) -> Answer<Reply> {
    let (options, body) = (options(call, "append")?, call.json(&[JSON])?);
    if body.get("id").or(body.get("type")).is_some() {
        return Err(bad("`id` and `type` are not attributes"));
    }
    let action = match *call.method() {
        Method::PUT => Action::Replace,
        Method::PATCH => Action::Update,
        _ if options.contains(&"append") => Action::AppendStrict,
        _ => Action::Append,
    };
    perform(call, vec![write_to(call, id, action, attributes(&body, &options)?)?]).await
}

pub(super) async fn update_one(call: &Call<'_>, id: &str, name: &str, is_value: bool) -> Answer<Reply> {
    let mut options = options(call, "")?;
    options.extend(is_value.then_some("keyValues"));
    let body = call.json(if is_value { &[JSON, "text/plain"] } else { &[JSON] })?;
    let attributes = Some(attributes(&json!({name: body}), &options)?).filter(|it| !it.is_empty());
    let attributes = attributes.ok_or_else(|| bad("`id` and `type` are not attributes"))?;
    perform(call, vec![write_to(call, id, Action::Update, attributes)?]).await
}

pub(super) async fn delete(call: &Call<'_>, id: &str, name: Option<&str>) -> Answer<Reply> {
    call.admit(if name.is_some() { Need::Write } else { Need::Manage }, &["type"])?;
    let named = name.map(|name| (Attribute::new(name.into(), Kind::Property, Datum::Null), Keeps::Nothing));
    perform(call, vec![write_to(call, id, Action::Delete, named.into_iter().collect())?]).await
}

pub(super) async fn update_many(call: &Call<'_>) -> Answer<Reply> {
    let (options, mut body) = (options(call, "")?, call.json(&[JSON])?);
    body.only("a batch", "actionType entities")?;
    let action = match body.needed_text("actionType")?.to_ascii_lowercase().replace('_', "").as_str() {
        "append" => Action::Append,
        "appendstrict" => Action::AppendStrict,
        "update" => Action::Update,
        "replace" => Action::Replace,
        "delete" => call.caller.may(Need::Manage).map(|()| Action::Delete)?,
        _ => return Err(bad("`actionType` is append, appendStrict, update, replace or delete")),
    };
    let entities = batch(body["entities"].take())?;
    perform(call, entities.iter().map(|it| write_of(call, it, action, &options)).collect::<Answer<_>>()?).await
}

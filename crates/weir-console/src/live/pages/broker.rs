//! Entities are read and written through NGSI-LD, so that the console is held to the same rules as any client.

use axum::http::{Request, StatusCode};
use serde_json::{Map, Value};
use weir_core::{Context, Error, ErrorKind, Result};
use weir_engine::Session;
use weir_server::ProblemDetails;

use crate::live::links::escaped;

/// In normalized form.
pub struct Entity {
    pub id: String,
    /// The first of its `types`, which are one text or a list.
    pub kind: String,
    pub types: Value,
    pub attributes: Map<String, Value>,
}

impl Entity {
    fn of(json: Value) -> Option<Self> {
        let Value::Object(mut attributes) = json else { return None };
        let (id, kind) = (attributes.shift_remove("id")?, attributes.shift_remove("type")?);
        attributes.retain(|_, attribute| attribute.get("type").is_some() || attribute[0].is_object());
        Some(Self {
            id: id.as_str()?.to_owned(),
            kind: kind.as_str().or(kind[0].as_str())?.to_owned(),
            types: kind,
            attributes,
        })
    }

    /// Gives attributes that are about to be written the members that their old instances have, but for those named.
    pub fn hand_down(&self, attributes: &mut Map<String, Value>, replaced: &[&str]) {
        for (name, new) in attributes {
            let old = self.attributes.get(name).filter(|old| old["type"] == new["type"]).and_then(Value::as_object);
            let is_kept = |member: &str| member != "observedAt" && !replaced.contains(&member);
            for (member, value) in old.into_iter().flatten().filter(|(member, _)| is_kept(member)) {
                new.as_object_mut().into_iter().for_each(|new| _ = new.entry(member).or_insert(value.clone()));
            }
        }
    }

    /// Each one's name, and the id that it points to.
    pub fn relationships(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attributes.iter().filter_map(|(name, attribute)| Some((name.as_str(), attribute["object"].as_str()?)))
    }
}

/// The answer, and the number of all results if that was asked for.
pub async fn call(session: &Session, method: &str, path: &str, body: Option<Value>) -> Result<(Value, usize)> {
    let request = Request::builder().method(method).uri(format!("/ngsi-ld/v1/{path}"));
    let request = request.header("content-type", "application/json").header("accept", "application/json").body(());
    let (head, ()) = request.or_invalid("asking for entities")?.into_parts();
    let reply = Box::pin(session.answer_ngsi(&head, body.map(|it| it.to_string()).unwrap_or_default().into())).await?;
    let answer: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    let detail =
        |problem: &Value| problem["detail"].as_str().or(problem["title"].as_str()).unwrap_or_default().to_owned();
    if let Some(errors @ [first, ..]) = answer["errors"].as_array().map(Vec::as_slice) {
        let (id, kept) =
            (first["entityId"].as_str().unwrap_or_default(), answer["success"].as_array().map_or(0, Vec::len));
        return Err(Error::invalid(format!("`{id}`: {}", detail(&first["error"])))
            .hint(format!("entities refused: {}; stored: {kept}", errors.len())));
    }
    if let Some(refused) = answer["notUpdated"].get(0).filter(|_| reply.status() == StatusCode::MULTI_STATUS) {
        return Err(Error::invalid(format!("{}: {}", refused["attributeName"], refused["reason"])));
    }
    if !reply.status().is_success() {
        let (kind, title, status) = (String::new(), String::new(), reply.status().as_u16());
        return Err(ProblemDetails { kind, title, status, detail: detail(&answer), hint: None }.into());
    }
    let count = reply.headers().get("ngsild-results-count").and_then(|it| it.to_str().ok()?.parse().ok());
    Ok((answer, count.unwrap_or_default()))
}

pub fn path_of(id: &str) -> String {
    format!("entities/{}", escaped(id))
}

pub async fn find(session: &Session, id: &str) -> Result<Option<Entity>> {
    match call(session, "GET", &path_of(id), None).await {
        Ok((json, _)) => Ok(Entity::of(json)),
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Invalid) => Ok(None),
        Err(error) => Err(error),
    }
}

/// A page of them, and how many there are.
pub async fn query(session: &Session, fields: &[(&str, &str)]) -> Result<(Vec<Entity>, usize)> {
    let fields: String = fields.iter().map(|(name, value)| format!("&{name}={}", escaped(value))).collect();
    let (json, count) = call(session, "GET", &format!("entities?count=true{fields}"), None).await?;
    Ok((json.as_array().into_iter().flatten().cloned().filter_map(Entity::of).collect(), count))
}

pub async fn types(session: &Session) -> Result<Vec<String>> {
    let (json, _) = call(session, "GET", "types", None).await?;
    Ok(json["typeList"].as_array().into_iter().flatten().filter_map(|it| Some(it.as_str()?.to_owned())).collect())
}

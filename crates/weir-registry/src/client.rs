//! Asking a registry, Weir's own or another, for schemas and ids.

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use weir_core::{Error, ErrorKind, Result, text};

use crate::schema::{Referenced, Schema, Text};

const IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[async_trait]
pub trait Endpoint: Send + Sync {
    /// The answer's status and body. `target` is a path within the registry; with a body, the request is a POST.
    async fn call(&self, target: &str, body: Option<Value>) -> Result<(u16, Value)>;
}

fn versions_of(subject: &str) -> String {
    format!("/subjects/{}/versions", utf8_percent_encode(subject, IN_A_SEGMENT))
}

/// Fails with `NotFound` only if a registry says that it has no such thing, and not for a wrong URL.
async fn ask(endpoint: &dyn Endpoint, target: &str, body: Option<Value>) -> Result<Value> {
    let unavailable = |error: Error| Error { kind: ErrorKind::Unavailable, ..error.within("the schema registry") };
    let (status, answer) = endpoint.call(target, body).await.map_err(unavailable)?;
    let said = text::printable(answer["message"].as_str().unwrap_or("no reason was given"));
    match (status, answer["error_code"].as_u64()) {
        (200, _) => Ok(answer),
        (404, Some(40401..=40403)) => Err(Error::new(ErrorKind::NotFound, format!("the schema registry says: {said}"))),
        _ => Err(unavailable(Error::invalid(format!("{target} was answered with {status}: {said}")))),
    }
}

/// Fails with `Unavailable` if it is worth asking again.
async fn fetch(endpoint: &dyn Endpoint, target: &str) -> Result<Schema> {
    let text_at = async |target: &str| {
        let text = serde_json::from_value::<Text>(ask(endpoint, target, None).await?);
        text.map_err(|cause| Error::new(ErrorKind::Unavailable, format!("the schema registry gave no schema: {cause}")))
    };
    let (text, mut referenced) = (text_at(target).await?, Referenced::default());
    while let Some(reference) = referenced.next_missing(&text)? {
        let target = format!("{}/{}?deleted=true", versions_of(&reference.subject), reference.version);
        referenced.0.insert(reference, text_at(&target).await?);
    }
    text.parse(&referenced)
}

pub(crate) async fn by_id(endpoint: &dyn Endpoint, id: u32) -> Result<Schema> {
    fetch(endpoint, &format!("/schemas/ids/{id}")).await
}

pub(crate) async fn latest(endpoint: &dyn Endpoint, subject: &str) -> Result<Option<Schema>> {
    match fetch(endpoint, &format!("{}/latest", versions_of(subject))).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        fetched => fetched.map(Some),
    }
}

pub(crate) async fn register(endpoint: &dyn Endpoint, subject: &str, text: &Text) -> Result<u32> {
    let id = ask(endpoint, &versions_of(subject), Some(json!(text))).await?["id"].as_u64();
    id.and_then(|id| id.try_into().ok()).ok_or_else(|| Error::invalid("the schema registry gave no id"))
}

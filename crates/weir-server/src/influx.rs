//! The write routes of InfluxDB 1 and 2.
//!
//! Telegraf drops a batch after a status of 4xx, and sends it again after 5xx. So a request gets 4xx only once all that
//! can be stored is on disk, or if sending it again cannot help.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use weir_core::text::counted;
use weir_core::{Error, ErrorKind, Result, limits};
use weir_engine::{LinesWritten, Session};

use crate::auth::{header_text, session};
use crate::body::Incoming;
use crate::{Server, status_of};

const MOST_BODY_BYTES: usize = 32 << 20;

/// Others, such as `org`, `rp` and `consistency`, are taken and mean nothing.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub(crate) struct Target {
    /// The stream for measurements that have none of their own. Also spelt `db`.
    #[serde(alias = "db")]
    bucket: Option<String>,
    /// `ns` by default, or `us`, `ms`, `s`, `m` or `h`.
    precision: Option<String>,
    /// The token, for clients that cannot send it in a header.
    p: Option<String>,
}

/// An error as both versions' clients read it.
pub(crate) struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, code) = match self.0.kind {
            ErrorKind::Unauthenticated => (StatusCode::UNAUTHORIZED, "unauthorized"),
            ErrorKind::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
            ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "request too large"),
            ErrorKind::Invalid | ErrorKind::UnsupportedFormat => (status_of(&self.0), "invalid"),
            // Telegraf's output for version 1 would drop its batch after 429.
            _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        if status_of(&self.0).is_server_error() {
            tracing::error!(error = self.0.message, "a request failed");
        }
        let message = [Some(self.0.message), self.0.hint].into_iter().flatten().collect::<Vec<_>>().join("; ");
        let retry = status.is_server_error().then_some([(header::RETRY_AFTER, "1")]);
        (status, retry, Json(json!({"code": code, "message": message, "error": message}))).into_response()
    }
}

pub(crate) struct Writer(Session, Target);

impl FromRequestParts<Arc<Server>> for Writer {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Self, Refusal> {
        let query = axum::extract::Query::<Target>::try_from_uri(&parts.uri);
        let target = query.map_err(|cause| Error::invalid(cause.body_text()))?.0;
        let in_header = header_text(&parts.headers, header::AUTHORIZATION.as_str())?.map(token_in);
        let credentials = in_header.or(target.p.clone()).map(|token| format!("Bearer {token}"));
        // A page on another site can post plain text without asking, which matters where anonymous has a role.
        if credentials.is_none() && parts.headers.contains_key(header::ORIGIN) {
            Err(Error::new(ErrorKind::Unauthenticated, "a request from a browser needs a token"))?;
        }
        Ok(Self(session(server, credentials.as_deref(), header_text(&parts.headers, "weir-tenant")?)?, target))
    }
}

/// From `Token T`, `Token USER:T`, `Bearer T`, or `Basic` with it as the password.
fn token_in(authorization: &str) -> String {
    let (scheme, value) = authorization.split_once(' ').unwrap_or_default();
    let decoded = || String::from_utf8(base64::engine::general_purpose::STANDARD.decode(value.trim()).ok()?).ok();
    let login = if scheme.eq_ignore_ascii_case("basic") { decoded().unwrap_or_default() } else { value.to_owned() };
    login
        .split_once(':')
        .filter(|_| !scheme.eq_ignore_ascii_case("bearer"))
        .map_or(&*login, |(_, token)| token)
        .to_owned()
}

/// Takes InfluxDB's line protocol, as its version 2 does. Each measurement goes to the stream of its name.
#[utoipa::path(
    post,
    path = "/api/v2/write",
    params(Target),
    request_body(content = String, content_type = "text/plain"),
    responses(
        (status = 204, description = "All lines are on disk"),
        (status = 400, description = "Some were quarantined or have no stream; the others are on disk"),
        (status = 503, description = "Send it again"),
    )
)]
pub(crate) async fn write_v2(
    State(server): State<Arc<Server>>,
    writer: Result<Writer, Refusal>,
    mut incoming: Incoming,
) -> Result<StatusCode, Refusal> {
    let Writer(session, Target { bucket, precision, .. }) = writer?;
    session.may_send()?;
    let precision = precision.unwrap_or_default().parse()?;
    let (body, _held) = incoming.read(MOST_BODY_BYTES, &server.bodies).await?;
    // Clients of version 2 name a database of version 1 as `database/retention`.
    let bucket = bucket.as_deref().and_then(|it| it.split('/').next());
    let LinesWritten { quarantined, refused, faults } = session.write_lines(body, bucket, precision).await?;
    if faults.is_empty() {
        return Ok(StatusCode::NO_CONTENT);
    }
    let parts =
        [(quarantined, "kept in quarantine"), (refused, "not stored")].into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = parts.map(|(count, fate)| format!("{} {fate}", counted(count, "line"))).collect();
    Err(Error::invalid(format!("partial write: {}, and any others stored; {}", parts.join(", "), faults.join("; "))))?
}

/// As `/api/v2/write`, for clients of InfluxDB 1.
#[utoipa::path(
    post,
    path = "/write",
    params(Target),
    request_body(content = String, content_type = "text/plain"),
    responses((status = 204, description = "All lines are on disk"))
)]
pub(crate) async fn write_v1(
    server: State<Arc<Server>>,
    writer: Result<Writer, Refusal>,
    incoming: Incoming,
) -> Result<StatusCode, Refusal> {
    write_v2(server, writer, incoming).await
}

/// Answers the `CREATE DATABASE` that clients of InfluxDB 1 start with, and does nothing.
#[utoipa::path(post, path = "/query", responses((status = 200, body = Object)))]
pub(crate) async fn influx_query(
    State(server): State<Arc<Server>>,
    writer: Result<Writer, Refusal>,
    uri: axum::http::Uri,
    mut incoming: Incoming,
) -> Result<Json<serde_json::Value>, Refusal> {
    writer?;
    let query_in =
        |form: &[u8]| form_urlencoded::parse(form).find(|(name, _)| name == "q").map(|it| it.1.to_lowercase());
    let query = match query_in(uri.query().unwrap_or_default().as_bytes()) {
        // Python's client then says that its empty body is compressed.
        Some(query) => query,
        None => query_in(&incoming.read(limits::DOCUMENT_BYTES, &server.bodies).await?.0).unwrap_or_default(),
    };
    match query.trim_start().starts_with("create database ") {
        true => Ok(Json(json!({"results": [{"statement_id": 0}]}))),
        false => Err(Error::invalid("Weir does not answer InfluxQL").hint("send SQL to /api/v1/sql"))?,
    }
}

/// For InfluxDB's clients.
#[utoipa::path(get, path = "/ping", responses((status = 204)))]
pub(crate) async fn ping(_: Writer) -> impl IntoResponse {
    (StatusCode::NO_CONTENT, [("x-influxdb-version", concat!("weir-", env!("CARGO_PKG_VERSION")))])
}

//! What every handler takes from a request's head: the caller, the stream's name and the query.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use serde::de::DeserializeOwned;
use weir_core::{Error, ErrorKind, Result};
use weir_engine::Session;

use crate::Server;
use crate::problem::{Answer, Problem};

pub(crate) struct Caller(pub Session);

impl FromRequestParts<Arc<Server>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Answer<Self> {
        let tenant = header_text(&parts.headers, "weir-tenant")?;
        let credentials = header_text(&parts.headers, header::AUTHORIZATION.as_str())?;
        Ok(Self(session(server, credentials, tenant)?))
    }
}

/// `credentials` are as `Authorization` has them.
pub(crate) fn session(server: &Server, credentials: Option<&str>, tenant: Option<&str>) -> Result<Session> {
    let bearer =
        credentials.and_then(|it| it.split_once(' ')).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match (bearer, server.anonymous.filter(|_| credentials.is_none())) {
        (Some((_, token)), _) => server.engine.authenticate(token.trim(), tenant),
        (None, Some(role)) => server.engine.session_as(role, "anonymous", tenant),
        (None, None) => Err(Error::new(ErrorKind::Unauthenticated, "the request has no token")
            .hint("send `Authorization: Bearer TOKEN`; `weir token create` makes one")),
    }
}

pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let text = headers.get(name).map(|value| str::from_utf8(value.as_bytes()));
    text.transpose().map_err(|_| Error::invalid(format!("the header {name} is not UTF-8")))
}

pub(crate) struct StreamName(pub String);

impl<S: Send + Sync> FromRequestParts<S> for StreamName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let Path(name) =
            Path::from_request_parts(parts, state).await.map_err(|cause| Error::invalid(cause.body_text()))?;
        Ok(Self(name))
    }
}

pub(crate) struct Options<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Options<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let Query(options) = Query::try_from_uri(&parts.uri).map_err(|cause| Error::invalid(cause.body_text()))?;
        Ok(Self(options))
    }
}

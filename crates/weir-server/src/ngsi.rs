//! The way in to a tenant's context broker: NGSI-LD and NGSIv2, with Weir's tokens.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use axum::response::Response;
use axum::routing::any;
use weir_core::{Context, ErrorKind, Result, limits};
use weir_engine::Session;
use weir_ngsi::{Api, Reply};

use crate::Server;
use crate::auth::{header_text, session};
use crate::body::Incoming;

pub(crate) fn router() -> Router<Arc<Server>> {
    let paths = ["/ngsi-ld/v1/{*path}", "/v2", "/v2/", "/v2/{*path}", "/version", "/version/"];
    paths.into_iter().fold(Router::new(), |router, path| router.route(path, any(answer)))
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let head = Arc::new(head);
    let reply = match head.method {
        Method::GET => reply(server, head.clone(), body).await,
        // A change must not stop halfway because its client went away.
        _ => tokio::spawn(reply(server, head.clone(), body)).await.context("answering").and_then(|reply| reply),
    };
    reply.unwrap_or_else(|error| Api::of(head.uri.path()).refusal(error, &head)).map(Body::from)
}

async fn reply(server: Arc<Server>, head: Arc<Parts>, body: Body) -> Result<Reply> {
    let mut incoming = None;
    if head.method != Method::GET {
        let mut request = Request::new(body);
        for name in [header::CONTENT_ENCODING, header::EXPECT] {
            request.headers_mut().extend(head.headers.get(&name).map(|value| (name, value.clone())));
        }
        incoming = Incoming::from_request(request, &()).await.ok();
    }
    let session = caller(&server, &head).await?;
    let (body, _held) = match &mut incoming {
        Some(incoming) => {
            incoming.read(limits::DOCUMENT_BYTES, &server.bodies).await.map(|(body, held)| (body, Some(held)))?
        }
        None => Default::default(),
    };
    session.answer_ngsi(&head, body).await
}

/// As in both standards, the first write to a tenant makes it. Only an admin can name one that is not there.
async fn caller(server: &Server, head: &Parts) -> Result<Session> {
    let (headers, path) = (&head.headers, head.uri.path().trim_end_matches('/'));
    let named = header_text(headers, Api::of(path).tenant_header())?.or(header_text(headers, "weir-tenant")?);
    let tenant = named.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase);
    let session_in = |tenant| session(server, credentials(headers)?.as_deref(), tenant);
    match (session_in(tenant.as_deref()), &tenant) {
        (Err(error), Some(name))
            if error.kind == ErrorKind::NotFound && head.method == Method::POST && !path.ends_with("/query") =>
        {
            // Another request may have made it meanwhile.
            let made = session_in(None)?.create_tenant(name).await;
            session_in(Some(name)).map_err(|error| made.err().unwrap_or(error))
        }
        (outcome, _) => outcome,
    }
}

/// FIWARE's clients send their token in `X-Auth-Token`.
fn credentials(headers: &HeaderMap) -> Result<Option<std::borrow::Cow<'_, str>>> {
    let fiware = header_text(headers, "x-auth-token")?.map(|token| format!("Bearer {token}").into());
    Ok(header_text(headers, header::AUTHORIZATION.as_str())?.map(Into::into).or(fiware))
}

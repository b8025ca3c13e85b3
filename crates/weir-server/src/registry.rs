//! The way in to a tenant's schema registry, with Weir's tokens.

use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use base64::prelude::{BASE64_STANDARD, Engine};
use utoipa::openapi::path::{HttpMethod, OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::{self, Object, Required, Type};
use weir_core::{Error, ErrorKind, Result};
use weir_registry::{Call, Fault, MEDIA_TYPE, ROUTES};

use crate::auth::{header_text, session};
use crate::body::Incoming;
use crate::{Server, status_of};

const ROOT: &str = "/registry";
/// Room for the largest schema with every character escaped.
const MOST_BODY_BYTES: usize = 8 << 20;

pub(crate) fn router() -> Router<Arc<Server>> {
    ["", "/", "/{*path}"].into_iter().fold(Router::new(), |all, path| all.route(&format!("{ROOT}{path}"), any(answer)))
}

pub(crate) fn describe(document: &mut openapi::OpenApi) {
    for (method, path, summary) in ROUTES {
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name| {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
            parameter.schema(Some(Object::with_type(Type::String))).build()
        };
        let operation = OperationBuilder::new()
            .tag("registry")
            .summary(Some(summary))
            .parameters(Some(names.map(parameter)))
            .response("200", openapi::Response::new("As in Confluent's schema registry API"));
        let method = match method {
            "GET" => HttpMethod::Get,
            "PUT" => HttpMethod::Put,
            "POST" => HttpMethod::Post,
            _ => HttpMethod::Delete,
        };
        document.paths.add_path_operation(format!("{ROOT}{path}"), vec![method], operation);
    }
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let answer = reply(&server, request).await;
    let (status, body) = match answer.unwrap_or_else(|error| Err(Fault::of(status_of(&error).as_u16().into(), error))) {
        Ok(body) => (StatusCode::OK, body),
        Err(fault) => {
            (StatusCode::from_u16(fault.status()).unwrap_or(StatusCode::BAD_REQUEST), fault.body().to_string())
        }
    };
    let challenge =
        (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"Weir\"")]);
    (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], challenge, body).into_response()
}

async fn reply(server: &Server, request: Request) -> Result<Result<String, Fault>> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let mut incoming = Incoming::from_request(request, &()).await.map_err(|_| Error::invalid("there is no body"))?;
    let headers = &incoming.headers;
    let session = session(server, credentials(headers)?.as_deref(), header_text(headers, "weir-tenant")?)?;
    // A page on another site can post any other type without asking, with a password that the browser remembers.
    let media_type = header_text(headers, "content-type")?.and_then(|it| it.split(';').next()).unwrap_or_default();
    if headers.contains_key(header::ORIGIN) && method == "POST" && !media_type.trim().ends_with("json") {
        return Err(Error::new(ErrorKind::UnsupportedFormat, format!("send `Content-Type: {MEDIA_TYPE}`")));
    }
    let (body, _held) = incoming.read(MOST_BODY_BYTES, &server.bodies).await?;
    let target = uri.path_and_query().and_then(|it| it.as_str().strip_prefix(ROOT)).unwrap_or_default();
    let call = Call::new(method.as_str(), target, body.into());
    let wants_bare_text = call.wants_bare_text();
    Ok(session.answer_registry(call).await?.map(|answer| match answer.as_str() {
        Some(text) if wants_bare_text => text.to_owned(),
        _ => answer.to_string(),
    }))
}

/// Most clients of a registry know only Basic, so a token may be its password, with any user.
fn credentials(headers: &HeaderMap) -> Result<Option<String>> {
    let as_bearer = |sent: &str| {
        let (_, login) = sent.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        let login = String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok()?;
        Some(format!("Bearer {}", login.split_once(':')?.1))
    };
    let sent = header_text(headers, header::AUTHORIZATION.as_str())?;
    Ok(sent.map(|sent| as_bearer(sent).unwrap_or_else(|| sent.to_owned())))
}

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use serde::Deserialize;
use utoipa::ToSchema;
use weir_engine::{NewLink, SavedQuery};
use weir_format::output::OutputFormat;

use crate::Server;
use crate::auth::{Caller, StreamName as Name};
use crate::body::Document;
use crate::problem::Answer;

/// Without it, Excel reads a CSV file in the system's old code page.
const BYTE_ORDER_MARK: Bytes = Bytes::from_static("\u{feff}".as_bytes());

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LinkRequest {
    note: Option<String>,
}

/// The saved queries, with their links. They are declared by files of `kind: Query`.
#[utoipa::path(get, path = "/api/v1/queries", operation_id = "list_queries", responses((status = 200, body = Vec<SavedQuery>)))]
pub(crate) async fn list(Caller(session): Caller) -> Answer<Json<Vec<SavedQuery>>> {
    Ok(Json(session.saved_queries().await?))
}

/// Revokes its links too.
#[utoipa::path(delete, path = "/api/v1/queries/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub(crate) async fn delete_query(Caller(session): Caller, Name(name): Name) -> Answer<StatusCode> {
    Ok(session.delete_saved_query(&name).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// Makes a link that gives the query's answer to whoever has it.
#[utoipa::path(post, path = "/api/v1/queries/{name}/links", params(("name" = String, Path)), request_body = LinkRequest, responses((status = 200, body = NewLink)))]
pub(crate) async fn make_link(
    Caller(session): Caller,
    Name(name): Name,
    Document(request): Document<LinkRequest>,
) -> Answer<Json<NewLink>> {
    Ok(Json(session.make_link(&name, request.note).await?))
}

#[utoipa::path(delete, path = "/api/v1/queries/{name}/links/{id}", params(("name" = String, Path), ("id" = String, Path)), responses((status = 204)))]
pub(crate) async fn revoke_link(
    Caller(session): Caller,
    Path((name, id)): Path<(String, String)>,
) -> Answer<StatusCode> {
    Ok(session.revoke_link(&name, &id).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// A saved query's answer as it is now. The secret stands in for a token, and the file's name is only for show.
#[utoipa::path(
    get,
    path = "/links/{tenant}/{secret}/{file}",
    params(("tenant" = String, Path), ("secret" = String, Path), ("file" = String, Path)),
    security(()),
    responses((status = 200, body = String, content_type = "text/csv"))
)]
pub(crate) async fn follow_link(
    State(server): State<Arc<Server>>,
    Path((tenant, secret, _file)): Path<(String, String, String)>,
) -> Answer<Response> {
    let (session, query) = server.engine.follow_link(&tenant, &secret).await?;
    let answer = session.begun_query(query.sql, OutputFormat::Csv).await?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, Body::from_stream(stream::iter([Ok(BYTE_ORDER_MARK)]).chain(answer))).into_response())
}

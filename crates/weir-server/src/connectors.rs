use axum::Json;
use axum::http::StatusCode;
use weir_engine::{ConnectorInfo, SourceTest};
use weir_source::Preview;

use crate::auth::{Caller, StreamName as Name};
use crate::body::Document;
use crate::problem::Answer;

/// The tenant's connectors, with their state, lag and last error, and without their settings.
#[utoipa::path(get, path = "/api/v1/connectors", operation_id = "list_connectors", responses((status = 200, body = Vec<ConnectorInfo>)))]
pub(crate) async fn list(Caller(session): Caller) -> Answer<Json<Vec<ConnectorInfo>>> {
    Ok(Json(session.connectors()?))
}

#[utoipa::path(get, path = "/api/v1/connectors/{name}", params(("name" = String, Path)), responses((status = 200, body = ConnectorInfo)))]
pub(crate) async fn connector(Caller(session): Caller, Name(name): Name) -> Answer<Json<ConnectorInfo>> {
    Ok(Json(session.connector(&name)?))
}

/// Shows what a source makes of live messages, and their verdicts. Nothing is stored or acknowledged.
#[utoipa::path(post, path = "/api/v1/connector-tests", request_body = SourceTest, responses((status = 200, body = Preview)))]
pub(crate) async fn test_source(
    Caller(session): Caller,
    Document(test): Document<SourceTest>,
) -> Answer<Json<Preview>> {
    Ok(Json(session.test_source(test).await?))
}

/// Refused while a pipeline uses it.
#[utoipa::path(delete, path = "/api/v1/connectors/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub(crate) async fn delete_connector(Caller(session): Caller, Name(name): Name) -> Answer<StatusCode> {
    Ok(session.delete_connector(&name).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// What is meant for it waits.
#[utoipa::path(post, path = "/api/v1/connectors/{name}/pause", params(("name" = String, Path)), responses((status = 200, body = ConnectorInfo)))]
pub(crate) async fn pause_connector(Caller(session): Caller, Name(name): Name) -> Answer<Json<ConnectorInfo>> {
    Ok(Json(session.pause_connector(&name, true).await?))
}

#[utoipa::path(post, path = "/api/v1/connectors/{name}/resume", params(("name" = String, Path)), responses((status = 200, body = ConnectorInfo)))]
pub(crate) async fn resume_connector(Caller(session): Caller, Name(name): Name) -> Answer<Json<ConnectorInfo>> {
    Ok(Json(session.pause_connector(&name, false).await?))
}

/// Queues the changes that it refused, up to a thousand from each stream, and gives their number.
#[utoipa::path(post, path = "/api/v1/connectors/{name}/resend", params(("name" = String, Path)), responses((status = 200, body = u64, content_type = "application/json")))]
pub(crate) async fn resend(Caller(session): Caller, Name(name): Name) -> Answer<Json<u64>> {
    Ok(Json(session.resend(&name).await?))
}

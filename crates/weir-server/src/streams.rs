use axum::Json;
use axum::http::StatusCode;
use weir_engine::{StreamDetail, StreamInfo};
use weir_stream::{Replay, Replayed, Retract, Retracted};

use crate::auth::{Caller, StreamName};
use crate::body::Document;
use crate::problem::Answer;

/// The tenant's streams, with their counts.
#[utoipa::path(get, path = "/api/v1/streams", responses((status = 200, body = Vec<StreamInfo>)))]
pub(crate) async fn list(Caller(session): Caller) -> Answer<Json<Vec<StreamInfo>>> {
    Ok(Json(session.streams()?))
}

/// One stream, with its contract.
#[utoipa::path(get, path = "/api/v1/streams/{stream}", params(("stream" = String, Path)), responses((status = 200, body = StreamDetail)))]
pub(crate) async fn describe(Caller(session): Caller, StreamName(name): StreamName) -> Answer<Json<StreamDetail>> {
    Ok(Json(session.stream(&name)?))
}

/// Removes a stream with its history and quarantine, for good.
#[utoipa::path(delete, path = "/api/v1/streams/{stream}", params(("stream" = String, Path)), responses((status = 204)))]
pub(crate) async fn delete(Caller(session): Caller, StreamName(name): StreamName) -> Answer<StatusCode> {
    session.delete_stream(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Sends quarantined records through the current contract.
#[utoipa::path(
    post,
    path = "/api/v1/streams/{stream}/replay",
    params(("stream" = String, Path)),
    request_body = Replay,
    responses((status = 200, body = Replayed))
)]
pub(crate) async fn replay(
    Caller(session): Caller,
    StreamName(name): StreamName,
    Document(replay): Document<Replay>,
) -> Answer<Json<Replayed>> {
    Ok(Json(session.replay(&name, replay).await?))
}

/// Withdraws accepted records. History keeps them.
#[utoipa::path(
    post,
    path = "/api/v1/streams/{stream}/retract",
    params(("stream" = String, Path)),
    request_body = Retract,
    responses((status = 200, body = Retracted))
)]
pub(crate) async fn retract(
    Caller(session): Caller,
    StreamName(name): StreamName,
    Document(retract): Document<Retract>,
) -> Answer<Json<Retracted>> {
    Ok(Json(session.retract(&name, retract).await?))
}

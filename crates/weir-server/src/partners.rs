use axum::Json;
use axum::extract::Path;
use serde::Deserialize;
use utoipa::IntoParams;
use weir_engine::PartnerScore;
use weir_stream::{Receipt, Rejected};

use crate::auth::{Caller, Options, StreamName};
use crate::problem::Answer;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Whose {
    /// A viewer may name any. A partner's token is always about its own.
    partner: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct WhichReceipts {
    partner: Option<String>,
    /// Only those received before this time.
    before: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct WhichRejections {
    partner: Option<String>,
    /// How many of the latest to leave out.
    skip: Option<u32>,
}

/// The partners, the best first.
#[utoipa::path(get, path = "/api/v1/partners", responses((status = 200, body = Vec<PartnerScore>)))]
pub(crate) async fn scorecard(Caller(session): Caller) -> Answer<Json<Vec<PartnerScore>>> {
    Ok(Json(session.scorecard().await?))
}

/// An OpenAPI description of this stream alone, with the schema of its records.
#[utoipa::path(
    get,
    path = "/api/v1/streams/{stream}/openapi.json",
    params(("stream" = String, Path), Whose),
    responses((status = 200, body = Object))
)]
pub(crate) async fn stream_description(
    Caller(session): Caller,
    StreamName(stream): StreamName,
    Options(whose): Options<Whose>,
) -> Answer<Json<serde_json::Value>> {
    Ok(Json(session.stream_description(&stream, whose.partner.as_deref())?))
}

/// The latest 100 receipts of partners' deliveries.
#[utoipa::path(
    get,
    path = "/api/v1/streams/{stream}/receipts",
    params(("stream" = String, Path), WhichReceipts),
    responses((status = 200, body = Vec<Receipt>))
)]
pub(crate) async fn receipts(
    Caller(session): Caller,
    StreamName(stream): StreamName,
    Options(which): Options<WhichReceipts>,
) -> Answer<Json<Vec<Receipt>>> {
    Ok(Json(session.receipts(&stream, which.partner.as_deref(), which.before.as_deref()).await?))
}

/// The reply that a delivery had.
#[utoipa::path(
    get,
    path = "/api/v1/streams/{stream}/receipts/{id}",
    params(("stream" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = Receipt))
)]
pub(crate) async fn receipt(
    Caller(session): Caller,
    Path((stream, id)): Path<(String, String)>,
) -> Answer<Json<Receipt>> {
    Ok(Json(session.receipt(&stream, &id).await?))
}

/// The latest 100 of a partner's records that wait in quarantine.
#[utoipa::path(
    get,
    path = "/api/v1/streams/{stream}/rejections",
    params(("stream" = String, Path), WhichRejections),
    responses((status = 200, body = Vec<Rejected>))
)]
pub(crate) async fn rejections(
    Caller(session): Caller,
    StreamName(stream): StreamName,
    Options(which): Options<WhichRejections>,
) -> Answer<Json<Vec<Rejected>>> {
    Ok(Json(session.rejections(&stream, which.partner.as_deref(), which.skip.unwrap_or(0)).await?))
}

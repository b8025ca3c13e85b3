use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use weir_core::{Context, Error, Result};
use weir_engine::{IncidentDetail, Status};
use weir_monitor::{Action, Incident, Time};
use weir_quality::check::Report;

use crate::auth::{Caller, Options, StreamName as Name};
use crate::body::Document;
use crate::problem::Answer;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    /// With the latest thousand that are resolved.
    #[serde(default)]
    all: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Remark {
    /// For a mute: how long, such as `4h`. `0s` lifts it.
    #[serde(rename = "for")]
    length: Option<String>,
    /// For a stream's mute: a pattern of series' names.
    series: Option<String>,
    note: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Muted {
    until: Time,
}

impl Remark {
    fn length(&self) -> Result<Duration> {
        let text = self.length.as_ref().ok_or_else(|| Error::invalid("a mute needs `for`, such as 4h"))?;
        humantime::parse_duration(text).or_invalid("`for`")
    }
}

/// Each stream's state, scores and downtime, and the incidents that are not resolved.
#[utoipa::path(get, path = "/api/v1/status", responses((status = 200, body = Status)))]
pub(crate) async fn status(Caller(session): Caller) -> Answer<Json<Status>> {
    Ok(Json(session.status().await?))
}

/// The incidents that are not resolved, the newest first.
#[utoipa::path(get, path = "/api/v1/incidents", operation_id = "list_incidents", params(Listing), responses((status = 200, body = Vec<Incident>)))]
pub(crate) async fn list(Caller(session): Caller, Options(listing): Options<Listing>) -> Answer<Json<Vec<Incident>>> {
    Ok(Json(session.incidents(listing.all).await?))
}

/// With its likely cause upstream, and what it affects.
#[utoipa::path(get, path = "/api/v1/incidents/{id}", params(("id" = String, Path)), responses((status = 200, body = IncidentDetail)))]
pub(crate) async fn incident(Caller(session): Caller, Name(id): Name) -> Answer<Json<IncidentDetail>> {
    Ok(Json(session.incident_detail(&id).await?))
}

/// Pipelines that it holds go on.
#[utoipa::path(post, path = "/api/v1/incidents/{id}/acknowledge", params(("id" = String, Path)), request_body = Remark, responses((status = 200, body = Incident)))]
pub(crate) async fn acknowledge(
    Caller(session): Caller,
    Name(id): Name,
    Document(remark): Document<Remark>,
) -> Answer<Json<Incident>> {
    Ok(Json(session.act_on_incident(&id, Action::Acknowledge, remark.note).await?))
}

#[utoipa::path(post, path = "/api/v1/incidents/{id}/mute", params(("id" = String, Path)), request_body = Remark, responses((status = 200, body = Incident)))]
pub(crate) async fn mute(
    Caller(session): Caller,
    Name(id): Name,
    Document(remark): Document<Remark>,
) -> Answer<Json<Incident>> {
    Ok(Json(session.act_on_incident(&id, Action::Mute(remark.length()?), remark.note).await?))
}

/// It stays resolved even if its fault goes on.
#[utoipa::path(post, path = "/api/v1/incidents/{id}/resolve", params(("id" = String, Path)), request_body = Remark, responses((status = 200, body = Incident)))]
pub(crate) async fn resolve(
    Caller(session): Caller,
    Name(id): Name,
    Document(remark): Document<Remark>,
) -> Answer<Json<Incident>> {
    Ok(Json(session.act_on_incident(&id, Action::Resolve, remark.note).await?))
}

/// For maintenance: the stream's incidents page nobody, and count as no downtime.
#[utoipa::path(post, path = "/api/v1/streams/{stream}/mute", params(("stream" = String, Path)), request_body = Remark, responses((status = 200, body = Muted)))]
pub(crate) async fn mute_stream(
    Caller(session): Caller,
    Name(name): Name,
    Document(remark): Document<Remark>,
) -> Answer<Json<Muted>> {
    let length = remark.length()?;
    Ok(Json(Muted { until: session.mute(&name, remark.series, length, remark.note).await? }))
}

/// Stores what `weir check --format json` printed, as the check of this name.
#[utoipa::path(post, path = "/api/v1/checks/{name}", params(("name" = String, Path)), request_body = Object, responses((status = 204)))]
pub(crate) async fn publish(
    Caller(session): Caller,
    Name(name): Name,
    Document(report): Document<Report>,
) -> Answer<StatusCode> {
    Ok(session.publish_check(name, report).await.map(|()| StatusCode::NO_CONTENT)?)
}

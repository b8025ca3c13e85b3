use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use weir_engine::{Impact, Lineage, Trace, TraceRequest};
use weir_lineage::openlineage::Event;

use crate::auth::{Caller, Options};
use crate::body::Document;
use crate::problem::Answer;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Named {
    name: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Reported {
    warnings: Vec<String>,
}

/// What is made from what, down to columns.
#[utoipa::path(get, path = "/api/v1/lineage", responses((status = 200, body = Lineage)))]
pub(crate) async fn lineage(Caller(session): Caller) -> Answer<Json<Lineage>> {
    Ok(Json(session.lineage().await?))
}

/// Takes one OpenLineage event.
#[utoipa::path(post, path = "/api/v1/lineage", request_body = Object, responses((status = 200, body = Reported)))]
pub(crate) async fn report_lineage(
    Caller(session): Caller,
    Document(event): Document<Event>,
) -> Answer<Json<Reported>> {
    Ok(Json(Reported { warnings: session.report_lineage(event).await? }))
}

/// An OpenLineage job event for each pipeline.
#[utoipa::path(get, path = "/api/v1/lineage/events", responses((status = 200, body = Vec<Object>)))]
pub(crate) async fn lineage_events(Caller(session): Caller) -> Answer<Json<Vec<Value>>> {
    Ok(Json(session.lineage_events()?))
}

/// Takes an outside job out of the graph, until it next reports.
#[utoipa::path(delete, path = "/api/v1/lineage/jobs", params(Named), responses((status = 204)))]
pub(crate) async fn forget_job(Caller(session): Caller, Options(job): Options<Named>) -> Answer<StatusCode> {
    Ok(session.forget_job(job.name).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// What depends on a dataset, on `DATASET.COLUMN` or on a device.
#[utoipa::path(get, path = "/api/v1/impact", params(Named), responses((status = 200, body = Impact)))]
pub(crate) async fn impact(Caller(session): Caller, Options(subject): Options<Named>) -> Answer<Json<Impact>> {
    Ok(Json(session.impact(&subject.name).await?))
}

/// The records that some are made from, or that are made of them.
#[utoipa::path(post, path = "/api/v1/trace", request_body = TraceRequest, responses((status = 200, body = Trace)))]
pub(crate) async fn trace(Caller(session): Caller, Document(request): Document<TraceRequest>) -> Answer<Json<Trace>> {
    Ok(Json(session.trace(request).await?))
}

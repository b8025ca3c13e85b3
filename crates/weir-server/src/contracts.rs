use axum::Json;
use serde::Deserialize;
use utoipa::ToSchema;
use weir_engine::{Applied, Resource};

use crate::ProblemDetails;
use crate::auth::Caller;
use crate::body::Document;
use crate::problem::Answer;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Project {
    resources: Vec<Resource>,
}

/// Makes or changes the streams that the contracts define: all, or none.
#[utoipa::path(
    post,
    path = "/api/v1/apply",
    request_body = Project,
    responses(
        (status = 200, body = Applied),
        (status = 422, description = "A contract is faulty, or breaks its version", body = ProblemDetails, content_type = "application/problem+json"),
    )
)]
pub(crate) async fn apply(Caller(session): Caller, Document(project): Document<Project>) -> Answer<Json<Applied>> {
    Ok(Json(session.apply(project.resources).await?))
}

/// Shows what applying would change, and tries each changed contract on what is stored.
#[utoipa::path(post, path = "/api/v1/plan", request_body = Project, responses((status = 200, body = Applied)))]
pub(crate) async fn plan(Caller(session): Caller, Document(project): Document<Project>) -> Answer<Json<Applied>> {
    Ok(Json(session.plan(project.resources).await?))
}

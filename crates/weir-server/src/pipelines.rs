use axum::Json;
use weir_engine::PipelineInfo;

use crate::auth::{Caller, StreamName as Name};
use crate::problem::Answer;

/// The tenant's pipelines, with their state and lag.
#[utoipa::path(get, path = "/api/v1/pipelines", operation_id = "list_pipelines", responses((status = 200, body = Vec<PipelineInfo>)))]
pub(crate) async fn list(Caller(session): Caller) -> Answer<Json<Vec<PipelineInfo>>> {
    Ok(Json(session.pipelines()?))
}

#[utoipa::path(get, path = "/api/v1/pipelines/{name}", params(("name" = String, Path)), responses((status = 200, body = PipelineInfo)))]
pub(crate) async fn pipeline(Caller(session): Caller, Name(name): Name) -> Answer<Json<PipelineInfo>> {
    Ok(Json(session.pipeline(&name)?))
}

/// Removes the pipeline, with any others that its file makes, and gives their names. Their streams stay.
#[utoipa::path(delete, path = "/api/v1/pipelines/{name}", params(("name" = String, Path)), responses((status = 200, body = Vec<String>)))]
pub(crate) async fn delete_pipeline(Caller(session): Caller, Name(name): Name) -> Answer<Json<Vec<String>>> {
    Ok(Json(session.delete_pipeline(&name).await?))
}

#[utoipa::path(post, path = "/api/v1/pipelines/{name}/pause", params(("name" = String, Path)), responses((status = 200, body = PipelineInfo)))]
pub(crate) async fn pause(Caller(session): Caller, Name(name): Name) -> Answer<Json<PipelineInfo>> {
    Ok(Json(session.pause_pipeline(&name, true).await?))
}

/// Goes on from where it was paused.
#[utoipa::path(post, path = "/api/v1/pipelines/{name}/resume", params(("name" = String, Path)), responses((status = 200, body = PipelineInfo)))]
pub(crate) async fn resume(Caller(session): Caller, Name(name): Name) -> Answer<Json<PipelineInfo>> {
    Ok(Json(session.pause_pipeline(&name, false).await?))
}

/// Starts computing its whole answer, and does not wait for that.
#[utoipa::path(post, path = "/api/v1/pipelines/{name}/run", params(("name" = String, Path)), responses((status = 200, body = PipelineInfo)))]
pub(crate) async fn run(Caller(session): Caller, Name(name): Name) -> Answer<Json<PipelineInfo>> {
    Ok(Json(session.run_pipeline(&name).await?))
}

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use weir_engine::TemplateInfo;

use crate::auth::{Caller, Options, StreamName as Name};
use crate::problem::Answer;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Search {
    /// Words that must all be in a template's name, tags or description.
    q: Option<String>,
}

/// The built-in templates and the tenant's own, the best match first.
#[utoipa::path(get, path = "/api/v1/templates", operation_id = "list_templates", params(Search), responses((status = 200, body = Vec<TemplateInfo>)))]
pub(crate) async fn list(Caller(session): Caller, Options(search): Options<Search>) -> Answer<Json<Vec<TemplateInfo>>> {
    Ok(Json(session.templates(&search.q.unwrap_or_default())?))
}

#[utoipa::path(get, path = "/api/v1/templates/{name}", params(("name" = String, Path)), responses((status = 200, body = TemplateInfo)))]
pub(crate) async fn template(Caller(session): Caller, Name(name): Name) -> Answer<Json<TemplateInfo>> {
    Ok(Json(session.template(&name)?))
}

/// Removes one of the tenant's own, unless a pipeline needs it.
#[utoipa::path(delete, path = "/api/v1/templates/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub(crate) async fn delete_template(Caller(session): Caller, Name(name): Name) -> Answer<StatusCode> {
    session.delete_template(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

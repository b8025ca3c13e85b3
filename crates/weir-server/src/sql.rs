use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::ToSchema;
use weir_format::output::OutputFormat;

use crate::ProblemDetails;
use crate::auth::{Caller, header_text};
use crate::body::Document;
use crate::problem::Answer;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Query {
    query: String,
}

/// Runs one query on the tenant's tables. `Accept` chooses the format.
#[utoipa::path(
    post,
    path = "/api/v1/sql",
    request_body = Query,
    responses(
        (status = 200, description = "The rows", content(
            (Vec<Object> = "application/json"),
            (String = "application/x-ndjson"),
            (String = "text/csv"),
            (String = "application/vnd.apache.arrow.stream"),
            (String = "application/vnd.apache.parquet"),
            (String = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        )),
        (status = "default", body = ProblemDetails, content_type = "application/problem+json"),
    )
)]
pub(crate) async fn sql(
    Caller(session): Caller,
    headers: HeaderMap,
    Document(body): Document<Query>,
) -> Answer<Response> {
    let accepted = header_text(&headers, header::ACCEPT.as_str())?.unwrap_or_default().split([',', ';']).map(str::trim);
    let mut known =
        accepted.filter_map(|wanted| OutputFormat::ALL.into_iter().find(|format| format.media_type() == wanted));
    let format = known.next().unwrap_or(OutputFormat::Json);
    let answer = session.begun_query(body.query, format).await?;
    let content_type = if format == OutputFormat::Csv { "text/csv; charset=utf-8" } else { format.media_type() };
    Ok(([(header::CONTENT_TYPE, content_type)], Body::from_stream(answer)).into_response())
}

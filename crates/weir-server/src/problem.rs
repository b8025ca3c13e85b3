//! Errors as RFC 9457 problem details.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Error, ErrorKind};

pub(crate) type Answer<T> = Result<T, Problem>;

const STATUSES: [(ErrorKind, StatusCode); 12] = [
    (ErrorKind::Invalid, StatusCode::BAD_REQUEST),
    (ErrorKind::Contract, StatusCode::UNPROCESSABLE_ENTITY),
    (ErrorKind::NotFound, StatusCode::NOT_FOUND),
    (ErrorKind::Conflict, StatusCode::CONFLICT),
    (ErrorKind::Unauthenticated, StatusCode::UNAUTHORIZED),
    (ErrorKind::Forbidden, StatusCode::FORBIDDEN),
    (ErrorKind::TooLarge, StatusCode::PAYLOAD_TOO_LARGE),
    (ErrorKind::UnsupportedFormat, StatusCode::UNSUPPORTED_MEDIA_TYPE),
    (ErrorKind::Overloaded, StatusCode::TOO_MANY_REQUESTS),
    (ErrorKind::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
    (ErrorKind::DiskFull, StatusCode::INSUFFICIENT_STORAGE),
    (ErrorKind::Internal, StatusCode::INTERNAL_SERVER_ERROR),
];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDetails {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// What can be done about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl From<ProblemDetails> for Error {
    fn from(problem: ProblemDetails) -> Self {
        let kind = STATUSES
            .iter()
            .find(|(_, status)| *status == problem.status)
            .map_or(ErrorKind::Internal, |(kind, _)| *kind);
        Self { kind, message: problem.detail, hint: problem.hint }
    }
}

pub(crate) struct Problem(StatusCode, Error);

impl Problem {
    pub fn with_status(status: StatusCode, error: Error) -> Self {
        Self(status, error)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(status_of(&error), error)
    }
}

pub fn status_of(error: &Error) -> StatusCode {
    let status = STATUSES.iter().find(|(kind, _)| *kind == error.kind);
    status.map_or(StatusCode::INTERNAL_SERVER_ERROR, |(_, status)| *status)
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self(status, Error { message, hint, .. }) = self;
        if status.is_server_error() {
            tracing::error!(status = status.as_u16(), error = message, "a request failed");
        }
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        let details =
            ProblemDetails { kind: "about:blank".to_owned(), title, status: status.as_u16(), detail: message, hint };
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(details)).into_response();
        response.headers_mut().extend(match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        });
        response
    }
}

//! What can go wrong with a request, in both APIs' words.

use serde_json::{Value, json};
use weir_core::{Error, ErrorKind, text};

pub(crate) type Answer<T> = Result<T, Fault>;

/// The status, NGSI-LD's name and NGSIv2's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Problem(pub u16, &'static str, &'static str);

impl Problem {
    pub const MALFORMED: Self = Self(400, "InvalidRequest", "ParseError");
    pub const BAD_DATA: Self = Self(400, "BadRequestData", "BadRequest");
    pub const NOT_FOUND: Self = Self(404, "ResourceNotFound", "NotFound");
    pub const NO_TENANT: Self = Self(404, "NonexistentTenant", "NotFound");
    pub const METHOD: Self = Self(405, "InvalidRequest", "MethodNotAllowed");
    pub const NOT_ACCEPTABLE: Self = Self(406, "InvalidRequest", "NotAcceptable");
    pub const EXISTS: Self = Self(409, "AlreadyExists", "Unprocessable");
    pub const AMBIGUOUS: Self = Self(409, "Conflict", "TooManyResults");
    pub const MEDIA_TYPE: Self = Self(415, "InvalidRequest", "UnsupportedMediaType");
    pub const UNSUPPORTED: Self = Self(422, "OperationNotSupported", "Unprocessable");
    pub const PARTIAL: Self = Self(422, "BadRequestData", "PartialUpdate");
    pub const PROVIDER: Self = Self(502, "InternalError", "BadGateway");
    pub const NO_CONTEXT: Self = Self(503, "LdContextNotAvailable", "ServiceUnavailable");

    pub fn because(self, detail: impl Into<String>) -> Fault {
        Fault { problem: self, detail: detail.into() }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Fault {
    pub problem: Problem,
    pub detail: String,
}

pub(crate) fn bad(detail: impl Into<String>) -> Fault {
    Problem::BAD_DATA.because(detail)
}

/// A client's text, fit to repeat in a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", text::printable(&text.chars().take(200).collect::<String>()))
}

pub(crate) fn missing(what: &str, id: &str) -> Fault {
    Problem::NOT_FOUND.because(format!("there is no {what} {}", quoted(id)))
}

impl Fault {
    pub fn in_ld(&self) -> Value {
        let Problem(status, name, _) = self.problem;
        let kind = format!("https://uri.etsi.org/ngsi-ld/errors/{name}");
        json!({"type": kind, "title": name, "status": status, "detail": self.detail})
    }

    pub fn in_v2(&self) -> Value {
        json!({"error": self.problem.2, "description": self.detail})
    }
}

impl From<Error> for Fault {
    fn from(Error { kind, message, hint }: Error) -> Self {
        let problem = match kind {
            ErrorKind::Invalid | ErrorKind::Contract => Problem::BAD_DATA,
            ErrorKind::NotFound => Problem::NOT_FOUND,
            ErrorKind::Conflict => Problem(409, "Conflict", "Conflict"),
            ErrorKind::Unauthenticated => Problem(401, "InvalidRequest", "Unauthorized"),
            ErrorKind::Forbidden => Problem(403, "InvalidRequest", "Forbidden"),
            ErrorKind::TooLarge => Problem(413, "InvalidRequest", "RequestEntityTooLarge"),
            ErrorKind::UnsupportedFormat => Problem::MEDIA_TYPE,
            ErrorKind::Overloaded => Problem(429, "InternalError", "TooManyRequests"),
            ErrorKind::Unavailable => Problem(503, "InternalError", "ServiceUnavailable"),
            ErrorKind::DiskFull => Problem(507, "InternalError", "InsufficientStorage"),
            ErrorKind::Damaged | ErrorKind::Internal => {
                tracing::error!(error = message, "an NGSI request failed");
                Problem(500, "InternalError", "InternalServerError")
            }
        };
        problem.because(hint.map_or_else(|| message.clone(), |hint| format!("{message}; {hint}")))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::invalid(fault.detail)
    }
}

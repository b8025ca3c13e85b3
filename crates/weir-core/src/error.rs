use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an error is, which decides the HTTP status, the exit status and whether to retry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request or the file cannot be used as it is.
    Invalid,
    /// The contract is at fault, not the data or the request.
    Contract,
    NotFound,
    Conflict,
    Unauthenticated,
    Forbidden,
    TooLarge,
    UnsupportedFormat,
    /// Worth a retry after a pause.
    Overloaded,
    /// Something outside Weir that the request needs does not answer, or refuses.
    Unavailable,
    DiskFull,
    /// Stored data failed a check.
    Damaged,
    Internal,
}

#[derive(Debug, Clone)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Names the file, stream or step that the error happened in.
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Keeps the kind of a Weir error, or of a full disk, that a library has wrapped.
    pub fn from_cause(kind: ErrorKind, cause: &(dyn std::error::Error + 'static)) -> Self {
        let mut message = cause.to_string();
        let mut kind = kind;
        for link in std::iter::successors(Some(cause), |link| link.source()) {
            let io_error = link.downcast_ref::<io::Error>();
            let inner = io_error.and_then(|error| error.get_ref()?.downcast_ref::<Self>());
            if let Some(own) = link.downcast_ref::<Self>().or(inner) {
                return own.clone();
            }
            if io_error.is_some_and(|e| matches!(e.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)) {
                kind = ErrorKind::DiskFull;
            }
            let text = link.to_string();
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
        }
        Self::new(kind, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns a library's error into Weir's, saying what was being done.
pub trait Context<T>: Sized {
    fn or_kind(self, kind: ErrorKind, doing: impl fmt::Display) -> Result<T>;

    /// For failures that are not the user's fault.
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.or_kind(ErrorKind::Internal, doing)
    }

    /// For failures that the user's input caused.
    fn or_invalid(self, doing: impl fmt::Display) -> Result<T> {
        self.or_kind(ErrorKind::Invalid, doing)
    }
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn or_kind(self, kind: ErrorKind, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::from_cause(kind, &cause).within(doing))
    }
}

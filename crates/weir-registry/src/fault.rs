//! Errors as the API numbers them.

use serde_json::{Value, json};
use weir_core::{Error, text};

pub(crate) type Answer<T> = Result<T, Fault>;

#[derive(Debug)]
pub struct Fault {
    /// The HTTP status, perhaps with two more digits.
    code: u32,
    message: String,
}

impl Fault {
    pub(crate) fn new(code: u32, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn of(code: u32, error: Error) -> Self {
        Self::new(code, error.hint.map_or_else(|| error.message.clone(), |hint| format!("{}; {hint}", error.message)))
    }

    pub(crate) fn no_subject(subject: &str) -> Self {
        Self::new(40401, format!("there is no subject `{}`", text::clipped(subject)))
    }

    pub(crate) fn invalid_schema(error: Error) -> Self {
        Self::of(42201, error.within("the schema is not valid"))
    }

    pub fn status(&self) -> u16 {
        (if self.code > 999 { self.code / 100 } else { self.code }) as u16
    }

    pub fn body(&self) -> Value {
        json!({"error_code": self.code, "message": self.message})
    }
}

//! A connector names its secrets. Their values stay in memory, and are taken out of every message.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;
use weir_core::{Context, Error, Result};

use super::Permit;

/// Written `NAME` for the environment variable of that name, or `NAME:FILE`.
#[derive(Debug, Clone)]
pub struct SecretSource {
    name: String,
    file: Option<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Value(String);

/// Written `{secret: NAME}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Secret {
    secret: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "write text, or {secret: NAME}")]
pub enum Text {
    Plain(String),
    Secret(Secret),
}

/// Gives out one connector's secrets, and remembers what to hide.
pub struct Vault {
    pub permit: Permit,
    hidden: Vec<String>,
}

impl FromStr for SecretSource {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, file) = text.split_once(':').map_or((text, None), |(name, file)| (name, Some(file.into())));
        Ok(Self { name: name.to_owned(), file })
    }
}

impl SecretSource {
    pub(super) fn read(&self) -> Result<(String, Value)> {
        let value = match &self.file {
            Some(file) => std::fs::read_to_string(file).or_invalid(format_args!("the secret in {}", file.display()))?,
            None => std::env::var(&self.name).unwrap_or_default(),
        };
        match value.trim_end_matches(['\r', '\n']) {
            "" => Err(Error::invalid(format!("the granted secret `{}` has no value", self.name))
                .hint("set the environment variable of that name, or write --grant-secret NAME:FILE")),
            value => Ok((self.name.clone(), Value(value.to_owned()))),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl TryFrom<serde_json::Value> for Secret {
    type Error = &'static str;

    fn try_from(written: serde_json::Value) -> Result<Self, Self::Error> {
        let name = written.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("secret")?.as_str());
        name.map(|name| Self { secret: name.to_owned() })
            .ok_or("a password, a token, a key or the URL of a chat does not belong in the file: write {secret: NAME}")
    }
}

impl Vault {
    pub fn new(permit: &Permit) -> Self {
        Self { permit: permit.clone(), hidden: Vec::new() }
    }

    pub fn secret(&mut self, Secret { secret: name }: &Secret) -> Result<String> {
        let granted = self.permit.secrets.iter().rfind(|(known, _)| known == name);
        let (_, Value(value)) = granted.ok_or_else(|| self.permit.not_granted("secret", name, name))?;
        // Another server may repeat only a part: the token after `Bearer`, or a URL's host or path.
        let url = Url::parse(value).ok();
        let parts = url.iter().flat_map(|url| [url.host_str(), Some(url.path()), url.query(), url.password()]);
        let parts = parts.flatten().chain(value.rsplit(' ').next()).filter(|part| part.len() > 1);
        self.hidden.extend([value.as_str()].into_iter().chain(parts).map(str::to_owned));
        Ok(value.clone())
    }

    pub fn text(&mut self, text: &Text) -> Result<String> {
        match text {
            Text::Plain(text) => Ok(text.clone()),
            Text::Secret(secret) => self.secret(secret),
        }
    }

    /// What it has given out so far, and the parts of that.
    pub fn hidden(&self) -> &[String] {
        &self.hidden
    }

    pub fn has_secrets(&self) -> bool {
        !self.hidden.is_empty()
    }

    pub fn redact(&self, text: &str) -> String {
        self.hidden.iter().fold(text.to_owned(), |text, hidden| text.replace(hidden, "[secret]"))
    }

    pub fn redact_error(&self, error: Error) -> Error {
        Error { message: self.redact(&error.message), ..error }
    }
}

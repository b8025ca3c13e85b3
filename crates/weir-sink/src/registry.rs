//! The setting `registry`: the tenant's own schema registry, or another one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use url::Url;
use weir_core::{Context, Error, Result, limits};
use weir_registry::{Endpoint, MEDIA_TYPE};

use crate::http::{self, Http};
use crate::{Secret, Text, Vault};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Written `weir`, or `{url: URL}` with a `token`, or with a `user` and a `password`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Registry(Option<Elsewhere>);

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Elsewhere {
    url: Text,
    token: Option<Secret>,
    user: Option<Text>,
    password: Option<Secret>,
}

/// A registry whose address and secrets have been granted.
#[derive(Clone)]
pub struct OpenRegistry(Option<Arc<Remote>>);

struct Remote {
    http: Http,
    url: Url,
    token: Option<String>,
    login: Option<(String, String)>,
}

impl TryFrom<Value> for Registry {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        match written {
            Value::String(name) if name == "weir" => Ok(Self(None)),
            Value::Object(_) => {
                Elsewhere::deserialize(written).map(Some).map(Self).map_err(|it| format!("registry: {it}"))
            }
            _ => Err("registry: write `weir` for the tenant's own, or `{url: URL}`".to_owned()),
        }
    }
}

impl Registry {
    pub fn open(&self, vault: &mut Vault) -> Result<OpenRegistry> {
        let Some(Elsewhere { url, token, user, password }) = &self.0 else { return Ok(OpenRegistry(None)) };
        let login = match (user, password, token) {
            (Some(user), Some(password), None) => Some((vault.text(user)?, vault.secret(password)?)),
            (None, None, _) => None,
            _ => return Err(Error::invalid("registry: give a `token`, or a `user` with a `password`")),
        };
        let (url, token) = (http::url(url, vault)?, token.as_ref().map(|token| vault.secret(token)).transpose()?);
        Ok(OpenRegistry(Some(Arc::new(Remote { http: Http::new(vault), url, token, login }))))
    }
}

impl OpenRegistry {
    pub fn or_own(&self, own: &Arc<dyn Endpoint>) -> Arc<dyn Endpoint> {
        match &self.0 {
            Some(remote) => remote.clone(),
            None => own.clone(),
        }
    }
}

#[async_trait]
impl Endpoint for Remote {
    async fn call(&self, target: &str, body: Option<Value>) -> Result<(u16, Value)> {
        let url = Url::parse(&format!("{}{target}", self.url.as_str().trim_end_matches('/'))).or_invalid("url")?;
        let request = match body {
            Some(body) => {
                self.http.request(Method::POST, &url)?.header("content-type", MEDIA_TYPE).body(body.to_string())
            }
            None => self.http.request(Method::GET, &url)?,
        };
        let request = match (&self.token, &self.login) {
            (Some(token), _) => request.bearer_auth(token),
            (_, Some((user, password))) => request.basic_auth(user, Some(password)),
            _ => request,
        };
        let response = request.timeout(TIMEOUT).send().await.map_err(http::unreachable)?;
        let (status, answer) = (response.status().as_u16(), http::body(response, limits::DOCUMENT_BYTES).await?);
        Ok((status, serde_json::from_slice(&answer).unwrap_or_default()))
    }
}

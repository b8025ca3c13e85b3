//! Asks an HTTP service about one key.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::time::Duration;

use reqwest::header::{ACCEPT, HeaderMap, LOCATION};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;
use weir_core::{Context, Error, Result};

use crate::grants::{Text, Vault};
use crate::http::{self, Http};
use crate::outlet::{Failure, promptly};
use crate::{Connector, Permit, connector};

const MOST_ANSWER_BYTES: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    url: Text,
    #[serde(default)]
    headers: BTreeMap<String, Text>,
    concurrency: Option<NonZeroU8>,
}

pub(crate) struct Service {
    http: Http,
    /// With `{key}` in it.
    url: String,
    headers: HeaderMap,
    timeout: Duration,
    pub vault: Vault,
    pub concurrency: usize,
}

impl Service {
    pub fn open(connector: &Connector, permit: &Permit) -> Result<Self> {
        let connector::Settings::Http(settings) = &connector.settings else {
            return Err(Error::invalid("a lookup needs a connector of type http"));
        };
        let mut vault = Vault::new(permit);
        let parsed = http::url(&settings.url, &mut vault).map_err(|error| vault.redact_error(error))?;
        let (url, headers) = (vault.text(&settings.url)?, http::headers(&settings.headers, &mut vault)?);
        let filled = with_key(&url, "1")?;
        let (before, after) = (..url::Position::BeforePath, url::Position::BeforePath..url::Position::AfterQuery);
        if filled[before] != parsed[before] || filled[after.clone()] == parsed[after] {
            return Err(Error::invalid("url: it needs {key}, in its path or its query only"));
        }
        let concurrency = settings.concurrency.map_or(4, |it| it.get().into());
        Ok(Self { http: Http::new(&vault), url, headers, timeout: connector.timeout, vault, concurrency })
    }

    /// `None` if the service does not know the key.
    pub async fn ask(&self, key: &str) -> Result<Option<Value>, Failure> {
        let answer = promptly(self.timeout, self.follow_redirects(key)).await;
        answer.map_err(|failure| Failure { error: self.vault.redact_error(failure.error), ..failure })
    }

    async fn follow_redirects(&self, key: &str) -> Result<Option<Value>, Failure> {
        // However they are encoded, these would name another path.
        if ["", ".", ".."].contains(&key) {
            return Err(Failure { is_refusal: true, ..Error::invalid("such a key cannot be part of a URL").into() });
        }
        let mut url = with_key(&self.url, key)?;
        let origin = url.origin();
        for _ in 0..=MOST_REDIRECTS {
            let headers = if url.origin() == origin { self.headers.clone() } else { HeaderMap::new() };
            let request = self.http.request(Method::GET, &url)?.header(ACCEPT, "application/json").headers(headers);
            let response = request.send().await.map_err(http::unreachable)?;
            let location = response.headers().get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            url = match (response.status(), location) {
                (StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::NO_CONTENT, _) => return Ok(None),
                (status, _) if status.is_success() => {
                    let body = http::body(response, MOST_ANSWER_BYTES).await?;
                    return Ok(Some(serde_json::from_slice(&body).or_invalid("the answer is not JSON")?));
                }
                (status, Some(next))
                    if status.is_redirection() && (next.scheme() == "https" || url.scheme() == "http") =>
                {
                    next
                }
                _ => return Err(self.http.failure(response).await),
            };
        }
        Err(Error::invalid(format!("there were more than {MOST_REDIRECTS} redirects")).into())
    }
}

fn with_key(url: &str, key: &str) -> Result<Url> {
    // A plus means a space only in a query.
    let encoded = url::form_urlencoded::byte_serialize(key.as_bytes()).collect::<String>().replace('+', "%20");
    Url::parse(&url.replace("{key}", &encoded)).or_invalid("url")
}

//! Asks for a page. Credentials go to the origin of the connector's own URL, and to no other.

use std::time::{Duration, Instant};

use base64::Engine;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use url::{Origin, Url, form_urlencoded};
use weir_core::{Context, Error, Result};
use weir_sink::{Calls, Secret, Text, Vault};

use super::Settings;
use crate::Message;

const MOST_REDIRECTS: usize = 5;
/// A shorter secret could be part of a value by chance.
const LEAST_HIDDEN_BYTES: usize = 8;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum Auth {
    Bearer(Secret),
    Basic {
        user: Text,
        password: Option<Secret>,
    },
    /// The grant of client credentials.
    Oauth2 {
        token_url: String,
        client_id: Text,
        client_secret: Secret,
        scope: Option<String>,
        audience: Option<String>,
        /// For servers that do not take them as `Authorization: Basic`.
        #[serde(default)]
        credentials_in_body: bool,
    },
}

pub(super) struct Client {
    calls: Calls,
    origin: Origin,
    headers: HeaderMap,
    secret_parameters: Vec<(String, String)>,
    /// The request for an access token.
    login: Option<(Url, HeaderMap, String)>,
    /// With when it is to be renewed.
    access_token: Mutex<Option<(String, Option<Instant>)>>,
    secrets: Vec<String>,
    timeout: Duration,
}

pub(super) struct Fault {
    pub error: Error,
    pub retry_after: Option<Duration>,
    /// Asking for the same place again may never work.
    pub is_refusal: bool,
    pub is_not_found: bool,
    /// The page, if it came and cannot be read.
    pub unreadable: Option<Box<Message>>,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None, is_refusal: false, is_not_found: false, unreadable: None }
    }
}

impl Fault {
    /// The body is left out, since it may repeat a secret in a form that redaction would miss.
    fn of(answer: &Response<Bytes>, who: &str) -> Self {
        let status = answer.status();
        let retry_after = answer.headers().get(RETRY_AFTER).and_then(|it| weir_sink::retry_after(it.to_str().ok()?));
        let wait =
            retry_after.map(|wait| format!(", and asks for a pause of {} s", wait.as_secs())).unwrap_or_default();
        Self {
            retry_after,
            is_refusal: matches!(status.as_u16(), 400 | 404 | 409 | 410 | 422),
            is_not_found: status == StatusCode::NOT_FOUND,
            ..Error::invalid(format!("{who} answered {status}{wait}")).into()
        }
    }
}

fn header(value: String) -> Result<HeaderValue> {
    HeaderValue::try_from(value).or_invalid("auth")
}

fn basic(user: &str, password: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"))
}

impl Client {
    pub fn new(settings: &Settings, url: &Url, vault: &mut Vault) -> Result<Self> {
        let mut headers = weir_sink::granted_headers(&settings.headers, vault)?;
        let (mut secret_parameters, mut login, mut secrets) = (Vec::new(), None, Vec::new());
        for (name, value) in settings.query.iter().filter(|(_, value)| matches!(value, Text::Secret(_))) {
            secret_parameters.push((name.clone(), vault.text(value)?));
        }
        match &settings.auth {
            None => {}
            Some(Auth::Bearer(token)) => {
                _ = headers.insert(AUTHORIZATION, header(format!("Bearer {}", vault.secret(token)?))?)
            }
            Some(Auth::Basic { user, password }) => {
                let password = password.as_ref().map(|it| vault.secret(it)).transpose()?.unwrap_or_default();
                let pair = secrets.push_mut(basic(&vault.text(user)?, &password));
                headers.insert(AUTHORIZATION, header(format!("Basic {pair}"))?);
            }
            Some(Auth::Oauth2 { token_url, client_id, client_secret, scope, audience, credentials_in_body }) => {
                let (id, secret) = (vault.text(client_id)?, vault.secret(client_secret)?);
                let form = HeaderValue::from_static("application/x-www-form-urlencoded");
                let (mut headers, mut body) =
                    (HeaderMap::from_iter([(CONTENT_TYPE, form)]), form_urlencoded::Serializer::new(String::new()));
                body.append_pair("grant_type", "client_credentials");
                body.extend_pairs(
                    [("scope", scope), ("audience", audience)]
                        .iter()
                        .filter_map(|(name, it)| Some((name, it.as_ref()?))),
                );
                if *credentials_in_body {
                    body.append_pair("client_id", &id).append_pair("client_secret", &secret);
                } else {
                    // RFC 6749, 2.3.1.
                    let [id, secret] =
                        [id, secret].map(|it| form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>());
                    headers.insert(AUTHORIZATION, header(format!("Basic {}", basic(&id, &secret)))?);
                }
                login = Some((weir_sink::granted_url(&Text::Plain(token_url.clone()), vault)?, headers, body.finish()));
            }
        }
        secrets.extend(vault.hidden().iter().cloned());
        secrets
            .extend(secret_parameters.iter().map(|(_, it)| form_urlencoded::byte_serialize(it.as_bytes()).collect()));
        let timeout = settings.timeout.as_ref().map_or(Duration::from_secs(60), |it| it.0);
        if timeout.is_zero() || timeout.as_secs() > 3600 {
            return Err(Error::invalid("timeout: it must be above 0, and an hour at most"));
        }
        let (calls, origin) = (Calls::within(vault.permit.clone()), url.origin());
        Ok(Self { calls, origin, headers, secret_parameters, login, access_token: Mutex::default(), secrets, timeout })
    }

    /// A link from the server may repeat a secret parameter, which must not be stored or sent elsewhere.
    pub fn without_secrets(&self, url: Url) -> Url {
        self.secret_parameters.iter().fold(url, |url, (name, _)| with_parameter(url, name, None))
    }

    /// The answer, and where it came from.
    pub async fn get(&self, url: Url) -> Result<(Url, Response<Bytes>), Fault> {
        let (mut url, mut may_log_in_again) = (url, self.access_token.lock().is_some());
        for _ in 0..=MOST_REDIRECTS {
            let (mut target, mut headers, is_own) = (url.clone(), HeaderMap::new(), url.origin() == self.origin);
            if is_own {
                headers.clone_from(&self.headers);
                for (name, value) in &self.secret_parameters {
                    target = with_parameter(target, name, Some(value));
                }
                if let Some(token) = self.token().await? {
                    headers.insert(AUTHORIZATION, header(format!("Bearer {token}"))?);
                }
            }
            let answer = self.call(Method::GET, &target, headers, String::new()).await?;
            let location = answer.headers().get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            match (answer.status(), location) {
                (status, _) if status.is_success() => return Ok((url, answer)),
                (StatusCode::UNAUTHORIZED, _)
                    if is_own && self.access_token.lock().take().is_some() && may_log_in_again =>
                {
                    may_log_in_again = false;
                }
                (status, Some(next)) if status.is_redirection() => url = self.link_from(&url, next)?,
                _ => return Err(Fault::of(&answer, "the server")),
            }
        }
        Err(Error::invalid(format!("there were more than {MOST_REDIRECTS} redirects")).into())
    }

    pub fn link_from(&self, page: &Url, next: Url) -> Result<Url> {
        if page.scheme() == "https" && next.scheme() != "https" {
            return Err(Error::invalid("the server leads from https to an address that is not"));
        }
        Ok(self.without_secrets(next))
    }

    async fn call(&self, method: Method, url: &Url, mut headers: HeaderMap, body: String) -> Result<Response<Bytes>> {
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json, */*;q=0.5"));
        let target = &url[..url::Position::AfterQuery];
        let mut request = Request::builder().method(method).uri(target).body(Bytes::from(body)).or_invalid("url")?;
        *request.headers_mut() = headers;
        self.calls.make(request, self.timeout).await
    }

    async fn token(&self) -> Result<Option<String>, Fault> {
        let Some((url, headers, form)) = &self.login else { return Ok(None) };
        let is_fresh = |(_, until): &(String, Option<Instant>)| until.is_none_or(|until| Instant::now() < until);
        if let Some((token, _)) = { self.access_token.lock().clone() }.filter(is_fresh) {
            return Ok(Some(token));
        }
        let answer =
            self.call(Method::POST, url, headers.clone(), form.clone()).await.map_err(|it| it.within("token_url"))?;
        if !answer.status().is_success() {
            return Err(Fault { is_refusal: false, is_not_found: false, ..Fault::of(&answer, "the token_url") });
        }
        let granted: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        let token =
            granted["access_token"].as_str().ok_or_else(|| Error::invalid("the token_url gave no access_token"))?;
        let seconds = granted["expires_in"].as_u64().or_else(|| granted["expires_in"].as_str()?.parse().ok());
        let until = seconds.and_then(|seconds| Instant::now().checked_add(Duration::from_secs(seconds) / 10 * 9));
        *self.access_token.lock() = Some((token.to_owned(), until));
        Ok(Some(token.to_owned()))
    }

    /// A server may repeat what it was sent, and viewers read what is stored.
    pub fn redact(&self, bytes: Bytes) -> Bytes {
        let token = self.access_token.lock().clone().map(|(token, _)| token);
        let hide = |bytes: Bytes, secret: String| {
            let found: Vec<_> = memchr::memmem::find_iter(&bytes, &secret).collect();
            let starts = std::iter::once(0).chain(found.iter().map(|at| at + secret.len()));
            let parts: Vec<_> =
                starts.zip(found.iter().copied().chain([bytes.len()])).map(|(from, to)| &bytes[from..to]).collect();
            if found.is_empty() { bytes.clone() } else { parts.join(&b"[secret]"[..]).into() }
        };
        let spellings = |secret: &String| {
            let json = Value::from(secret.as_str()).to_string();
            let escaped = &json[1..json.len() - 1];
            [secret.clone(), escaped.to_owned(), escaped.replace('/', "\\/")]
        };
        self.secrets
            .iter()
            .chain(&token)
            .filter(|it| it.len() >= LEAST_HIDDEN_BYTES)
            .flat_map(spellings)
            .fold(bytes, hide)
    }
}

/// With no value, the parameter is taken out. The others stay as they are written, since a link may be signed.
pub(super) fn with_parameter(mut url: Url, name: &str, value: Option<&str>) -> Url {
    let is_other = |pair: &&str| form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(own, _)| own != name);
    let others = url.query().unwrap_or_default().split('&').filter(is_other).collect::<Vec<_>>().join("&");
    url.set_query(Some(others.as_str()).filter(|query| !query.is_empty()));
    if let Some(value) = value {
        url.query_pairs_mut().append_pair(name, value);
    }
    url
}

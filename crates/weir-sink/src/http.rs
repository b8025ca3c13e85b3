//! HTTP that reaches only granted addresses. The client follows no redirect and uses no proxy.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use url::Url;
use weir_core::{Context, Error, ErrorKind, Result, text};

use crate::Permit;
use crate::grants::{Text, Vault};
use crate::outlet::Failure;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const OWN_HEADERS: [&str; 5] = ["host", "connection", "content-length", "content-type", "transfer-encoding"];
const SECRET_HEADERS: [&str; 4] = ["authorization", "cookie", "x-api-key", "api-key"];

pub(crate) struct Http {
    permit: Permit,
    /// A server's complaint may repeat a secret, in an encoding that redaction would miss.
    may_quote_answers: bool,
    /// For receivers that look for `Link`, and would miss `link`.
    capitalises_headers: bool,
    /// By whether it uses TLS, and by port, which a resolver is not told.
    clients: Mutex<HashMap<(bool, u16), Client>>,
}

struct GrantedAddresses(Permit, u16);

impl Resolve for GrantedAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        let (permit, port) = (self.0.clone(), self.1);
        Box::pin(async move { Ok(Box::new(permit.resolve(name.as_str(), port).await?.into_iter()) as Addrs) })
    }
}

impl Http {
    /// Once the vault has given out all of the connector's secrets.
    pub fn new(vault: &Vault) -> Self {
        Self {
            may_quote_answers: !vault.has_secrets(),
            capitalises_headers: false,
            ..Self::within(vault.permit.clone())
        }
    }

    pub fn within(permit: Permit) -> Self {
        Self { permit, may_quote_answers: false, capitalises_headers: true, clients: Mutex::default() }
    }

    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder> {
        // An IP address in a URL never reaches the resolver.
        let (uses_tls, port) = (url.scheme() == "https", granted_port(url, &self.permit)?);
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&(uses_tls, port)) {
            return Ok(client.request(method, url.clone()));
        }
        let builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .dns_resolver(GrantedAddresses(self.permit.clone(), port))
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
        let builder = if self.capitalises_headers { builder.http1_title_case_headers() } else { builder };
        let client = if uses_tls { builder } else { builder.tls_certs_only([]) }.build().context("preparing HTTP")?;
        Ok(clients.entry((uses_tls, port)).or_insert(client).request(method, url.clone()))
    }

    pub async fn post(&self, url: &Url, headers: HeaderMap, json: String) -> Result<(), Failure> {
        let request = self.request(Method::POST, url)?.headers(headers).header("content-type", "application/json");
        self.deliver(request.body(json)).await.map(drop)
    }

    pub async fn deliver(&self, request: RequestBuilder) -> Result<StatusCode, Failure> {
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if !status.is_success() {
            return Err(self.failure(response).await);
        }
        // Read to its end, a connection can be used again.
        let _ = body(response, 4096).await;
        Ok(status)
    }

    pub async fn failure(&self, response: Response) -> Failure {
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        let mut message = format!("the server answered {status}");
        if self.may_quote_answers
            && let Ok(said @ [_, ..]) = body(response, 4096).await.as_deref()
        {
            message += &format!(": {}", text::printable(&text::clipped(String::from_utf8_lossy(said).trim())));
        }
        let about_content = [
            StatusCode::BAD_REQUEST,
            StatusCode::CONFLICT,
            StatusCode::PAYLOAD_TOO_LARGE,
            StatusCode::UNPROCESSABLE_ENTITY,
        ];
        Failure { error: Error::invalid(message), is_refusal: about_content.contains(&status), retry_after }
    }
}

pub(crate) async fn body(mut response: Response, most_bytes: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend(chunk);
        if body.len() > most_bytes {
            return Err(Error::new(ErrorKind::TooLarge, format!("the answer has more than {most_bytes} bytes")));
        }
    }
    Ok(body)
}

pub(crate) fn unreachable(error: reqwest::Error) -> Error {
    Error::from_cause(ErrorKind::Invalid, &error.without_url())
}

fn granted_port(url: &Url, permit: &Permit) -> Result<u16> {
    match (url.scheme(), url.host_str(), url.port_or_known_default()) {
        ("http" | "https", Some(host), Some(port)) => permit.check_host(host, port).map(|()| port),
        _ => Err(Error::invalid("the URL must start with https:// or http://")),
    }
}

/// A connector's URL, with a host that may be granted. No error repeats it.
pub fn url(written: &Text, vault: &mut Vault) -> Result<Url> {
    let url = Url::parse(&vault.text(written)?).or_invalid("url")?;
    if matches!(written, Text::Plain(_)) && (url.password().is_some() || !url.username().is_empty()) {
        return Err(Error::invalid("a URL with a login does not belong in the file").hint("write url: {secret: NAME}"));
    }
    granted_port(&url, &vault.permit).map(|_| url)
}

pub fn headers(written: &BTreeMap<String, Text>, vault: &mut Vault) -> Result<HeaderMap> {
    let header = |(name, value): (&String, &Text)| {
        let place = format!("the header `{name}`");
        let name = HeaderName::try_from(name).or_invalid(&place)?;
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(Error::invalid(format!("{place} is set by Weir")));
        }
        if SECRET_HEADERS.contains(&name.as_str()) && matches!(value, Text::Plain(_)) {
            return Err(Error::invalid(format!("{place} does not belong in the file")).hint("write {secret: NAME}"));
        }
        Ok((name, HeaderValue::try_from(vault.text(value)?).or_invalid(&place)?))
    };
    written.iter().map(header).collect()
}

pub fn retry_after(value: &str) -> Option<Duration> {
    let until_date = || (chrono::DateTime::parse_from_rfc2822(value).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
    value.parse().map(Duration::from_secs).ok().or_else(until_date).map(|wait| wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_limit() {
        assert_eq!(retry_after("7"), Some(Duration::from_secs(7)));
        assert_eq!(retry_after("Fri, 31 Dec 9999 23:59:59 GMT"), Some(LONGEST_RETRY_AFTER));
        assert_eq!(retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), None);
    }
}

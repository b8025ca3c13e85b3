//! The HTTP client behind every command that talks to a server.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_server::ProblemDetails;

use crate::discovery;

const DEFAULT_URL: &str = "http://127.0.0.1:7400";
/// A client may be started in the same breath as its server.
const START_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Server")]
pub struct Connection {
    /// The server's address [default: that of the server started in this folder]
    #[arg(long, env = "WEIR_URL")]
    pub url: Option<String>,
    /// [default: the admin token of the server started in this folder]
    #[arg(long, env = "WEIR_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// The tenant that an admin acts in
    #[arg(long, env = "WEIR_TENANT")]
    pub tenant: Option<String>,
    /// A server's data folder, to find its address and token in
    #[arg(long, env = "WEIR_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
}

pub struct Client {
    http: reqwest::blocking::Client,
    url: Url,
    token: Option<String>,
    tenant: Option<String>,
}

impl Connection {
    pub fn open(&self) -> Result<Client> {
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        let (start, find) = (Instant::now(), || discovery::find_server(self.data.as_deref()));
        let is_settled = || given(&self.url).is_some() || given(&self.token).is_some() || start.elapsed() > START_WAIT;
        while find().is_none() && !is_settled() {
            std::thread::sleep(Duration::from_millis(20));
        }
        let (local_url, local_token) = find().unwrap_or((DEFAULT_URL.to_owned(), None));
        let text = given(&self.url).unwrap_or_else(|| local_url.clone());
        let url = Url::parse(&if text.contains("://") { text.clone() } else { format!("http://{text}") });
        let url = url.or_invalid(format_args!("`{text}` is not an address"))?;
        // The local server's token goes to no other.
        let is_local = Url::parse(&local_url).is_ok_and(|local| local.origin() == url.origin());
        let token =
            given(&self.token).or_else(|| discovery::token_from_environment().or(local_token).filter(|_| is_local));

        let mut builder = reqwest::blocking::Client::builder().timeout(None).connect_timeout(Duration::from_secs(10));
        if url.scheme() == "http" {
            // Loading the system's certificates takes longer than most requests.
            builder = builder.tls_certs_only([]);
        }
        if is_local {
            builder = builder.no_proxy();
        }
        Ok(Client {
            http: builder.build().context("starting the HTTP client")?,
            url,
            token,
            tenant: given(&self.tenant),
        })
    }
}

impl Client {
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// `path` is what follows `/api/v1`, one segment each, so that a name may hold any character.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request_to("api", method, path)
    }

    /// As `request`, in another of the server's APIs.
    pub fn request_to(&self, api: &str, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend([api, "v1"]).extend(path);
        }
        let request = self.token.iter().fold(self.http.request(method, url), RequestBuilder::bearer_auth);
        self.tenant.iter().fold(request, |request, tenant| request.header("Weir-Tenant", tenant))
    }

    pub fn address_of(&self, path: &str) -> String {
        format!("{}{path}", self.url.as_str().trim_end_matches('/'))
    }

    /// Turns a problem into an error. A server that cannot be reached counts as overloaded: worth another try.
    pub fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().map_err(|cause| {
            let kind = if cause.is_builder() { ErrorKind::Invalid } else { ErrorKind::Overloaded };
            let root = std::iter::successors(Some(&cause as &dyn std::error::Error), |link| link.source()).last();
            Error::new(kind, format!("cannot reach Weir at {}: {}", self.url, root.unwrap_or(&cause)))
                .hint("start it with `weir serve`, or set WEIR_URL")
        })?;
        let (status, content_type) = (response.status(), response.headers().get("content-type"));
        if content_type.is_some_and(|it| it == "application/problem+json") {
            let error = Error::from(json::<ProblemDetails>(response)?);
            let is_without_token = error.kind == ErrorKind::Unauthenticated && self.token.is_none();
            return Err(if is_without_token {
                error.hint("set WEIR_TOKEN, or run this in the server's project folder")
            } else {
                error
            });
        }
        match status.as_u16() {
            200..300 | 422 => Ok(response),
            502..=504 => Err(Error::new(ErrorKind::Overloaded, format!("{} answered {status}", self.url))),
            _ => Err(Error::internal(format!("{} answered {status}", self.url)).hint("is that a Weir server?")),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        json(self.send(self.request(Method::GET, path))?)
    }

    pub fn get_with<T: DeserializeOwned>(&self, path: &[&str], query: &impl Serialize) -> Result<T> {
        json(self.send(self.request(Method::GET, path).query(query))?)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        json(self.send(self.request(Method::POST, path).json(body))?)
    }
}

pub fn json<T: DeserializeOwned>(response: Response) -> Result<T> {
    let bytes = response.bytes().or_kind(ErrorKind::Overloaded, "the server's reply was cut short")?;
    serde_json::from_slice(&bytes).context("the reply is not a Weir server's")
}

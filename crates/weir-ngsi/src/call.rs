//! One request, and the parts of an answer that both APIs share.

use std::borrow::Cow;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value};
use weir_context::Transaction;
use weir_core::{Error, ErrorKind, limits};

use crate::fault::{Answer, Fault, Problem, bad, quoted};
use crate::page::Page;
use crate::{Broker, Caller, Need};

pub type Reply = Response<Bytes>;
pub(crate) type Object = Map<String, Value>;

pub(crate) const JSON: &str = "application/json";
const MOST_RESULTS: usize = 1000;
const MOST_IN_BATCH: usize = 10_000;
/// Leaves room for what a change is wrapped in when it is stored.
const MOST_NESTING: usize = limits::NESTING / 2;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b':').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Ld,
    V2,
}

impl Api {
    pub fn of(path: &str) -> Self {
        if path.starts_with("/ngsi-ld/") { Self::Ld } else { Self::V2 }
    }

    pub fn tenant_header(self) -> &'static str {
        if self == Self::Ld { "ngsild-tenant" } else { "fiware-service" }
    }

    /// The answer to a request that does not reach a broker. `NotFound` is about its tenant.
    pub fn refusal(self, error: Error, head: &Parts) -> Reply {
        let answer = match (error.kind, self) {
            (ErrorKind::NotFound, Self::V2) if let Some(empty) = crate::v2::of_unknown_service(head) => Ok(empty),
            (ErrorKind::NotFound, _) => Err(Fault { problem: Problem::NO_TENANT, ..error.into() }),
            _ => Err(error.into()),
        };
        self.finish(answer, head)
    }

    pub(crate) fn finish(self, answer: Answer<Reply>, head: &Parts) -> Reply {
        let mut reply = answer.unwrap_or_else(|fault| match self {
            Self::Ld => json(fault.problem.0, &fault.in_ld()),
            Self::V2 if fault.problem == Problem::EXISTS => json(422, &fault.in_v2()),
            Self::V2 => json(fault.problem.0, &fault.in_v2()),
        });
        if reply.status() == StatusCode::UNAUTHORIZED {
            reply = reply.with(header::WWW_AUTHENTICATE.as_str(), "Bearer");
        }
        let echoed = if self == Self::Ld { self.tenant_header() } else { "fiware-correlator" };
        if let Some(value) = head.headers.get(echoed) {
            reply.headers_mut().insert(echoed, value.clone());
        }
        reply
    }
}

pub(crate) struct Call<'a> {
    pub broker: &'a Broker,
    pub caller: &'a dyn Caller,
    pub head: &'a Parts,
    pub body: Bytes,
    parameters: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Call<'a> {
    pub fn new(broker: &'a Broker, caller: &'a dyn Caller, head: &'a Parts, body: Bytes) -> Self {
        let parameters = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
        Self { broker, caller, head, body, parameters }
    }

    pub fn method(&self) -> &'a Method {
        &self.head.method
    }

    /// Those of the path after a prefix, decoded. A last slash makes no difference.
    pub fn segments(&self, prefix: &str) -> Vec<Cow<'a, str>> {
        let path = self.head.uri.path().strip_prefix(prefix).unwrap_or_default();
        let segments = path.strip_suffix('/').unwrap_or(path).split('/');
        segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.head.headers.get(name)?.to_str().ok().map(str::trim).filter(|text| !text.is_empty())
    }

    /// Checks the role, and that each parameter is in one of the lists, whose names have spaces between them.
    pub fn admit(&self, need: Need, lists: &[&str]) -> Answer<()> {
        self.caller.may(need)?;
        let is_known = |name: &str| lists.iter().any(|list| list.split_whitespace().any(|known| known == name));
        let problem = if Api::of(self.head.uri.path()) == Api::Ld { Problem::MALFORMED } else { Problem::BAD_DATA };
        match self.parameters.iter().find(|(name, _)| !is_known(name)) {
            Some((name, _)) => Err(problem.because(format!("this request takes no parameter {}", quoted(name)))),
            None => Ok(()),
        }
    }

    /// An empty one is as good as none.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(own, value)| own == name && !value.is_empty()).map(|(_, value)| &**value)
    }

    /// Whether it is repeated or has commas.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let values = self.parameters.iter().filter(|(own, _)| own == name);
        values.flat_map(|(_, value)| value.split(',')).filter(|item| !item.is_empty()).collect()
    }

    /// The `options`, each of which must be one of those known.
    pub fn options(&self, known: &str, problem: Problem) -> Answer<Vec<&str>> {
        let options = self.list("options");
        match options.iter().find(|option| !known.split_whitespace().any(|known| known == **option)) {
            Some(other) => Err(problem.because(format!("{} is not an option of this request", quoted(other)))),
            None => Ok(options),
        }
    }

    pub fn flag(&self, name: &str) -> Answer<bool> {
        let flag = self.parameter(name).map_or(Ok(false), |text| text.to_ascii_lowercase().parse());
        flag.map_err(|_| bad(format!("`{name}` is true or false")))
    }

    pub fn number(&self, name: &str) -> Answer<Option<usize>> {
        self.parameter(name).map(str::parse).transpose().map_err(|_| bad(format!("`{name}` is a whole number")))
    }

    pub fn page(&self, is_counted: bool) -> Answer<Page> {
        let (offset, limit) = (self.number("offset")?.unwrap_or(0), self.number("limit")?.unwrap_or(20));
        match limit {
            0 if !is_counted => Err(bad("`limit` can be 0 only to ask for a count")),
            ..=MOST_RESULTS => Ok(Page { offset, limit, is_counted }),
            _ => Err(bad(format!("`limit` is at most {MOST_RESULTS}"))),
        }
    }

    /// With no parameters, and in lower case.
    pub fn content_type(&self) -> String {
        self.header("content-type").and_then(|it| it.split(';').next()).unwrap_or_default().trim().to_lowercase()
    }

    /// The best of those offered, the first of which is the default.
    pub fn accepted(&self, offered: &[&'static str]) -> Answer<&'static str> {
        let Some(accept) = self.header("accept") else { return Ok(offered[0]) };
        let weight = |offer: &str| {
            let weighed = accept.split(',').filter_map(|range| {
                let mut parts = range.split(';').map(str::trim);
                let (name, quality) = (parts.next()?, parts.find_map(|it| it.strip_prefix("q=")?.parse::<f32>().ok()));
                let is_wild = name.strip_suffix('*').is_some_and(|start| start == "*/" || offer.starts_with(start));
                (is_wild || name.eq_ignore_ascii_case(offer))
                    .then(|| (!is_wild, (quality.unwrap_or(1.0) * 1000.0) as u16))
            });
            weighed.max().filter(|(_, quality)| *quality > 0).map(|(is_exact, quality)| (quality, is_exact))
        };
        let best = offered.iter().rev().filter_map(|offer| Some((weight(offer)?, *offer))).max_by_key(|it| it.0);
        let refusal = || Problem::NOT_ACCEPTABLE.because(format!("the answer can be {}", offered.join(" or ")));
        best.map(|(_, offer)| offer).ok_or_else(refusal)
    }

    pub fn json(&self, types: &[&str]) -> Answer<Value> {
        if !types.contains(&self.content_type().as_str()) {
            return Err(Problem::MEDIA_TYPE.because(format!("`Content-Type` must be {}", types.join(" or "))));
        }
        let body = serde_json::from_slice(self.body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&self.body));
        let body = body.map_err(|error| Problem::MALFORMED.because(format!("the body is not JSON: {error}")))?;
        match depth(&body) > MOST_NESTING {
            true => Err(bad(format!("the body has more than {MOST_NESTING} levels"))),
            false => Ok(body),
        }
    }

    /// What `work` did before it failed is kept, and a transaction's methods do all or nothing.
    pub async fn write<T>(&self, work: impl FnOnce(&mut Transaction) -> Answer<T>) -> Answer<T> {
        let guarded = |transaction: &mut Transaction| {
            (transaction.is_by_client, transaction.guard) = (true, self.caller.guard());
            Ok(work(transaction))
        };
        self.broker.store.write(self.caller.name(), guarded).await?
    }

    pub fn no_route(&self, is_known_path: bool) -> Fault {
        let path = quoted(self.head.uri.path());
        match is_known_path {
            true => Problem::METHOD.because(format!("{path} does not take {}", self.method())),
            false => Problem::NOT_FOUND.because(format!("there is nothing at {path}")),
        }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub(crate) fn batch(list: Value) -> Answer<Vec<Value>> {
    match list {
        Value::Array(items) if items.len() > MOST_IN_BATCH => {
            Err(Error::new(ErrorKind::TooLarge, format!("a batch has at most {MOST_IN_BATCH} entities")).into())
        }
        Value::Array(items) if !items.is_empty() => Ok(items),
        _ => Err(bad("a batch is a list with something in it")),
    }
}

pub(crate) fn empty(status: u16) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    reply
}

pub(crate) fn typed(status: u16, content_type: &str, body: &Value) -> Reply {
    empty(status).map(|_| serde_json::to_vec(body).unwrap_or_default().into()).with("content-type", content_type)
}

pub(crate) fn json(status: u16, body: &Value) -> Reply {
    typed(status, JSON, body)
}

/// For a path or a query.
pub(crate) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(crate) trait Headers {
    /// Leaves out a value that cannot be a header's.
    fn with(self, name: &'static str, value: impl AsRef<str>) -> Self;
}

impl Headers for Reply {
    fn with(mut self, name: &'static str, value: impl AsRef<str>) -> Self {
        self.headers_mut()
            .extend(HeaderValue::try_from(value.as_ref()).map(|it| (header::HeaderName::from_static(name), it)));
        self
    }
}

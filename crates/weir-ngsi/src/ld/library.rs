//! A tenant's `@context` documents: those it was given, those the operator preloaded, and those it has fetched.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use weir_context::Terms;
use weir_context::vocabulary::{CORE_URL, is_core_url};

use crate::call::Object;
use crate::fault::{Answer, Fault, Problem, bad, missing, quoted};
use crate::host::{Document, Host, Sort};
use crate::subscriptions::{DEFAULT_TIMEOUT, request};

pub(super) const PATH: &str = "/ngsi-ld/v1/jsonldContexts/";
const MOST_DOCUMENTS: usize = 1000;
/// In one `@context`, with all that it refers to.
const MOST_URLS: usize = 64;
const MOST_RESOLVED: usize = 64;
const MOST_REDIRECTS: usize = 5;

/// An `@context`, with every URL in it followed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Context {
    /// As a client would write it.
    pub source: Value,
    definitions: Vec<Object>,
    #[serde(skip)]
    terms: OnceLock<Terms>,
}

impl Context {
    pub fn core() -> Arc<Self> {
        static CORE: LazyLock<Arc<Context>> = LazyLock::new(|| Context::new(CORE_URL.into(), Vec::new()));
        CORE.clone()
    }

    fn new(source: Value, definitions: Vec<Object>) -> Arc<Self> {
        Arc::new(Self { source, definitions, terms: OnceLock::new() })
    }

    pub fn terms(&self) -> &Terms {
        self.terms.get_or_init(|| Terms::of(&self.definitions))
    }

    /// The one URL that stands for it, if there is one.
    pub fn url(&self) -> Option<&str> {
        let parts = self.source.as_array().map_or(std::slice::from_ref(&self.source), Vec::as_slice);
        match parts.iter().filter(|part| !part.as_str().is_some_and(is_core_url)).collect::<Vec<_>>()[..] {
            [] => parts.first().map_or(Some(CORE_URL), Value::as_str),
            [one] => one.as_str(),
            _ => None,
        }
    }

    pub fn link(&self) -> Option<String> {
        let url = self.url()?;
        Some(format!("<{url}>; rel=\"http://www.w3.org/ns/json-ld#context\"; type=\"application/ld+json\""))
    }
}

pub(crate) struct Library {
    host: Arc<dyn Host>,
    preloaded: Arc<HashMap<String, Value>>,
    /// A cached one's id is its URL.
    documents: RwLock<BTreeMap<String, Arc<Document>>>,
    /// By the text of their source.
    resolved: RwLock<HashMap<String, Arc<Context>>>,
}

impl Library {
    pub fn new(host: Arc<dyn Host>, preloaded: Arc<HashMap<String, Value>>) -> Self {
        Self { host, preloaded, documents: RwLock::default(), resolved: RwLock::default() }
    }

    /// A preloaded file takes the place of what was once fetched from its URL.
    pub fn resume(&self, document: Document) {
        if !self.preloaded.contains_key(&document.id) {
            self.documents.write().insert(document.id.clone(), document.into());
        }
    }

    pub async fn resolve(&self, source: &Value) -> Answer<Arc<Context>> {
        let key = source.to_string();
        if let Some(known) = self.resolved.read().get(&key) {
            return Ok(known.clone());
        }
        // Each with the URL of the document that it is from. The next is last.
        let (mut unread, mut definitions, mut urls) = (vec![(source.clone(), None::<Url>)], Vec::new(), 0);
        while let Some((part, base)) = unread.pop() {
            match part {
                Value::Null => definitions.clear(),
                Value::Array(parts) => unread.extend(parts.into_iter().rev().map(|part| (part, base.clone()))),
                Value::Object(mut terms) => match terms.remove("@import") {
                    Some(imported) => unread.extend([(terms.into(), base.clone()), (imported, base)]),
                    None => definitions.push(terms),
                },
                Value::String(url) if is_core_url(&url) => {}
                Value::String(_) if urls == MOST_URLS => {
                    return Err(bad(format!("the @context refers to itself, or to more than {MOST_URLS} others")));
                }
                Value::String(written) => {
                    let url = Url::options().base_url(base.as_ref()).parse(&written);
                    let url = url.map_err(|_| bad(format!("the @context {} is not a URL", quoted(&written))))?;
                    unread.push((self.document_at(&url).await?.body["@context"].clone(), Some(url)));
                    urls += 1;
                }
                _ => return Err(bad("an @context is a URL, an object, or a list of those")),
            }
        }
        let (context, mut resolved) = (Context::new(source.clone(), definitions), self.resolved.write());
        if resolved.len() == MOST_RESOLVED {
            resolved.clear();
        }
        resolved.insert(key, context.clone());
        Ok(context)
    }

    async fn document_at(&self, url: &Url) -> Answer<Arc<Document>> {
        // The server may be reached by any name, so its own documents are known by their path.
        let own = url.path().rsplit_once(PATH).and_then(|(_, id)| self.get(id).ok());
        match own.or_else(|| self.get(url.as_str()).ok()) {
            Some(known) => Ok(known),
            None => self.load(url.as_str()).await,
        }
    }

    /// From the operator's file or the network, whatever is cached.
    pub async fn load(&self, url: &str) -> Answer<Arc<Document>> {
        match self.preloaded.get(url) {
            Some(body) => Ok(self.list(Document::new(Sort::CachedContext, url, body.clone()))),
            None => {
                let body = self.fetch(url).await.map_err(|Fault { detail, .. }| {
                    let hint = "the operator can preload it with `weir serve --context URL=FILE`";
                    Problem::NO_CONTEXT.because(format!("cannot get the @context {}: {detail}; {hint}", quoted(url)))
                })?;
                self.add(Document::new(Sort::CachedContext, url, body)).await
            }
        }
    }

    /// Whoever asks, only from granted addresses: a URL in a body is data, and not a setting.
    async fn fetch(&self, url: &str) -> Answer<Value> {
        let mut url = url.to_owned();
        for _ in 0..=MOST_REDIRECTS {
            let request = request("GET", &url, [("accept", "application/ld+json, application/json")], "")?;
            let reply = self.host.call(request, false, DEFAULT_TIMEOUT).await?;
            let location = reply.headers().get("location").filter(|_| reply.status().is_redirection());
            match location.and_then(|to| Url::parse(&url).ok()?.join(to.to_str().ok()?).ok()) {
                Some(next) => url = next.into(),
                None if reply.status().is_success() => {
                    let body = serde_json::from_slice::<Value>(reply.body()).ok();
                    return body.filter(|it| it.get("@context").is_some()).ok_or_else(|| bad("it has no `@context`"));
                }
                None => return Err(bad(format!("its server answered {}", reply.status()))),
            }
        }
        Err(bad("it is redirected too often"))
    }

    pub async fn add(&self, document: Document) -> Answer<Arc<Document>> {
        if self.documents.read().len() >= MOST_DOCUMENTS && self.get(&document.id).is_err() {
            return Err(Problem::UNSUPPORTED.because(format!("a tenant keeps at most {MOST_DOCUMENTS} @contexts")));
        }
        document.keep(&*self.host).await?;
        Ok(self.list(document))
    }

    fn list(&self, document: Document) -> Arc<Document> {
        let document = Arc::new(document);
        if self.documents.write().insert(document.id.clone(), document.clone()).is_some() {
            self.resolved.write().clear();
        }
        document
    }

    pub async fn delete(&self, id: &str) -> Answer<()> {
        self.get(id)?.discard(&*self.host).await?;
        self.documents.write().remove(id);
        self.resolved.write().clear();
        Ok(())
    }

    pub fn get(&self, id: &str) -> Answer<Arc<Document>> {
        self.documents.read().get(id).cloned().ok_or_else(|| missing("@context", id))
    }

    /// Newest first.
    pub fn all(&self) -> Vec<Arc<Document>> {
        let mut all: Vec<_> = self.documents.read().values().cloned().collect();
        all.sort_by_key(|document| std::cmp::Reverse(document.created_at));
        all
    }
}

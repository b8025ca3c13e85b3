//! Who else takes writes of certain attributes, as an IoT Agent takes a device's commands. Reads are never sent on.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::Value;
use weir_context::query::Selector;
use weir_context::{Name, Time};
use weir_core::{Result, clock};

use crate::call::Call;
use crate::fault::{Answer, Fault, Problem, missing};
use crate::host::{Document, Host, Sort};
use crate::subscriptions::{DEFAULT_TIMEOUT, request};
use crate::{Need, ld, v2};

const VIA: &str = "1.1 weir";

pub(crate) struct Provider {
    pub url: String,
    /// Entities, with those of their attributes that it has.
    pub offers: Vec<(Vec<Selector>, Vec<Name>)>,
    pub takes_writes: bool,
    pub expires_at: Option<Time>,
    pub headers: Vec<(String, String)>,
}

pub(crate) struct Registration {
    pub document: Document,
    pub provider: Provider,
}

pub(crate) struct Registrations {
    host: Arc<dyn Host>,
    all: RwLock<BTreeMap<String, Arc<Registration>>>,
}

impl Registration {
    fn of(document: Document) -> Answer<Self> {
        let read = if document.sort == Sort::LdRegistration { ld::provider } else { v2::provider };
        Ok(Self { provider: read(&document.body)?, document })
    }

    /// With no types, the id alone decides.
    fn takes(&self, id: &str, types: &[Name], attribute: &Name) -> bool {
        let selects = |it: &Selector| match types.is_empty() {
            true => it.ids.iter().any(|own| &**own == id),
            false => it.matches(id, types),
        };
        let Provider { offers, takes_writes, expires_at, .. } = &self.provider;
        *takes_writes
            && offers.iter().any(|(selectors, names)| names.contains(attribute) && selectors.iter().any(selects))
            && expires_at.is_none_or(|expiry| clock::now_micros() < expiry.micros)
    }
}

impl Registrations {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, all: RwLock::default() }
    }

    pub fn resume(&self, document: Document) -> Result<()> {
        self.all.write().insert(document.id.clone(), Registration::of(document)?.into());
        Ok(())
    }

    pub async fn put(&self, document: Document) -> Answer<()> {
        let registration = Registration::of(document)?;
        registration.document.keep(&*self.host).await?;
        self.all.write().insert(registration.document.id.clone(), registration.into());
        Ok(())
    }

    pub async fn delete(&self, sort: Sort, id: &str) -> Answer<()> {
        self.get(sort, id)?.document.discard(&*self.host).await?;
        self.all.write().remove(id);
        Ok(())
    }

    pub fn get(&self, sort: Sort, id: &str) -> Answer<Arc<Registration>> {
        self.all
            .read()
            .get(id)
            .filter(|it| it.document.sort == sort)
            .cloned()
            .ok_or_else(|| missing("registration", id))
    }

    /// Oldest first.
    pub fn all(&self, sort: Sort) -> Vec<Arc<Registration>> {
        let mut all: Vec<_> = self.all.read().values().filter(|it| it.document.sort == sort).cloned().collect();
        all.sort_by_key(|registration| registration.document.created_at);
        all
    }

    /// The newest registration that takes writes of this attribute. NGSI-LD's have no service path.
    pub fn taker(&self, path: Option<&str>, id: &str, types: &[Name], attribute: &Name) -> Option<Arc<Registration>> {
        let all = self.all.read();
        let takers = all.values().filter(|it| it.document.service_path.as_deref() == path);
        takers.filter(|it| it.takes(id, types, attribute)).max_by_key(|it| it.document.modified_at).cloned()
    }

    /// Sends a write on to the provider, at this path below its URL. A command is sent once, and not kept.
    pub async fn forward(
        &self,
        call: &Call<'_>,
        to: &Registration,
        method: &str,
        path: &str,
        body: Value,
    ) -> Answer<()> {
        call.caller.may(Need::Manage)?;
        if call.header("via").is_some_and(|via| via.contains(VIA)) {
            return Err(Problem::UNSUPPORTED.because("this request has been forwarded once, and goes no further"));
        }
        let copied = ["ngsild-tenant", "fiware-service", "fiware-servicepath", "fiware-correlator", "link"];
        let copied = copied.into_iter().filter_map(|name| Some((name, call.header(name)?)));
        let own = to.provider.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let content_type = if body.get("@context").is_some() { ld::JSON_LD } else { crate::call::JSON };
        let headers = own.chain(copied).chain([("content-type", content_type), ("via", VIA)]);
        let url = format!("{}{path}", to.provider.url.trim_end_matches('/'));
        let request = request(method, &url, headers, body.to_string())?;
        let failed = |why: String| Problem::PROVIDER.because(format!("the provider of `{}`: {why}", to.document.id));
        match self.host.call(request, to.document.is_trusted, DEFAULT_TIMEOUT).await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(failed(format!("it answered {}", reply.status()))),
            Err(error) => Err(failed(Fault::from(error).detail)),
        }
    }
}

//! Events posted as JSON, with the headers and the signature of the Standard Webhooks specification.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use sha2::Sha256;
use url::Url;
use weir_core::{Context, Error, Result};

use super::{Appetite, Failure, Outlet, Parcel};
use crate::grants::{Secret, Text, Vault};
use crate::http::{self, Http};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    url: Text,
    signing_key: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Text>,
    batch: Option<NonZeroU16>,
    #[serde(default)]
    pub backfill: bool,
}

struct Webhook {
    http: Http,
    url: Url,
    headers: HeaderMap,
    /// Several while one takes the place of another.
    keys: Vec<Hmac<Sha256>>,
    batch: usize,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Outlet>> {
        let keys = self.signing_key.as_ref().map(|key| vault.secret(key)).transpose()?.unwrap_or_default();
        Ok(Box::new(Webhook {
            keys: keys.split_whitespace().map(signing_key).collect::<Result<_>>()?,
            url: http::url(&self.url, vault)?,
            headers: http::headers(&self.headers, vault)?,
            batch: self.batch.map_or(500, |batch| batch.get().into()),
            http: Http::new(vault),
        }))
    }
}

fn signing_key(text: &str) -> Result<Hmac<Sha256>> {
    let bytes = BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)).ok();
    bytes.filter(|bytes| bytes.len() >= 16).and_then(|bytes| Hmac::new_from_slice(&bytes).ok()).ok_or_else(|| {
        Error::invalid("the signing key must be 16 bytes or more in base64, perhaps after whsec_")
            .hint("make one with: echo whsec_$(openssl rand -base64 32)")
    })
}

#[async_trait]
impl Outlet for Webhook {
    fn appetite(&self) -> Appetite {
        Appetite { most_changes: self.batch, pace: Duration::from_millis(100) }
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let (id, timestamp, body) = (parcel.id.clone(), chrono::Utc::now().timestamp().to_string(), parcel.json()?);
        let sign = |key: &Hmac<Sha256>| {
            let signature = key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(&body).finalize();
            format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()))
        };
        let signature = self.keys.iter().map(sign).collect::<Vec<_>>().join(" ");
        let mut headers = self.headers.clone();
        let own = [("webhook-id", id), ("webhook-timestamp", timestamp), ("webhook-signature", signature)];
        for (name, value) in own.into_iter().filter(|(_, value)| !value.is_empty()) {
            headers.insert(name, value.parse().context("signing a webhook")?);
        }
        self.http.post(&self.url, headers, body).await.map(|()| None)
    }
}

//! What Kafka's source and sink share: where a cluster is, how to log in, and a client that keeps to its grants.

mod guard;

use std::ffi::CString;

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::ClientConfig;
use rdkafka::client::Client;
use rdkafka::config::FromClientConfigAndContext;
use serde::Deserialize;
use weir_core::{Context, Error, Result, text};

pub use self::guard::Guard;
use crate::{Permit, Secret, Text, Tls, Vault};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sasl {
    mechanism: Mechanism,
    user: Text,
    password: Secret,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
enum Mechanism {
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    Scram256,
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    Scram512,
}

#[derive(Clone)]
pub struct Cluster {
    brokers: CString,
    config: ClientConfig,
    permit: Permit,
}

pub fn check_topic(topic: &str) -> Result<()> {
    let is_plain = topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let faulty = || Error::invalid("topic: its name has 1 to 249 letters, digits, `.`, `_` and `-`");
    (is_plain && (1..250).contains(&topic.len())).then_some(()).ok_or_else(faulty)
}

fn host_and_port(broker: &str) -> Option<(&str, u16)> {
    let (host, port) = broker.rsplit_once(':')?;
    let is_plain = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-[:]".contains(c));
    Some((host, port.parse().ok()?)).filter(|_| is_plain)
}

/// The same authorities as for Weir's other connections, whatever OpenSSL would find.
fn system_authorities() -> String {
    let pem = |der: &[u8]| {
        let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    rustls_native_certs::load_native_certs().certs.iter().map(|certificate| pem(certificate)).collect()
}

impl Cluster {
    pub fn open(brokers: &[String], tls: &Tls, sasl: Option<&Sasl>, vault: &mut Vault) -> Result<Self> {
        if brokers.is_empty() {
            return Err(Error::invalid("brokers: name at least one"));
        }
        for broker in brokers {
            let faulty = || Error::invalid(format!("brokers: `{}` is not HOST:PORT", text::clipped(broker)));
            host_and_port(broker).ok_or_else(faulty).and_then(|(host, port)| vault.permit.check_host(host, port))?;
        }
        let mut config = ClientConfig::new();
        config.set("client.id", "weir").set("enable.metrics.push", "false").set("socket.keepalive.enable", "true");
        let protocol = if tls.is_on() { "ssl" } else { "plaintext" };
        config.set("security.protocol", sasl.map_or(protocol.to_owned(), |_| format!("sasl_{protocol}")));
        if let Some(pems) = tls.open(vault)? {
            pems.client_config()?;
            config.set("ssl.ca.pem", pems.ca.unwrap_or_else(system_authorities));
            if let Some((certificate, key)) = pems.certificate.zip(pems.key) {
                config.set("ssl.certificate.pem", certificate).set("ssl.key.pem", key);
            }
        }
        if let Some(Sasl { mechanism, user, password }) = sasl {
            config.set("sasl.mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"][*mechanism as usize]);
            config.set("sasl.username", vault.text(user)?).set("sasl.password", vault.secret(password)?);
        }
        Ok(Self {
            brokers: CString::new(brokers.join(",")).or_invalid("brokers")?,
            config,
            permit: vault.permit.clone(),
        })
    }

    /// A consumer or a producer with these further settings. `client_of` gives the client inside it.
    pub fn connect<T: FromClientConfigAndContext<Guard>>(
        &self,
        settings: &[(&str, &str)],
        client_of: impl Fn(&T) -> &Client<Guard>,
    ) -> Result<T> {
        let mut config = self.config.clone();
        config.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let made =
            config.create_with_context(Guard::new(self.permit.clone())).or_invalid("preparing Kafka's client")?;
        guard::start(client_of(&made), &self.brokers);
        Ok(made)
    }
}

//! The setting `tls` of brokers and machines. Certificates and keys are secrets, since a file cannot name other files.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use weir_core::{Context, Error, Result};

use crate::{Secret, Vault};

const STARTING: &str = "starting TLS";

/// Written `verify`, `none`, or `{ca: SECRET, certificate: SECRET, key: SECRET}`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Tls(Option<Named>);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    ca: Option<Secret>,
    certificate: Option<Secret>,
    key: Option<Secret>,
}

#[derive(Clone, Default)]
pub struct Pems {
    /// The only authorities to trust. The system's, if there is none.
    pub ca: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Default for Tls {
    fn default() -> Self {
        Self(Some(Named::default()))
    }
}

impl TryFrom<Value> for Tls {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        match written.as_str() {
            Some("verify") => Ok(Self::default()),
            Some("none") => Ok(Self(None)),
            _ if written.is_object() => match Named::deserialize(written).map_err(|error| format!("tls: {error}"))? {
                named if named.certificate.is_some() == named.key.is_some() => Ok(Self(Some(named))),
                _ => Err("tls: `certificate` and `key` go together".to_owned()),
            },
            _ => Err("tls: write `verify`, `none`, or some of `ca`, `certificate` and `key`".to_owned()),
        }
    }
}

impl Tls {
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// `None` for a plain connection.
    pub fn open(&self, vault: &mut Vault) -> Result<Option<Pems>> {
        let Some(Named { ca, certificate, key }) = &self.0 else { return Ok(None) };
        let mut read = |secret: &Option<Secret>| secret.as_ref().map(|secret| vault.secret(secret)).transpose();
        Ok(Some(Pems { ca: read(ca)?, certificate: read(certificate)?, key: read(key)? }))
    }
}

// The parser's own errors quote their input, so they are not passed on.
fn certificates(pem: &str, what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if found.is_empty() { Err(Error::invalid(format!("{what} is not a certificate in PEM"))) } else { Ok(found) }
}

fn private_key(pem: &str) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| Error::invalid("the key is not a private key in PEM").hint("it must have no passphrase"))
}

impl Pems {
    pub fn client_config(&self) -> Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca {
            Some(ca) => certificates(ca, "`ca`")?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().context(STARTING)?.with_root_certificates(roots);
        Ok(Arc::new(match self.certificate.as_ref().zip(self.key.as_ref()) {
            Some((certificate, key)) => builder
                .with_client_auth_cert(certificates(certificate, "`certificate`")?, private_key(key)?)
                .or_invalid(STARTING)?,
            None => builder.with_no_client_auth(),
        }))
    }
}

/// For a listener of Weir's own. Both are PEM.
pub fn server_config(certificate: &str, key: &str) -> Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().context(STARTING)?.with_no_client_auth();
    let config = builder.with_single_cert(certificates(certificate, "the certificate")?, private_key(key)?);
    config.map(Arc::new).or_invalid(STARTING)
}

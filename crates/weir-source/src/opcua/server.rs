//! A server, at an address that is granted and with a certificate that is the expected one.

use std::io::Write;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use std::time::Duration;

use opcua::client::{Client, ClientBuilder, IdentityToken};
use opcua::crypto::{PrivateKey, SecurityPolicy, X509};
use opcua::types::{EndpointDescription, MessageSecurityMode};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use url::Url;
use weir_core::{Context, Error, ErrorKind, Result, limits};
use weir_sink::{Permit, Vault, first_that_answers};

use super::connection::{Connection, Ticket};
use super::{Settings, failed};

pub(super) const TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_PORT: u16 = 4840;
const PREPARING: &str = "preparing certificates";

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Security {
    #[default]
    Encrypt,
    Sign,
    None,
}

pub(super) struct Server {
    pub url: Url,
    permit: Permit,
    mode: MessageSecurityMode,
    fingerprint: Option<String>,
    /// Weir's certificate and key, in PEM.
    own: Option<(String, String)>,
    pub application_uri: String,
    /// With the password.
    pub user: Option<(String, String)>,
}

/// The library reads certificates and keys from files only. The key's has no name, so no crash can leave it behind.
pub(super) struct Files {
    folder: tempfile::TempDir,
    key: std::fs::File,
}

impl Server {
    pub fn new(settings: &Settings, vault: &mut Vault) -> Result<Self> {
        let url = Url::parse(&settings.url).ok().filter(|it| it.scheme() == "opc.tcp" && it.has_host());
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        let url = url.ok_or_else(|| Error::invalid("`url` is not like opc.tcp://HOST:4840/PATH"))?;
        vault.permit.check_host(url.host_str().unwrap_or_default(), url.port().unwrap_or(DEFAULT_PORT))?;
        let own = match (settings.security, &settings.certificate, &settings.key) {
            (Security::None, ..) if settings.server_fingerprint.is_some() => {
                return Err(Error::invalid("with `security: none`, nothing would check `server_fingerprint`"));
            }
            (Security::None, ..) => None,
            (_, Some(certificate), Some(key)) => Some((vault.secret(certificate)?, vault.secret(key)?)),
            _ => {
                return Err(Error::invalid("a signed or encrypted session needs `certificate` and `key`")
                    .hint("docs/opcua.md shows how to make them; `security: none` goes without"));
            }
        };
        let application_uri = settings.application_uri.clone().unwrap_or_else(|| "urn:weir".to_owned());
        if let Some((certificate, key)) = &own {
            X509::from_pem(certificate.as_bytes())
                .map_err(|_| Error::invalid("`certificate` is not a certificate in PEM"))?;
            PrivateKey::from_pem(key.as_bytes()).map_err(|_| Error::invalid("`key` is not an RSA key in PEM"))?;
        }
        let user = match (&settings.user, &settings.password) {
            (Some(user), Some(password)) => Some((vault.text(user)?, vault.secret(password)?)),
            (None, None) => None,
            _ => return Err(Error::invalid("`user` and `password` go together")),
        };
        let mode = match settings.security {
            Security::Encrypt => MessageSecurityMode::SignAndEncrypt,
            Security::Sign => MessageSecurityMode::Sign,
            Security::None => MessageSecurityMode::None,
        };
        let fingerprint = settings.server_fingerprint.as_ref().map(|it| it.replace(':', "").to_lowercase());
        Ok(Self { url, permit: vault.permit.clone(), mode, fingerprint, own, application_uri, user })
    }

    pub fn key(&self) -> Option<PrivateKey> {
        PrivateKey::from_pem(self.own.as_ref()?.1.as_bytes()).ok()
    }

    /// With the ticket's session, or else a new one that lasts for `keep` without a connection.
    pub async fn connect(&self, ticket: Option<&Ticket>, keep: Duration) -> Result<Connection> {
        let (host, port) = (self.url.host_str().unwrap_or_default(), self.url.port().unwrap_or(DEFAULT_PORT));
        let reach = |address| async move {
            let silence = |_| Error::new(ErrorKind::Unavailable, format!("{} does not answer", self.url));
            tokio::time::timeout(TIMEOUT, self.connect_to(address, ticket, keep)).await.map_err(silence)?
        };
        first_that_answers(self.permit.resolve(host, port).await?, reach).await
    }

    async fn connect_to(&self, address: SocketAddr, ticket: Option<&Ticket>, keep: Duration) -> Result<Connection> {
        // The address that was checked, and never the one that the server says it has.
        let (url, (mut client, files)) = (format!("opc.tcp://{address}{}", self.url.path()), self.client()?);
        let offered =
            client.get_server_endpoints_from_url(url.as_str()).await.map_err(failed("cannot reach the server"))?;
        let endpoint = EndpointDescription { endpoint_url: url.into(), ..self.choose(offered)? };
        let (session, _) =
            client.connect_to_endpoint_directly(endpoint, IdentityToken::Anonymous).map_err(failed("connecting"))?;
        let connection = Connection::open(session, files).await?;
        match ticket {
            Some(ticket) => connection.activate(self, ticket.clone()).await,
            None => connection.create(self, &client, keep).await,
        }
    }

    fn choose(&self, offered: Vec<EndpointDescription>) -> Result<EndpointDescription> {
        let policy = |it: &EndpointDescription| SecurityPolicy::from_uri(it.security_policy_uri.as_ref());
        let fits = |it: &&EndpointDescription| {
            let is_tcp = it.endpoint_url.as_ref().starts_with("opc.tcp");
            is_tcp && it.security_mode == self.mode && policy(it).is_supported() && !policy(it).is_deprecated()
        };
        let endpoint = offered.iter().filter(fits).max_by_key(|it| it.security_level).ok_or_else(|| {
            let name = |it: &EndpointDescription| {
                format!(
                    "{:?} with {}",
                    it.security_mode,
                    it.security_policy_uri.as_ref().rsplit('#').next().unwrap_or_default()
                )
            };
            let names = weir_core::text::listed(&offered.iter().map(name).collect::<Vec<_>>(), 10);
            Error::invalid(format!("the server has no current endpoint for this `security`; it offers {names}"))
        })?;
        if self.mode == MessageSecurityMode::None {
            return Ok(endpoint.clone());
        }
        let certificate =
            X509::from_byte_string(&endpoint.server_certificate).map_err(failed("the server's certificate"))?;
        match hex::encode(Sha256::digest(certificate.as_byte_string())) {
            seen if Some(&seen) == self.fingerprint.as_ref() => Ok(endpoint.clone()),
            seen => Err(Error::invalid(format!(
                "the server's certificate has the SHA-256 fingerprint {seen}; if that is the right one, give it as `server_fingerprint`"
            ))),
        }
    }

    fn client(&self) -> Result<(Client, Files)> {
        let mut files =
            Files { folder: tempfile::tempdir().context(PREPARING)?, key: tempfile::tempfile().context(PREPARING)? };
        let certificate_path = files.folder.path().join("own.pem");
        if let Some((certificate, key)) = &self.own {
            std::fs::write(&certificate_path, certificate)
                .and(files.key.write_all(key.as_bytes()))
                .context(PREPARING)?;
        }
        let builder = ClientBuilder::new()
            .application_name("Weir")
            .application_uri(&self.application_uri)
            .pki_dir(files.folder.path())
            .certificate_path(certificate_path)
            .private_key_path(format!("/dev/fd/{}", files.key.as_raw_fd()))
            // `choose` lets only the one certificate through.
            .trust_server_certs(true)
            .verify_server_certs(false)
            // Or the library would shift the times that it decodes by its guess at the skew.
            .ignore_clock_skew(false)
            .channel_lifetime(3_600_000)
            .session_retry_limit(0)
            .request_timeout(TIMEOUT)
            .max_message_size(limits::RECORD_BYTES)
            .max_chunk_count(4096)
            .max_array_length(1 << 20)
            .max_string_length(limits::RECORD_BYTES)
            .max_byte_string_length(limits::RECORD_BYTES);
        Ok((builder.client().map_err(|faults| Error::invalid(faults.join("; ")))?, files))
    }
}

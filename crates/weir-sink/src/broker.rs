//! The way to an MQTT broker, for sinks and sources.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_mqtt::packets::Connect;
use weir_mqtt::{Client, Socket, Version};

use crate::{Permit, Secret, Text, Tls, Vault, first_that_answers};

const KEEP_ALIVE_SECONDS: u16 = 60;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct BrokerSettings {
    host: Option<String>,
    port: Option<u16>,
    tls: Option<Tls>,
    user: Option<Text>,
    password: Option<Secret>,
    version: Option<Value>,
    client_id: Option<String>,
}

pub struct Broker {
    host: String,
    port: u16,
    tls: Option<Arc<ClientConfig>>,
    user: Option<String>,
    password: Option<String>,
    version: Version,
    permit: Permit,
    pub client_id: Option<String>,
}

impl BrokerSettings {
    /// `None` if nothing is said of a broker.
    pub fn open(&self, vault: &mut Vault) -> Result<Option<Broker>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let host = self.host.clone().ok_or_else(|| Error::invalid("the setting `host` is missing"))?;
        if host.contains('/') {
            return Err(Error::invalid("`host` is a name or an address, not a URL").hint("give `port` and `tls` apart"));
        }
        let tls = self.tls.clone().unwrap_or_default().open(vault)?.map(|pems| pems.client_config()).transpose()?;
        let port = self.port.unwrap_or(if tls.is_some() { 8883 } else { 1883 });
        vault.permit.check_host(&host, port)?;
        let version = match self.version.as_ref().map(Value::to_string).as_deref().map(|it| it.trim_matches('"')) {
            None | Some("5" | "5.0") => Version::V5,
            Some("3.1.1") => Version::V3,
            Some(_) => return Err(Error::invalid("`version` is 5 or 3.1.1")),
        };
        let user = self.user.as_ref().map(|user| vault.text(user)).transpose()?;
        let password = self.password.as_ref().map(|password| vault.secret(password)).transpose()?;
        let (permit, client_id) = (vault.permit.clone(), self.client_id.clone());
        Ok(Some(Broker { host, port, tls, user, password, version, permit, client_id }))
    }
}

impl Broker {
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// One that every broker must accept: at most 23 letters and digits.
    pub fn new_client_id() -> String {
        format!("weir{}", &uuid::Uuid::new_v4().simple().to_string()[13..])
    }

    /// With a session that ends with the connection.
    pub fn passing_visit() -> Connect {
        Connect { client_id: Self::new_client_id().into(), clean_start: true, ..Connect::default() }
    }

    pub async fn connect(&self, connect: Connect) -> Result<Client> {
        let (username, password) = (self.user.as_deref().map(Into::into), self.password.clone().map(Into::into));
        let connect = Connect { username, password, keep_alive: KEEP_ALIVE_SECONDS, ..connect };
        let reach = |address| {
            let connect = connect.clone();
            async move {
                let work = async { Client::connect(self.socket(address).await?, self.version, connect).await };
                let silence = |_| Error::new(ErrorKind::Unavailable, format!("{} does not answer", self.address()));
                tokio::time::timeout(CONNECT_TIMEOUT, work).await.map_err(silence)?.map_err(with_hint)
            }
        };
        first_that_answers(self.permit.resolve(&self.host, self.port).await?, reach).await
    }

    async fn socket(&self, address: std::net::SocketAddr) -> Result<Box<dyn Socket>> {
        let reaching = format!("cannot reach {}", self.address());
        let socket = TcpStream::connect(address).await.or_kind(ErrorKind::Unavailable, &reaching)?;
        let _ = socket.set_nodelay(true);
        let Some(config) = &self.tls else { return Ok(Box::new(socket)) };
        let name = ServerName::try_from(self.host.trim_matches(['[', ']']).to_owned()).or_invalid("host")?;
        let secured = TlsConnector::from(config.clone()).connect(name, socket).await.or_invalid(&reaching);
        Ok(Box::new(secured.map_err(|error| error.hint("name its authority in `tls.ca`, or write `tls: none`"))?))
    }
}

/// Of several addresses' errors, only the messages are passed on.
fn with_hint(error: Error) -> Error {
    Error { message: [error.message].into_iter().chain(error.hint).collect::<Vec<_>>().join("; "), hint: None, ..error }
}

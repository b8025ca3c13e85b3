//! Connecting and logging in. `pg_walstream`'s own connection cannot be held to a checked address while it verifies
//! the host's name, and cannot be dropped while it waits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_sink::{Permit, Vault, first_that_answers};

use super::Settings;
use super::wire::{Connection, TALKING, within};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Values must come out the same whatever the database's own settings are, and no row may be hidden in silence.
const SESSION: [(&str, &str); 12] = [
    ("application_name", "weir"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "iso_8601"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("lc_monetary", "C"),
    ("search_path", "pg_catalog"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

pub(super) struct Server {
    pub host: String,
    pub port: u16,
    database: String,
    user: String,
    password: Option<String>,
    tls: Option<Arc<ClientConfig>>,
    permit: Permit,
}

impl Server {
    pub fn of(settings: &Settings, vault: &mut Vault) -> Result<Self> {
        let port = settings.port.unwrap_or(5432);
        vault.permit.check_host(&settings.host, port)?;
        Ok(Self {
            host: settings.host.clone(),
            port,
            database: settings.database.clone(),
            user: vault.text(&settings.user)?,
            password: settings.password.as_ref().map(|password| vault.secret(password)).transpose()?,
            tls: settings.tls.open(vault)?.map(|pems| pems.client_config()).transpose()?,
            permit: vault.permit.clone(),
        })
    }

    pub async fn connect(&self, for_replication: bool) -> Result<Connection> {
        let addresses = self.permit.resolve(&self.host, self.port).await?;
        let mut connection = first_that_answers(addresses, |address| within(TIMEOUT, self.reach(address))).await?;
        let own = [("user", self.user.as_str()), ("database", &self.database)];
        let parameters = SESSION.into_iter().chain(own).chain(for_replication.then_some(("replication", "database")));
        connection.send(|out| frontend::startup_message(parameters, out)).await?;
        within(TIMEOUT, self.log_in(&mut connection)).await.map(|()| connection)
    }

    async fn reach(&self, address: SocketAddr) -> Result<Connection> {
        let mut socket = TcpStream::connect(address).await.or_kind(ErrorKind::Unavailable, TALKING)?;
        _ = socket.set_nodelay(true);
        let Some(tls) = &self.tls else { return Ok(Connection::over(socket)) };
        let mut request = Default::default();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await.or_kind(ErrorKind::Unavailable, TALKING)?;
        if socket.read_u8().await.or_kind(ErrorKind::Unavailable, TALKING)? != b'S' {
            return Err(Error::invalid("the server does not offer TLS; `tls: none` connects without it"));
        }
        let name = ServerName::try_from(self.host.trim_matches(['[', ']']).to_owned()).or_invalid("host")?;
        TlsConnector::from(tls.clone()).connect(name, socket).await.or_invalid("starting TLS").map(Connection::over)
    }

    async fn log_in(&self, connection: &mut Connection) -> Result<()> {
        const LOGGING_IN: &str = "logging in";
        let password = || {
            let password = self.password.as_ref().map(String::as_bytes);
            password.ok_or_else(|| Error::invalid("the server asks for a password, and the connector has none"))
        };
        let mut scram = None;
        loop {
            let (tag, body) = connection.receive().await?;
            let request = body.split_first_chunk().filter(|_| tag == b'R');
            match (request.map(|(code, data)| (u32::from_be_bytes(*code), data)), &mut scram) {
                (None, None) if tag == b'Z' => return Ok(()),
                (None | Some((0, _)), None) => {}
                (Some((3, _)), None) => {
                    let password = password()?;
                    connection.send(|out| frontend::password_message(password, out)).await?;
                }
                (Some((5, &[a, b, c, d])), None) => {
                    let hash = md5_hash(self.user.as_bytes(), password()?, [a, b, c, d]);
                    connection.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (Some((10, _)), None) => {
                    let first = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported())).message();
                    connection.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, first, out)).await?;
                }
                (Some((11, data)), Some(exchange)) => {
                    exchange.update(data).or_invalid(LOGGING_IN)?;
                    connection.send(|out| frontend::sasl_response(exchange.message(), out)).await?;
                }
                (Some((12, data)), Some(exchange)) => {
                    scram = exchange.finish(data).or_invalid(LOGGING_IN).map(|()| None)?
                }
                _ => return Err(Error::invalid("the server asks for a login other than by password or certificate")),
            }
        }
    }
}

//! The start of a connection. The token is the password, and the database is the tenant.

use pgwire::api::auth::protocol_negotiation;
use pgwire::api::{ClientInfo, PgWireConnectionState, PidSecretKeyGenerator};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use weir_core::{Error, ErrorKind, Result};
use weir_engine::{Role, Session};

use crate::settings::Settings;
use crate::wire::{Refusal, Wire, lost};
use crate::{MOST_CONNECTIONS, Server};

pub(crate) struct Credentials {
    token: Option<String>,
    tenant: Option<String>,
}

impl Credentials {
    /// Asked for each statement, so that a token that is revoked stops working on open connections too.
    pub fn session(&self, server: &Server) -> Result<Session> {
        let session = match (&self.token, server.anonymous) {
            (None, Some(role)) => server.engine.session_as(role, "anonymous", self.tenant.as_deref()),
            (token, _) => server.engine.authenticate(token.as_deref().unwrap_or_default(), self.tenant.as_deref()),
        }?;
        session.require(Role::Viewer).map(|()| session)
    }
}

/// `None` for a client that came only to cancel another's query, or left.
pub(crate) async fn sign_in(
    server: &Server,
    wire: &mut Wire,
    has_room: bool,
) -> Result<Option<(Credentials, Settings)>, Refusal> {
    let startup = match wire.receive_soon().await? {
        Request::Startup(startup) => startup,
        Request::CancelRequest(request) => {
            server.running.cancel(request.pid, &request.secret_key).await;
            return Ok(None);
        }
        _ => return Ok(None),
    };
    if !has_room {
        return Err(Refusal::new("53300", format!("{MOST_CONNECTIONS} clients are connected already")));
    }
    protocol_negotiation(&mut wire.socket, &startup).await.map_err(lost)?;
    wire.socket.set_state(PgWireConnectionState::AuthenticationInProgress);
    wire.put(Reply::Authentication(Authentication::CleartextPassword)).await?;
    wire.send().await?;
    let Request::PasswordMessageFamily(password) = wire.receive_soon().await? else { return Ok(None) };
    let password = password.into_password().map_err(lost)?.password;

    let parameter = |name: &str| startup.parameters.get(name).cloned();
    let token = Some(password.trim().to_owned()).filter(|token| token != "anonymous");
    let mut credentials = Credentials { token, tenant: parameter("database") };
    // These are what tools fill in when they are given no database.
    let is_placeholder =
        |name: &String| name == "weir" || name == "postgres" || parameter("user").as_ref() == Some(name);
    if credentials.tenant.as_ref().is_some_and(is_placeholder) && credentials.session(server).is_err() {
        credentials.tenant = None;
    }
    let session = credentials.session(server).map_err(with_hint)?;
    let settings = Settings::new(&session, parameter("application_name"));

    let (id, key) = server.keys.generate(&wire.socket);
    wire.socket.set_pid_and_secret_key(id, key.clone());
    wire.socket.set_state(PgWireConnectionState::ReadyForQuery);
    wire.put(Reply::Authentication(Authentication::Ok)).await?;
    for (name, value) in Settings::announced() {
        wire.put(Reply::ParameterStatus(ParameterStatus::new(name, value))).await?;
    }
    wire.put(Reply::BackendKeyData(BackendKeyData::new(id, key))).await?;
    Ok(Some((credentials, settings)))
}

fn with_hint(error: Error) -> Error {
    match error.kind {
        ErrorKind::Unauthenticated => {
            error.hint("the password is a token; `weir token create --role viewer` makes one")
        }
        _ => error
            .hint("the database is the tenant's name, or `weir` for the token's own; reading needs the role viewer"),
    }
}

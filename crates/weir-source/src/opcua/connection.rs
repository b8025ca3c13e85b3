//! A session. The library would make a new one after each restart of Weir, so Weir activates its own.

use std::sync::Arc;
use std::time::Duration;

use opcua::client::services::{CloseSession, CreateSession, Publish};
use opcua::client::transport::{TcpConnector, TransportPollResult};
use opcua::client::{Session, UARequest};
use opcua::core::ResponseMessage;
use opcua::crypto::{SecurityPolicy, X509, create_signature_data, legacy_encrypt_secret};
use opcua::types::{
    ActivateSessionRequest, AnonymousIdentityToken, ApplicationDescription, ApplicationType, ByteString,
    ExtensionObject, NodeId, RequestHeader, SignatureData, UserNameIdentityToken, UserTokenType,
};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use weir_core::{Error, Result};

use super::failed;
use super::server::{Files, Server, TIMEOUT};

const SIGNING_IN: &str = "signing in";

/// What takes a session up again, together with the key and the password that opened it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Ticket {
    token: String,
    /// The server's last, in base64.
    nonce: String,
}

pub(super) struct Connection {
    pub session: Arc<Session>,
    pub ticket: Ticket,
    /// If not, its session is closed when it is dropped, since a controller has room for only a few.
    pub is_kept: bool,
    held: Option<(AbortOnDropHandle<()>, Files)>,
}

impl Connection {
    /// A secure channel, with no session on it yet.
    pub async fn open(session: Arc<Session>, files: Files) -> Result<Self> {
        let connector =
            TcpConnector::new(session.endpoint_info().endpoint.endpoint_url.as_ref()).map_err(failed("url"))?;
        let opened = session.channel().connect_no_retry(&connector).await;
        let mut transport =
            opened.map_err(failed("opening a channel, for which the server must trust Weir's certificate"))?;
        let polling =
            tokio::spawn(async move { while !matches!(transport.poll().await, TransportPollResult::Closed(_)) {} });
        Ok(Self {
            session,
            ticket: Ticket::default(),
            is_kept: true,
            held: Some((AbortOnDropHandle::new(polling), files)),
        })
    }

    pub async fn create(mut self, server: &Server, client: &opcua::client::Client, keep: Duration) -> Result<Self> {
        let (session, store) = (&self.session, client.certificate_store());
        let endpoint = &session.endpoint_info().endpoint;
        let description = ApplicationDescription {
            application_uri: server.application_uri.as_str().into(),
            application_name: "Weir".into(),
            application_type: ApplicationType::Client,
            ..ApplicationDescription::default()
        };
        let request = CreateSession::new_manual(
            store,
            endpoint,
            session.session_id(),
            TIMEOUT,
            NodeId::null(),
            session.request_handle(),
        )
        .client_description(description)
        .client_cert_from_store(store)
        .endpoint_url(server.url.as_str())
        .session_name("Weir")
        .session_timeout(keep.max(TIMEOUT).as_secs_f64() * 1000.0);
        let created = request.send(session.channel()).await.map_err(failed("opening a session"))?;
        self.is_kept = false;
        let ticket =
            Ticket { token: created.authentication_token.to_string(), nonce: created.server_nonce.as_base64() };
        self.activate(server, ticket).await
    }

    pub async fn activate(mut self, server: &Server, Ticket { token, nonce }: Ticket) -> Result<Self> {
        let (endpoint, nonce) =
            (&self.session.endpoint_info().endpoint, ByteString::from_base64(&nonce).unwrap_or_default());
        self.session.channel().set_auth_token(token.parse().unwrap_or_default());
        let policy = SecurityPolicy::from_uri(endpoint.security_policy_uri.as_ref());
        let certificate = X509::from_byte_string(&endpoint.server_certificate).ok();
        let client_signature = match server.key().zip(certificate.as_ref()) {
            Some((key, theirs)) => {
                create_signature_data(&key, policy, &theirs.as_byte_string(), &nonce).map_err(failed(SIGNING_IN))?
            }
            None => SignatureData::null(),
        };
        let kind = if server.user.is_some() { UserTokenType::UserName } else { UserTokenType::Anonymous };
        let way = endpoint
            .find_policy(kind)
            .ok_or_else(|| Error::invalid(format!("the server has no sign-in of the kind {kind:?}")))?;
        let user_identity_token = match &server.user {
            None => ExtensionObject::from_message(AnonymousIdentityToken { policy_id: way.policy_id.clone() }),
            Some((user, password)) => {
                let sealed = legacy_encrypt_secret(
                    policy,
                    endpoint.security_mode,
                    way,
                    nonce.as_ref(),
                    &certificate,
                    password.as_bytes(),
                );
                let sealed = sealed.map_err(failed(SIGNING_IN))?;
                ExtensionObject::from_message(UserNameIdentityToken {
                    policy_id: sealed.policy,
                    user_name: user.as_str().into(),
                    password: sealed.secret,
                    encryption_algorithm: sealed.encryption_algorithm,
                })
            }
        };
        let request_header = header(&self.session);
        let request =
            ActivateSessionRequest { request_header, client_signature, user_identity_token, ..Default::default() };
        let status = match self.session.channel().send(request, TIMEOUT).await.map_err(failed(SIGNING_IN))? {
            ResponseMessage::ActivateSession(answer) if answer.response_header.service_result.is_good() => {
                self.ticket = Ticket { token, nonce: answer.server_nonce.as_base64() };
                return Ok(self);
            }
            other => other.response_header().service_result,
        };
        Err(Error::invalid(format!("the server refused the session: {status}; check `user` and `password`")))
    }

    pub async fn close(mut self) {
        self.is_kept = true;
        close(&self.session).await
    }
}

/// The library makes these only as part of a request.
fn header(session: &Session) -> RequestHeader {
    Publish::new(session).timeout(TIMEOUT).header().clone()
}

async fn close(session: &Session) {
    let RequestHeader { authentication_token, request_handle, .. } = header(session);
    let request = CloseSession::new_manual(session.session_id(), TIMEOUT, authentication_token, request_handle);
    let _ = request.delete_subscriptions(true).send(session.channel()).await;
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| !self.is_kept) {
            let (session, held) = (self.session.clone(), self.held.take());
            runtime.spawn(async move { (close(&session).await, drop(held)) });
        }
    }
}

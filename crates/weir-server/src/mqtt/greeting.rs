//! CONNECT and its answer.

use std::io;
use std::num::NonZeroU16;

use weir_core::{ErrorKind, Result, limits};
use weir_engine::Session;
use weir_mqtt::packets::{Connect, ConnectAck, ConnectAckReason, Packet};
use weir_mqtt::{Wire, topic};

use super::Hub;
use super::connection::{Connection, MOST_WAITING};

/// Room for a will, and little for someone who has shown no token yet.
const CONNECT_BYTES: u32 = 128 << 10;
const PACKET_BYTES: u32 = limits::RECORD_BYTES as u32;
const MOST_CLIENT_ID_BYTES: usize = 256;

/// The token, and the tenant that it acts in.
pub(super) type Identity = (Option<String>, String);

impl Hub {
    pub(super) async fn greet(&self, mut wire: Wire) -> io::Result<Connection> {
        wire.limit_incoming(CONNECT_BYTES);
        let connect = loop {
            match wire.take().map_err(|(_, message)| io::Error::other(message))? {
                Some(Packet::Connect(connect)) => break connect,
                Some(_) => return Err(io::Error::other("its first packet is not CONNECT")),
                None => wire.exchange(true).await?,
            }
        };
        wire.limit_outgoing(connect.max_packet_size.map(Into::into));
        let (session, identity) = match self.admit(&connect) {
            Ok(admitted) => admitted,
            Err((reason_code, why)) => {
                let refusal =
                    ConnectAck { reason_code, reason_string: Some(why.as_str().into()), ..ConnectAck::default() };
                wire.queue(refusal).map_err(io::Error::other)?;
                return wire.close().await.and(Err(io::Error::other(why)));
            }
        };
        let assigned = connect.client_id.is_empty().then(|| uuid::Uuid::new_v4().to_string());
        let client_id = assigned.clone().unwrap_or_else(|| connect.client_id.to_string());
        let mut memory = self.memories.claim(&identity, &client_id).await;
        let session_present = memory.begin(connect.clean_start, connect.session_expiry_interval_secs > 0);
        let welcome = ConnectAck {
            session_present,
            receive_max: NonZeroU16::new(MOST_WAITING as u16).unwrap_or(NonZeroU16::MAX),
            max_packet_size: Some(PACKET_BYTES),
            assigned_client_id: assigned.map(Into::into),
            subscription_identifiers_available: false,
            shared_subscription_available: false,
            ..ConnectAck::default()
        };
        wire.queue(welcome).map_err(io::Error::other)?;
        wire.limit_incoming(PACKET_BYTES);
        Ok(Connection::new(wire, self.lanes.of(identity, session), memory, *connect))
    }

    fn admit(&self, connect: &Connect) -> Result<(Session, Identity), (ConnectAckReason, String)> {
        let refuse = |reason, why: &str| Err((reason, why.to_owned()));
        if connect.auth_method.is_some() {
            return refuse(ConnectAckReason::BadAuthenticationMethod, "give the token as the password");
        } else if connect.client_id.len() > MOST_CLIENT_ID_BYTES {
            return refuse(ConnectAckReason::ClientIdentifierNotValid, "the client id is longer than 256 bytes");
        } else if connect.last_will.as_ref().is_some_and(|will| !topic::is_name(&will.topic)) {
            return refuse(ConnectAckReason::TopicNameInvalid, "the will's topic is not a topic name");
        }
        let token =
            connect.password.as_ref().filter(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it).into_owned());
        let tenant = connect.user_properties.iter().find(|(name, _)| name.eq_ignore_ascii_case("weir-tenant"));
        let tenant = tenant.map(|(_, tenant)| &**tenant);
        let session = match (&token, self.anonymous) {
            (Some(token), _) => self.engine.authenticate(token, tenant),
            (None, Some(role)) => self.engine.session_as(role, "anonymous", tenant),
            (None, None) => return refuse(ConnectAckReason::BadUserNameOrPassword, "give a token as the password"),
        };
        match session.and_then(|session| session.may_send().map(|()| session)) {
            Ok(session) => Ok((session.clone(), (token, session.tenant_name().to_owned()))),
            Err(error) if error.kind == ErrorKind::Unauthenticated => {
                refuse(ConnectAckReason::BadUserNameOrPassword, &error.message)
            }
            Err(error) => refuse(ConnectAckReason::NotAuthorized, &error.message),
        }
    }
}

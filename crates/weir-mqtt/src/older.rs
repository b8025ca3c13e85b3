//! MQTT 3.1.1's packets as those of MQTT 5, and back. What the older version cannot say is left out.

use std::num::NonZeroU16;

use rmqtt_codec::types::QoS;
use rmqtt_codec::v3::{self, ConnectAckReason as Old, SubscribeReturnCode};
use rmqtt_codec::v5::*;

const REFUSALS: [(Old, ConnectAckReason); 6] = [
    (Old::ConnectionAccepted, ConnectAckReason::Success),
    (Old::UnacceptableProtocolVersion, ConnectAckReason::UnsupportedProtocolVersion),
    (Old::IdentifierRejected, ConnectAckReason::ClientIdentifierNotValid),
    (Old::BadUserNameOrPassword, ConnectAckReason::BadUserNameOrPassword),
    (Old::NotAuthorized, ConnectAckReason::NotAuthorized),
    (Old::ServiceUnavailable, ConnectAckReason::ServerUnavailable),
];
const GRANTS: [(QoS, SubscribeAckReason); 3] = [
    (QoS::AtMostOnce, SubscribeAckReason::GrantedQos0),
    (QoS::AtLeastOnce, SubscribeAckReason::GrantedQos1),
    (QoS::ExactlyOnce, SubscribeAckReason::GrantedQos2),
];
/// The older version has no way to say how many messages may be in flight. This is Mosquitto's default.
const IN_FLIGHT: NonZeroU16 = NonZeroU16::new(20).unwrap();

pub(crate) fn up(packet: v3::Packet) -> Packet {
    let ack = |packet_id| PublishAck { packet_id, ..PublishAck::default() };
    let ack2 = |packet_id| PublishAck2 { packet_id, ..PublishAck2::default() };
    let (properties, user_properties, reason_string) = Default::default();
    match packet {
        v3::Packet::Connect(connect) => Packet::from(Connect {
            clean_start: connect.clean_session,
            session_expiry_interval_secs: if connect.clean_session { 0 } else { u32::MAX },
            keep_alive: connect.keep_alive,
            last_will: connect.last_will.map(|it| will(&it.topic, it.message, it.qos, it.retain)),
            client_id: connect.client_id,
            username: connect.username,
            password: connect.password,
            ..Connect::default()
        }),
        v3::Packet::ConnectAck(v3::ConnectAck { return_code, session_present }) => {
            let known = REFUSALS.iter().find(|(old, _)| *old == return_code);
            let reason_code = known.map_or(ConnectAckReason::UnspecifiedError, |(_, new)| *new);
            ConnectAck { session_present, reason_code, receive_max: IN_FLIGHT, ..ConnectAck::default() }.into()
        }
        v3::Packet::Publish(publish) => Packet::Publish(publish),
        v3::Packet::PublishAck { packet_id } => Packet::PublishAck(ack(packet_id)),
        v3::Packet::PublishReceived { packet_id } => Packet::PublishReceived(ack(packet_id)),
        v3::Packet::PublishRelease { packet_id } => Packet::PublishRelease(ack2(packet_id)),
        v3::Packet::PublishComplete { packet_id } => Packet::PublishComplete(ack2(packet_id)),
        v3::Packet::Subscribe { packet_id, topic_filters } => {
            let with_options = |(filter, qos)| (filter, SubscriptionOptions { qos, ..SubscriptionOptions::default() });
            let topic_filters = topic_filters.into_iter().map(with_options).collect();
            Subscribe { packet_id, id: None, user_properties, topic_filters }.into()
        }
        v3::Packet::SubscribeAck { packet_id, status } => {
            let granted = |code| GRANTS.iter().find(|(qos, _)| code == SubscribeReturnCode::Success(*qos));
            let status = status.into_iter().map(|it| granted(it).map_or(SubscribeAckReason::NotAuthorized, |it| it.1));
            SubscribeAck { packet_id, properties, reason_string, status: status.collect() }.into()
        }
        v3::Packet::Unsubscribe { packet_id, topic_filters } => {
            Unsubscribe { packet_id, user_properties, topic_filters }.into()
        }
        v3::Packet::UnsubscribeAck { packet_id } => {
            UnsubscribeAck { packet_id, properties, reason_string, status: Vec::new() }.into()
        }
        v3::Packet::PingRequest => Packet::PingRequest,
        v3::Packet::PingResponse => Packet::PingResponse,
        v3::Packet::Disconnect => Disconnect::default().into(),
    }
}

/// `None` for a packet that the older version does not have.
pub(crate) fn down(packet: Packet) -> Option<v3::Packet> {
    Some(match packet {
        Packet::Connect(connect) => v3::Packet::from(v3::Connect {
            clean_session: connect.session_expiry_interval_secs == 0,
            keep_alive: connect.keep_alive,
            last_will: (connect.last_will).map(|LastWill { qos, retain, topic, message, .. }| v3::LastWill {
                qos,
                retain,
                topic,
                message,
            }),
            client_id: connect.client_id,
            username: connect.username,
            password: connect.password,
            ..v3::Connect::default()
        }),
        Packet::ConnectAck(ack) => {
            let known = REFUSALS.iter().find(|(_, new)| *new == ack.reason_code);
            let return_code = known.map_or(Old::ServiceUnavailable, |(old, _)| *old);
            v3::Packet::ConnectAck(v3::ConnectAck { return_code, session_present: ack.session_present })
        }
        Packet::Publish(publish) => v3::Packet::Publish(publish),
        Packet::PublishAck(ack) => v3::Packet::PublishAck { packet_id: ack.packet_id },
        Packet::PublishReceived(ack) => v3::Packet::PublishReceived { packet_id: ack.packet_id },
        Packet::PublishRelease(ack) => v3::Packet::PublishRelease { packet_id: ack.packet_id },
        Packet::PublishComplete(ack) => v3::Packet::PublishComplete { packet_id: ack.packet_id },
        Packet::Subscribe(Subscribe { packet_id, topic_filters, .. }) => {
            let topic_filters = topic_filters.into_iter().map(|(filter, options)| (filter, options.qos)).collect();
            v3::Packet::Subscribe { packet_id, topic_filters }
        }
        Packet::SubscribeAck(SubscribeAck { packet_id, status, .. }) => {
            let granted =
                |code| GRANTS.iter().find(|(_, new)| *new == code).map(|it| SubscribeReturnCode::Success(it.0));
            let status = status.into_iter().map(|it| granted(it).unwrap_or(SubscribeReturnCode::Failure)).collect();
            v3::Packet::SubscribeAck { packet_id, status }
        }
        Packet::Unsubscribe(Unsubscribe { packet_id, topic_filters, .. }) => {
            v3::Packet::Unsubscribe { packet_id, topic_filters }
        }
        Packet::UnsubscribeAck(ack) => v3::Packet::UnsubscribeAck { packet_id: ack.packet_id },
        Packet::PingRequest => v3::Packet::PingRequest,
        Packet::PingResponse => v3::Packet::PingResponse,
        Packet::Disconnect(it) if it.reason_code == DisconnectReasonCode::NormalDisconnection => v3::Packet::Disconnect,
        Packet::Disconnect(_) | Packet::Auth(_) => return None,
    })
}

pub fn will(topic: &str, message: bytes::Bytes, qos: QoS, retain: bool) -> LastWill {
    LastWill {
        qos,
        retain,
        topic: topic.into(),
        message,
        will_delay_interval_sec: None,
        correlation_data: None,
        message_expiry_interval: None,
        content_type: None,
        user_properties: Vec::new(),
        is_utf8_payload: None,
        response_topic: None,
    }
}

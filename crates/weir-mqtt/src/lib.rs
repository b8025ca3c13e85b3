//! MQTT's packets and topics, for the listener, the source and the sink.
//!
//! All of them speak in the packets of MQTT 5. A [`Wire`] translates for a peer that speaks 3.1.1.

mod client;
mod older;
pub mod topic;
mod wire;

pub use client::Client;
pub use older::will;
pub use rmqtt_codec::types::{Publish, QoS};
pub use rmqtt_codec::v5 as packets;
pub use wire::{Socket, Version, Wire};

/// With no packet id yet.
pub fn publish(topic: &str, payload: bytes::Bytes, qos: QoS, retain: bool) -> Publish {
    Publish { dup: false, retain, qos, topic: topic.into(), packet_id: None, payload, properties: None }
}

/// Its user properties, and its content type as `content-type`.
pub fn headers_of(publish: &Publish) -> Vec<(String, String)> {
    let Some(properties) = &publish.properties else { return Vec::new() };
    let content_type = properties.content_type.iter().map(|it| ("content-type".to_owned(), it.to_string()));
    content_type.chain(properties.user_properties.iter().map(|(name, it)| (name.to_string(), it.to_string()))).collect()
}

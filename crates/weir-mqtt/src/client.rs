//! A connection to a broker, on a socket that the caller opened. It acknowledges nothing by itself.

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::time::Duration;

use futures::FutureExt;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::*;
use tokio::time::{Instant, timeout_at};
use weir_core::{Context, Error, ErrorKind, Result};

use crate::{Socket, Version, Wire};

const TALKING: &str = "talking to the broker";

pub struct Client {
    wire: Wire,
    pub welcome: ConnectAck,
    /// Half of the keep-alive.
    pause: Duration,
    pinged_at: Instant,
    is_ping_open: bool,
    last_id: u16,
    /// Those that came while it waited for something else.
    inbox: VecDeque<Publish>,
    /// What ended the last `receive`, to be told once its messages are stored.
    failure: Option<Error>,
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

impl Client {
    pub async fn connect(socket: Box<dyn Socket>, version: Version, connect: Connect) -> Result<Self> {
        let (wire, keep_alive, pinged_at) = (Wire::new(socket, version), connect.keep_alive, Instant::now());
        let (welcome, inbox, pause) = (ConnectAck::default(), VecDeque::new(), Duration::from_secs(keep_alive.into()));
        let mut client = Self { wire, welcome, pause, pinged_at, is_ping_open: true, last_id: 0, inbox, failure: None };
        client.queue(connect)?;
        let hint = "check `tls`, `port`, and `version`, which is 3.1.1 for an older broker";
        let Packet::ConnectAck(welcome) = client.next().await.map_err(|error| error.hint(hint))? else {
            return Err(unavailable("the broker's first packet is not CONNACK"));
        };
        if welcome.reason_code != ConnectAckReason::Success {
            let error = unavailable(format!("the broker refused the connection: {:?}", welcome.reason_code));
            return Err(error.hint("check `user`, `password` and `version`"));
        }
        client.wire.limit_outgoing(welcome.max_packet_size);
        let keep_alive = welcome.server_keepalive_sec.filter(|seconds| *seconds > 0).unwrap_or(keep_alive);
        Ok(Self { welcome: *welcome, pause: Duration::from_secs(keep_alive.into()) / 2, is_ping_open: false, ..client })
    }

    fn queue(&mut self, packet: impl Into<Packet>) -> Result<()> {
        self.wire.queue(packet).or_kind(ErrorKind::TooLarge, "the broker would not take it")
    }

    fn next_id(&mut self) -> NonZeroU16 {
        self.last_id = self.last_id % u16::MAX + 1;
        NonZeroU16::new(self.last_id).unwrap_or(NonZeroU16::MIN)
    }

    /// It keeps the connection alive meanwhile, and can be cancelled.
    async fn next(&mut self) -> Result<Packet> {
        loop {
            if self.pinged_at.elapsed() >= self.pause && !self.is_ping_open {
                (self.pinged_at, self.is_ping_open) = (Instant::now(), true);
                self.queue(Packet::PingRequest)?;
            }
            match self.wire.take().map_err(|(_, message)| unavailable(message))? {
                Some(Packet::PingResponse) => self.is_ping_open = false,
                Some(Packet::Disconnect(it)) => {
                    return Err(unavailable(format!("the broker ended the connection: {:?}", it.reason_code)));
                }
                Some(packet) => return Ok(packet),
                None => {
                    // The answer to a ping may be behind a backlog, so any bytes count as a sign of life.
                    let deadline = if self.is_ping_open { Instant::now() } else { self.pinged_at } + self.pause;
                    match timeout_at(deadline, self.wire.exchange(true)).await {
                        Ok(exchanged) => exchanged.or_kind(ErrorKind::Unavailable, TALKING)?,
                        Err(_) if self.is_ping_open => return Err(unavailable("the broker has stopped answering")),
                        Err(_) => {}
                    }
                }
            }
        }
    }

    async fn next_answer(&mut self) -> Result<Packet> {
        loop {
            match self.next().await? {
                Packet::Publish(publish) => self.inbox.push_back(*publish),
                other => return Ok(other),
            }
        }
    }

    /// At QoS 1. Messages that the broker has retained come too, and are marked so.
    pub async fn subscribe(&mut self, filters: &[String]) -> Result<()> {
        let options = SubscriptionOptions { qos: QoS::AtLeastOnce, ..SubscriptionOptions::default() };
        let (packet_id, topic_filters) =
            (self.next_id(), filters.iter().map(|it| (it.as_str().into(), options)).collect());
        self.queue(Subscribe { packet_id, id: None, user_properties: Vec::new(), topic_filters })?;
        loop {
            let Packet::SubscribeAck(ack) = self.next_answer().await? else { continue };
            return match filters.iter().zip(ack.status).find(|(_, status)| u8::from(*status) >= 0x80) {
                Some((filter, status)) => Err(unavailable(format!("the broker refused `{filter}`: {status:?}"))),
                None => Ok(()),
            };
        }
    }

    pub fn unsubscribe(&mut self, filter: &str) -> Result<()> {
        let packet_id = self.next_id();
        self.queue(Unsubscribe { packet_id, user_properties: Vec::new(), topic_filters: vec![filter.into()] })
    }

    /// Waits for one message, and adds those that have arrived with it, up to about `most_bytes`.
    pub async fn receive(&mut self, most_bytes: usize) -> Result<Vec<Publish>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let (mut messages, mut bytes) = (Vec::from(std::mem::take(&mut self.inbox)), 0);
        while bytes < most_bytes && self.failure.is_none() {
            let packet = if messages.is_empty() { Some(self.next().await) } else { self.next().now_or_never() };
            match packet {
                Some(Ok(Packet::Publish(publish))) => {
                    bytes += publish.payload.len() + publish.topic.len() + size_of::<Publish>();
                    messages.push(*publish);
                }
                Some(Ok(_)) => {}
                Some(Err(error)) if messages.is_empty() => return Err(error),
                Some(Err(error)) => self.failure = Some(error),
                None => break,
            }
        }
        Ok(messages)
    }

    pub fn acknowledge(&mut self, packet_id: NonZeroU16) -> Result<()> {
        self.queue(PublishAck { packet_id, ..PublishAck::default() })
    }

    /// Without waiting for an answer.
    pub fn post(&mut self, publish: Publish) -> Result<()> {
        let packet_id = (publish.qos != QoS::AtMostOnce).then(|| self.next_id());
        self.queue(Publish { packet_id, ..publish })
    }

    /// Sends messages of QoS 1. Gives the broker's first refusal, or `None` once it has taken them all.
    pub async fn publish_all(&mut self, messages: Vec<Publish>) -> Result<Option<PublishAckReason>> {
        let (mut messages, mut in_flight) = (messages.into_iter(), 0);
        loop {
            for publish in messages.by_ref().take((self.welcome.receive_max.get() - in_flight).into()) {
                self.post(publish)?;
                in_flight += 1;
            }
            if in_flight == 0 {
                return Ok(None);
            }
            match self.next_answer().await? {
                Packet::PublishAck(ack) if u8::from(ack.reason_code) >= 0x80 => return Ok(Some(ack.reason_code)),
                Packet::PublishAck(_) => in_flight -= 1,
                _ => {}
            }
        }
    }

    pub async fn disconnect(mut self) -> Result<()> {
        self.queue(Disconnect::default())?;
        self.wire.flush().await.or_kind(ErrorKind::Unavailable, TALKING)
    }
}

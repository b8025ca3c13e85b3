//! One client. While some of its messages are on their way to disk, the next ones are read and wait, so that answers
//! keep their order.

use std::num::NonZeroU16;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use weir_core::{Error, ErrorKind, text};
use weir_engine::{Fate, Published};
use weir_mqtt::packets::{DisconnectReasonCode as Code, *};
use weir_mqtt::{Publish, Version, Wire, headers_of, topic};
use weir_stream::Message;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::Hub;
use super::lane::Lane;
use super::memory::Claim;

/// With this many messages or bytes waiting, the client is not read.
pub(super) const MOST_WAITING: usize = 1024;
const MOST_WAITING_BYTES: usize = 256 << 10;
const MOST_FILTERS: usize = 1000;
const PARTING_TIME: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    wire: Wire,
    lane: Arc<Lane>,
    memory: Claim,
    will: Option<LastWill>,
    patience: Duration,
    heard_at: Instant,
    waiting: Vec<Message>,
    waiting_debts: Vec<Debt>,
    waiting_bytes: usize,
    storing: Option<(oneshot::Receiver<Published>, Vec<Debt>)>,
    room_for_large: Option<OwnedSemaphorePermit>,
    has_warned: bool,
}

/// The answer that a message is owed.
enum Debt {
    None,
    Once(NonZeroU16),
    Exactly(NonZeroU16, u128),
    /// It is stored already, and so is not among the messages.
    Repeated(NonZeroU16),
}

/// Why it ends. The text is empty where the client ended it.
type End = (Code, String);

impl Connection {
    pub fn new(wire: Wire, lane: Arc<Lane>, memory: Claim, connect: Connect) -> Self {
        // Zero asks for no limit, but a client that has vanished must not stay for ever.
        let patience = Duration::from_secs(if connect.keep_alive == 0 { u16::MAX } else { connect.keep_alive }.into());
        Self {
            wire,
            lane,
            memory,
            will: connect.last_will,
            patience: patience * 3 / 2,
            heard_at: Instant::now(),
            waiting: Vec::new(),
            waiting_debts: Vec::new(),
            waiting_bytes: 0,
            storing: None,
            room_for_large: None,
            has_warned: false,
        }
    }

    pub async fn run(mut self, hub: &Hub) {
        let Err((code, why)) = self.converse(hub).await;
        // What has arrived whole is still stored, as a sender at QoS 0 expects.
        while self.submit() && self.settle_next().await.is_ok() {}
        if let Some(LastWill { topic, message, .. }) = self.will.take().filter(|_| code != Code::ServerShuttingDown) {
            let _ = self.lane.submit(vec![Message::new(&*topic, message)]).await;
        }
        if !why.is_empty() {
            tracing::debug!(client = text::printable(self.memory.client_id()), why, "closed an MQTT connection");
            self.send(Disconnect { reason_code: code, reason_string: Some(why.into()), ..Disconnect::default() });
        }
        drop((self.memory, self.room_for_large));
        let _ = timeout(PARTING_TIME, self.wire.close()).await;
    }

    async fn converse(&mut self, hub: &Hub) -> Result<std::convert::Infallible, End> {
        let (stopping, taken_over) = (hub.stopping.child_token(), self.memory.taken_over.clone());
        let (mut stopped, mut taken_over) = (pin!(stopping.cancelled()), pin!(taken_over.cancelled()));
        let mut silence = pin!(sleep_until(self.heard_at + self.patience));
        loop {
            while !self.is_full() {
                let Some(packet) = self.wire.take().inspect_err(|(_, why)| self.warn(why))? else { break };
                self.take(packet)?;
            }
            // Whole packets may be left, and must be taken before more is read, or the connection's end could lose them.
            let is_behind = self.is_full();
            let (is_storing, (incoming, outgoing)) = (self.submit(), self.wire.waiting_bytes());
            if self.waiting_bytes == 0 && !is_storing && incoming <= MOST_WAITING_BYTES {
                self.room_for_large = None;
            }
            let needs_room = incoming > MOST_WAITING_BYTES && self.room_for_large.is_none();
            let reads = !is_behind && !needs_room && outgoing < MOST_WAITING_BYTES;
            let stored = OptionFuture::from(self.storing.as_mut().map(|(answer, _)| answer));
            tokio::select! {
                biased;
                () = &mut stopped => return Err((Code::ServerShuttingDown, "the server is stopping".to_owned())),
                () = &mut taken_over => return Err((Code::SessionTakenOver, "its client id connected again".to_owned())),
                Some(published) = stored => self.settle(published.ok())?,
                exchanged = self.wire.exchange(reads) => exchanged.map_err(|_| (Code::UnspecifiedError, String::new()))?,
                room = async { hub.large_packets.clone().acquire_owned().await }, if needs_room => {
                    (self.room_for_large, self.heard_at) = (room.ok(), Instant::now());
                }
                () = &mut silence, if !is_storing && !needs_room => match self.heard_at + self.patience {
                    deadline if deadline > Instant::now() => silence.as_mut().reset(deadline),
                    _ => return Err((Code::KeepAliveTimeout, "nothing came within the keep-alive".to_owned())),
                },
            }
        }
    }

    fn is_full(&self) -> bool {
        self.waiting_debts.len() >= MOST_WAITING || self.waiting_bytes >= MOST_WAITING_BYTES
    }

    /// A client whose limit leaves no room for an answer goes without it.
    fn send(&mut self, packet: impl Into<Packet>) {
        let _ = self.wire.queue(packet);
    }

    /// Once for each connection, since MQTT 3.1.1 has no way to tell the client.
    fn warn(&mut self, why: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let (client, why) = (text::printable(self.memory.client_id()), text::printable(why));
            tracing::warn!(tenant = self.lane.session.tenant_name(), client, "an MQTT message was not taken: {why}");
        }
    }

    fn take(&mut self, packet: Packet) -> Result<(), End> {
        if !matches!(packet, Packet::Publish(_)) {
            self.heard_at = Instant::now();
        }
        match packet {
            Packet::Publish(publish) => self.take_message(*publish)?,
            Packet::PublishRelease(PublishAck2 { packet_id, .. }) => {
                self.memory.unreleased.remove(&packet_id);
                self.send(Packet::PublishComplete(PublishAck2 { packet_id, ..PublishAck2::default() }));
            }
            Packet::PingRequest => {
                self.lane.session.may_send().map_err(|error| (Code::NotAuthorized, error.message))?;
                self.send(Packet::PingResponse);
            }
            Packet::Subscribe(subscribe) => self.subscribe(subscribe),
            Packet::Unsubscribe(Unsubscribe { packet_id, topic_filters, .. }) => {
                let status = topic_filters.iter().map(|filter| match self.memory.filters.remove(&**filter) {
                    true => UnsubscribeAckReason::Success,
                    false => UnsubscribeAckReason::NoSubscriptionExisted,
                });
                let status = status.collect();
                self.send(UnsubscribeAck { packet_id, properties: Vec::new(), reason_string: None, status });
            }
            Packet::Disconnect(Disconnect { reason_code, .. }) => {
                self.will.take_if(|_| reason_code == Code::NormalDisconnection);
                return Err((reason_code, String::new()));
            }
            _ => return Err((Code::ProtocolError, "a client does not send that packet".to_owned())),
        }
        Ok(())
    }

    fn take_message(&mut self, publish: Publish) -> Result<(), End> {
        if publish.properties.as_ref().is_some_and(|properties| properties.topic_alias.is_some()) {
            return Err((Code::TopicAliasInvalid, "topic aliases are not offered".to_owned()));
        } else if !topic::is_name(&publish.topic) {
            return Err((Code::TopicNameInvalid, "a topic cannot be empty, or have `+` or `#`".to_owned()));
        }
        let debt = match (publish.qos, publish.packet_id) {
            (QoS::AtLeastOnce, Some(id)) => Debt::Once(id),
            // A client that lost its own state may use the id for a new message, so the id alone does not decide.
            (QoS::ExactlyOnce, Some(id)) => {
                match xxh3_128_with_seed(&publish.payload, xxh3_64(publish.topic.as_bytes())) {
                    hash if publish.dup && self.memory.unreleased.get(&id) == Some(&hash) => Debt::Repeated(id),
                    hash => Debt::Exactly(id, hash),
                }
            }
            _ => Debt::None,
        };
        if !matches!(debt, Debt::Repeated(_)) {
            let headers = headers_of(&publish);
            let of_headers = headers.iter().map(|(name, value)| 64 + name.len() + value.len()).sum::<usize>();
            self.waiting_bytes += publish.topic.len() + publish.payload.len() + of_headers;
            self.waiting.push(Message { headers, ..Message::new(&*publish.topic, publish.payload) });
        }
        self.waiting_debts.push(debt);
        Ok(())
    }

    /// Only Sparkplug has anything to send back: requests for births, and the host's state.
    fn subscribe(&mut self, Subscribe { packet_id, topic_filters, .. }: Subscribe) {
        let mut status = Vec::new();
        for (filter, _) in &topic_filters {
            let is_offered = filter.starts_with(weir_source::SPARKPLUG) && topic::check_filter(filter).is_ok();
            let is_granted = is_offered && filter.len() <= 1024 && self.memory.filters.len() < MOST_FILTERS;
            self.memory.filters.extend(is_granted.then(|| filter.to_string()));
            status.push(if is_granted { SubscribeAckReason::GrantedQos0 } else { SubscribeAckReason::NotAuthorized });
        }
        let is_refused = status.contains(&SubscribeAckReason::NotAuthorized);
        let reason_string = is_refused.then(|| "Weir takes messages in, and is no broker".into());
        self.send(SubscribeAck { packet_id, properties: Vec::new(), reason_string, status });
        for presence in self.lane.session.presences() {
            if topic_filters.iter().any(|(filter, _)| topic::matches(filter, &presence.topic)) {
                self.tell(presence, true);
            }
        }
    }

    fn tell(&mut self, Message { topic, payload, .. }: Message, is_retained: bool) {
        if self.memory.filters.iter().any(|filter| topic::matches(filter, &topic)) {
            self.send(weir_mqtt::publish(&topic, payload, QoS::AtMostOnce, is_retained));
        }
    }

    /// Sends what waits on its way, unless something is on its way already. Says whether anything is.
    fn submit(&mut self) -> bool {
        if self.storing.is_none() && !self.waiting_debts.is_empty() {
            let (count, answer) = (self.waiting.len(), self.lane.submit(std::mem::take(&mut self.waiting)));
            self.storing = Some((answer, std::mem::replace(&mut self.waiting_debts, Vec::with_capacity(count))));
            self.waiting_bytes = 0;
        }
        self.storing.is_some()
    }

    async fn settle_next(&mut self) -> Result<(), End> {
        let published = OptionFuture::from(self.storing.as_mut().map(|(answer, _)| answer)).await;
        self.settle(published.and_then(Result::ok))
    }

    /// After an error nothing more is stored or acknowledged, and the client sends the rest again.
    fn settle(&mut self, published: Option<Published>) -> Result<(), End> {
        let (debts, now) = (self.storing.take().map(|(_, debts)| debts).unwrap_or_default(), Instant::now());
        let Published { fates, replies } = published.unwrap_or_default();
        let (mut fates, mut end) = (fates.into_iter(), None);
        self.heard_at = now;
        for debt in debts {
            let fate = if matches!(debt, Debt::Repeated(_)) { Some(Fate::Stored) } else { fates.next() };
            let fate = fate.unwrap_or_else(|| Fate::Failed(Error::internal("storing it failed unexpectedly")));
            // Stored all the same, so it must be known when it comes again.
            if let (Debt::Exactly(id, hash), Fate::Stored | Fate::Quarantined(_) | Fate::Unrouted) = (&debt, &fate) {
                self.memory.unreleased.insert(*id, *hash);
            }
            end = end.or_else(|| self.answer(debt, fate).err());
        }
        replies.into_iter().for_each(|(_, reply)| self.tell(reply, false));
        end.map_or(Ok(()), |end| {
            (self.waiting, self.waiting_debts) = Default::default();
            Err(end)
        })
    }

    fn answer(&mut self, debt: Debt, fate: Fate) -> Result<(), End> {
        let (reason_code, reason_string) = match fate {
            Fate::Stored => (PublishAckReason::Success, None),
            Fate::Unrouted => {
                let why = "no source takes its topic, so it is in `system.unrouted`";
                self.warn(why);
                (PublishAckReason::NoMatchingSubscribers, Some(why.to_owned()))
            }
            Fate::Quarantined(why) => (PublishAckReason::PayloadFormatInvalid, Some(format!("quarantined: {why}"))),
            Fate::Failed(Error { kind, message, hint }) => {
                let why = text::clipped(&[message].into_iter().chain(hint).collect::<Vec<_>>().join("; "));
                self.warn(&why);
                // In MQTT 3.1.1 any answer means "stored", so only closing says no.
                let can_refuse = self.wire.version() == Version::V5 || matches!(debt, Debt::None);
                match kind {
                    ErrorKind::NotFound if can_refuse => (PublishAckReason::TopicNameInvalid, Some(why)),
                    ErrorKind::Forbidden | ErrorKind::Conflict if can_refuse => {
                        (PublishAckReason::NotAuthorized, Some(why))
                    }
                    ErrorKind::Unauthenticated => return Err((Code::NotAuthorized, why)),
                    _ => return Err((Code::ServerBusy, why)),
                }
            }
        };
        let reason_string = reason_string.map(|why| text::printable(&text::clipped(&why)).into());
        let ack = |packet_id| PublishAck { packet_id, reason_code, properties: Vec::new(), reason_string };
        match debt {
            Debt::None => {}
            Debt::Once(id) => self.send(Packet::PublishAck(ack(id))),
            Debt::Exactly(id, _) | Debt::Repeated(id) => self.send(Packet::PublishReceived(ack(id))),
        }
        Ok(())
    }
}

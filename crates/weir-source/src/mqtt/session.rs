//! A session that the broker keeps while Weir is away, with what Weir has yet to acknowledge.

use std::num::NonZeroU16;
use std::sync::Arc;

use async_trait::async_trait;

use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, Result, clock};
use weir_mqtt::packets::Connect;
use weir_mqtt::{Client, Publish, QoS, headers_of};
use weir_sink::Broker;

use super::Subscriber;
use crate::{Batch, Inlet, Message, Source};

/// One sync serves all that are in flight, so this bounds the rate.
const IN_FLIGHT: Option<NonZeroU16> = NonZeroU16::new(10_000);
const BATCH_BYTES: usize = 8 << 20;

pub(super) struct Session {
    broker: Broker,
    subscriber: Arc<dyn Subscriber>,
    takes_retained: bool,
}

/// The source's cursor. The id is made up once, so that two servers with the same project do not take each other's session.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Kept {
    client_id: String,
    filters: Vec<String>,
}

impl Kept {
    async fn load(inlet: &Inlet) -> Result<Option<Self>> {
        Ok(inlet.cursor().await?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    async fn store(&self, inlet: &Inlet) -> Result<()> {
        let mut batch = inlet.batch();
        batch.cursor(serde_json::to_string(self).context("keeping a session")?);
        inlet.take(batch).await.map(drop)
    }
}

impl Session {
    pub fn new(broker: Broker, subscriber: Arc<dyn Subscriber>, takes_retained: bool) -> Self {
        Self { broker, subscriber, takes_retained }
    }

    async fn resume(&self, inlet: &Inlet) -> Result<Client> {
        let stored = Kept::load(inlet).await?;
        let (filters, since) = (self.subscriber.filters(), clock::now_micros());
        let known = self.broker.client_id.clone().or(stored.as_ref().map(|it| it.client_id.clone()));
        let client_id = known.unwrap_or_else(Broker::new_client_id);

        let will = self.subscriber.presence(false, since);
        let connect = Connect {
            client_id: client_id.as_str().into(),
            session_expiry_interval_secs: u32::MAX,
            receive_max: IN_FLIGHT,
            last_will: will.map(|it| weir_mqtt::will(&it.topic, it.payload, QoS::AtLeastOnce, true)),
            ..Connect::default()
        };
        let mut client = self.broker.connect(connect).await?;

        let had_session = stored.is_some();
        // Subscribing again would bring the retained messages again.
        let before = stored.filter(|it| it.client_id == client_id && client.welcome.session_present);
        let had = before.clone().unwrap_or_default().filters;
        let new: Vec<_> = filters.iter().filter(|filter| !had.contains(filter)).cloned().collect();
        had.iter().filter(|filter| !filters.contains(filter)).try_for_each(|filter| client.unsubscribe(filter))?;
        if before.is_none() {
            Kept { client_id: client_id.clone(), filters: Vec::new() }.store(inlet).await?;
        }
        if !new.is_empty() {
            client.subscribe(&new).await?;
        }
        if had != filters {
            Kept { client_id, filters: filters.to_vec() }.store(inlet).await?;
        }
        if let Some(online) = self.subscriber.presence(true, since) {
            client.post(weir_mqtt::publish(&online.topic, online.payload, QoS::AtLeastOnce, true))?;
        }
        inlet.connected();
        if had_session && before.is_none() {
            inlet.warn(Error::invalid("its last session is not there, so what was sent while it was away is missing"));
        }
        Ok(client)
    }

    /// In a session of its own, so the real one loses nothing.
    async fn look_in(&self) -> Result<Client> {
        if self.subscriber.filters().iter().any(|filter| filter.starts_with("$share/")) {
            return Err(Error::invalid("a test would take messages away from a shared subscription")
                .hint("test a file whose topics have no `$share/GROUP/`"));
        }
        let mut client = self.broker.connect(Broker::passing_visit()).await?;
        client.subscribe(self.subscriber.filters()).await.map(|()| client)
    }
}

#[async_trait]
impl Source for Session {
    fn origin(&self) -> String {
        format!("mqtt://{}", self.broker.address())
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        self.subscriber.forget().await;
        let is_real = !inlet.is_preview();
        let mut client = if is_real { self.resume(inlet).await? } else { self.look_in().await? };
        loop {
            let arrived = client.receive(BATCH_BYTES).await?;
            let ids: Vec<_> = arrived.iter().filter_map(|publish| publish.packet_id).collect();
            let message = |it: Publish| Message { headers: headers_of(&it), ..Message::new(&*it.topic, it.payload) };
            let messages = arrived.into_iter().filter(|it| self.takes_retained || !it.retain).map(message);
            inlet.set_lag(ids.len() as u64);
            let received = self.subscriber.receive(messages.collect(), inlet).await?;
            inlet.set_lag(0);
            // A test's session is its own, and a broker stops sending to one that acknowledges nothing.
            ids.into_iter().try_for_each(|id| client.acknowledge(id))?;
            for (_, reply) in received.replies.into_iter().filter(|_| is_real) {
                client.post(weir_mqtt::publish(&reply.topic, reply.payload, QoS::AtMostOnce, false))?;
            }
        }
    }

    async fn reread(&self, message: Message, batch: &mut Batch) -> Result<()> {
        self.subscriber.reread(message, batch).await
    }

    /// Ends the session, or the broker would queue messages for it for ever.
    async fn remove(&self, inlet: &Inlet) -> Result<()> {
        let Some(Kept { client_id, .. }) = Kept::load(inlet).await? else { return Ok(()) };
        self.broker
            .connect(Connect { client_id: client_id.into(), ..Broker::passing_visit() })
            .await?
            .disconnect()
            .await
    }
}

//! The thread that owns the consumer, whose calls block. It takes every partition itself, and joins no group.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message as _, Offset};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use weir_core::{Error, ErrorKind, Result};
use weir_registry::is_framed;
use weir_sink::kafka::{Cluster, Guard};

use super::position::{Position, Start};
use crate::{Inlet, Message};

const MOST_MESSAGES: usize = 20_000;
const MOST_BYTES: usize = 4 << 20;
const IDLE_POLL: Duration = Duration::from_millis(100);
const COMMIT_EVERY: Duration = Duration::from_millis(500);
/// For a broker to answer, or a partition to have a leader that can be reached.
const PATIENCE: Duration = Duration::from_secs(5);

const CONSUMING: [(&str, &str); 11] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // The next attempt then says what was skipped.
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("queued.max.messages.kbytes", "16384"),
    ("queued.min.messages", "50000"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "200"),
    ("topic.metadata.refresh.interval.ms", "5000"),
    ("statistics.interval.ms", "1000"),
];

pub(super) struct Fetcher {
    pub cluster: Cluster,
    pub topic: String,
    pub group: String,
    pub start: Start,
    pub position: Position,
    pub inlet: Inlet,
    /// The thread ends when this is closed.
    pub fetched: mpsc::Sender<Result<Fetched>>,
    pub to_commit: watch::Receiver<Option<Position>>,
}

#[derive(Default)]
pub(super) struct Fetched {
    /// Each with its partition and offset.
    pub entries: Vec<(i32, i64, Entry)>,
    /// One allocation for all the payloads that need nothing else of their message.
    pub plain: Vec<u8>,
    bytes: usize,
    pub from: Position,
    pub to: Position,
}

pub(super) enum Entry {
    Plain(Range<usize>),
    Whole(Box<Message>),
}

impl Fetched {
    fn add(&mut self, message: &BorrowedMessage, is_mapped: bool) {
        let (partition, offset, payload) = (message.partition(), message.offset(), message.payload());
        self.bytes += payload.map_or(0, <[u8]>::len) + message.key_len();
        if let Some(payload) = payload.filter(|payload| !is_mapped && !is_framed(payload)) {
            self.entries.push((partition, offset, Entry::Plain(self.plain.len()..self.plain.len() + payload.len())));
            return self.plain.extend_from_slice(payload);
        }
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        let text = |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap_or_default()).into_owned();
        let whole = Message {
            key: message.key().map(Bytes::copy_from_slice),
            headers: headers.map(|header| (header.key.to_owned(), text(header.value))).collect(),
            time: message.timestamp().to_millis().and_then(|millis| millis.checked_mul(1000)),
            is_delete: payload.is_none(),
            ..Message::new(message.topic(), Bytes::copy_from_slice(payload.unwrap_or_default()))
        };
        self.bytes += whole.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        self.entries.push((partition, offset, Entry::Whole(whole.into())));
    }
}

impl Fetcher {
    pub fn run(mut self) {
        let settings = [&CONSUMING[..], &[("group.id", &self.group)]].concat();
        let consumer = self.cluster.connect::<BaseConsumer<Guard>>(&settings, Consumer::client);
        // Said before the consumer closes, which waits for brokers that may be gone.
        if let Err(error) = consumer.as_ref().map_err(Error::clone).and_then(|consumer| self.read(consumer)) {
            _ = self.fetched.blocking_send(Err(error));
        }
    }

    fn read(&mut self, consumer: &BaseConsumer<Guard>) -> Result<()> {
        self.assign(consumer)?;
        let (is_mapped, mut sent, mut committed_at) = (self.inlet.batch().is_mapped(), None, Instant::now());
        let mut led_at = Instant::now();
        while !self.fetched.is_closed() {
            let fetched = self.gather(consumer, is_mapped)?;
            if sent.as_ref() != Some(&self.position) {
                sent = Some(self.position.clone());
                _ = self.fetched.blocking_send(Ok(Fetched { to: self.position.clone(), ..fetched }));
            }
            if committed_at.elapsed() > COMMIT_EVERY && self.to_commit.has_changed().unwrap_or(false) {
                committed_at = Instant::now();
                if let Some(stored) = &*self.to_commit.borrow_and_update() {
                    let commit = stored.list(&self.topic).and_then(|list| consumer.commit(&list, CommitMode::Async));
                    commit.map_err(|error| consumer.context().explain(error))?;
                }
            }
            if let Some(error) = consumer.context().uncommitted.lock().take() {
                let message = format!("the group `{}` does not show how far Weir has read: {error}", self.group);
                self.inlet
                    .warn(Error::new(ErrorKind::Unavailable, message).hint("give `group` one that no other uses"));
            }
            let statistics = consumer.context().statistics.lock().take();
            if let Some(statistics) = statistics.and_then(|json| serde_json::from_slice(&json).ok()) {
                self.review(consumer, &statistics, &mut led_at)?;
            }
        }
        Ok(())
    }

    /// Asks in short turns, between which the client can report why nothing answers.
    fn ask<T>(&self, consumer: &BaseConsumer<Guard>, ask: impl Fn(Duration) -> KafkaResult<T>) -> Result<T> {
        let (start, guard) = (Instant::now(), consumer.context());
        loop {
            let error = match ask(Duration::from_secs(2)) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let deadline = Instant::now() + IDLE_POLL;
            while Instant::now() < deadline {
                consumer.poll(IDLE_POLL);
            }
            if guard.check().is_err() || start.elapsed() > PATIENCE || self.fetched.is_closed() {
                return Err(guard.explain(error));
            }
        }
    }

    fn partitions(&self, consumer: &BaseConsumer<Guard>) -> Result<i32> {
        let metadata = self.ask(consumer, |timeout| consumer.fetch_metadata(Some(&self.topic), timeout))?;
        match metadata.topics().first().map(|topic| (topic.error(), topic.partitions().len())) {
            Some((None, count @ 1..)) => Ok(count as i32),
            found => {
                let code = found.and_then(|(code, _)| code).map_or(RDKafkaErrorCode::UnknownTopic, Into::into);
                Err(Error::new(ErrorKind::Unavailable, format!("the topic `{}` cannot be read: {code}", self.topic)))
            }
        }
    }

    fn assign(&mut self, consumer: &BaseConsumer<Guard>) -> Result<()> {
        let held = |partition| {
            let ends = self.ask(consumer, |timeout| consumer.fetch_watermarks(&self.topic, partition, timeout));
            ends.map(|(low, high)| low..high)
        };
        let held = (0..self.partitions(consumer)?).map(held).collect::<Result<Vec<_>>>()?;
        let cluster = consumer.client().fetch_cluster_id(PATIENCE);
        let cluster = cluster.ok_or_else(|| consumer.context().explain("the cluster did not give its id"))?;
        let notes = self.position.settle(Some(cluster), &held, self.start).join("; ");
        let assigned = self.position.list(&self.topic).and_then(|list| consumer.assign(&list));
        assigned.map_err(|error| consumer.context().explain(error))?;
        self.inlet.connected();
        if !notes.is_empty() {
            tracing::warn!(tenant = self.inlet.tenant(), connector = self.inlet.name(), topic = self.topic, "{notes}");
            self.inlet.warn(Error::new(ErrorKind::Unavailable, notes));
        }
        Ok(())
    }

    /// Waits a moment for one message, and takes those that are there with it.
    fn gather(&mut self, consumer: &BaseConsumer<Guard>, is_mapped: bool) -> Result<Fetched> {
        use RDKafkaErrorCode::*;
        let (mut fetched, guard) = (Fetched { from: self.position.clone(), ..Fetched::default() }, consumer.context());
        while fetched.entries.len() < MOST_MESSAGES && fetched.bytes < MOST_BYTES {
            match consumer.poll(if fetched.entries.is_empty() { IDLE_POLL } else { Duration::ZERO }) {
                Some(Ok(message)) => {
                    fetched.add(&message, is_mapped);
                    self.position.pass(message.partition(), message.offset() + 1);
                }
                // The client tries other addresses and brokers, and `review` notices if that is not enough.
                Some(Err(KafkaError::MessageConsumption(AllBrokersDown | BrokerTransportFailure | Resolve))) | None => {
                    break;
                }
                Some(Err(error)) => return Err(guard.explain(error)),
            }
        }
        if fetched.entries.is_empty() {
            // The marks that end transactions have offsets too.
            for partition in consumer.position().map_err(|error| guard.explain(error))?.elements() {
                if let Offset::Offset(offset) = partition.offset() {
                    self.position.pass(partition.partition(), offset);
                }
            }
        }
        Ok(fetched)
    }

    /// Shows the lag, and fails where reading must begin anew. `led_at` is when all leaders were last within reach.
    fn review(&self, consumer: &BaseConsumer<Guard>, statistics: &Value, led_at: &mut Instant) -> Result<()> {
        let (partitions, offsets) = (&statistics["topics"][&self.topic]["partitions"], &self.position.offsets);
        if partitions.get(offsets.len().to_string()).is_some() {
            return Err(Error::new(ErrorKind::Unavailable, "the topic has gained partitions, which are read next"));
        }
        let known = || (0..offsets.len()).map(|partition| &partitions[partition.to_string()]);
        let waiting =
            |(partition, offset): (&Value, &i64)| u64::try_from(partition["ls_offset"].as_i64()? - offset).ok();
        self.inlet.set_lag(known().zip(offsets).filter_map(waiting).sum());
        let brokers = || statistics["brokers"].as_object().into_iter().flat_map(|brokers| brokers.values());
        if known().all(|partition| brokers().any(|it| it["nodeid"] == partition["leader"] && it["state"] == "UP")) {
            *led_at = Instant::now();
        }
        match led_at.elapsed() > PATIENCE {
            true => Err(consumer.context().explain("a partition's leader cannot be reached")),
            false => Ok(()),
        }
    }
}

//! Messages that reach Weir's own MQTT listener. They are written in the name of whoever sent them.

use std::sync::{Arc, Weak};

use serde_json::json;
use weir_core::{Error, ErrorKind, Result, clock};
use weir_mqtt::topic::STREAMS;
use weir_source::{Inlet, Message, Opened, Received, as_pushed};
use weir_stream::{Intake, Write};

use crate::Session;

const MOST_INTAKE_BYTES: usize = 16 << 20;

/// What became of one message.
#[derive(Debug, Clone, Default)]
pub enum Fate {
    #[default]
    Stored,
    /// Some of it is in quarantine, for this reason.
    Quarantined(String),
    /// No source takes its topic, so it is in `system.unrouted`.
    Unrouted,
    /// Not all that wanted it have it.
    Failed(Error),
}

#[derive(Debug, Default)]
pub struct Published {
    pub fates: Vec<Fate>,
    /// For the sender of the message of that number.
    pub replies: Vec<(usize, Message)>,
}

/// Messages with their numbers.
#[derive(Default)]
struct Group(Vec<usize>, Vec<Message>);

impl Group {
    fn add(&mut self, number: usize, message: Message) {
        self.0.push(number);
        self.1.push(message);
    }
}

impl Published {
    fn note(&mut self, numbers: &[usize], outcome: Result<Received>) {
        match outcome {
            Ok(Received { refusals, replies }) => {
                for (place, why) in refusals {
                    if let fate @ Fate::Stored = &mut self.fates[numbers[place]] {
                        *fate = Fate::Quarantined(why);
                    }
                }
                self.replies.extend(replies.into_iter().map(|(place, reply)| (numbers[place], reply)));
            }
            Err(error) => numbers.iter().for_each(|number| self.fates[*number] = Fate::Failed(error.clone())),
        }
    }
}

fn wants(source: &Opened, topic: &str) -> bool {
    source.subscriber().is_some_and(|subscriber| subscriber.wants(topic))
}

impl Session {
    /// Returns once all that could be stored are on disk. Those of one stream or source keep their order.
    pub async fn publish(&self, messages: Vec<Message>) -> Published {
        let mut published = Published { fates: vec![Fate::Stored; messages.len()], replies: Vec::new() };
        let (mut by_stream, mut unrouted) = (indexmap::IndexMap::<String, Group>::new(), Group::default());
        let mut by_source: Vec<_> = self.listening_sources().into_iter().map(|it| (it, Group::default())).collect();
        let mut by_test: Vec<_> = self.listening_tests().into_iter().map(|it| (it, Group::default())).collect();
        for (number, message) in messages.into_iter().enumerate() {
            if let Some(stream) = message.topic.strip_prefix(STREAMS) {
                let place = by_stream.get_index_of(stream);
                let place = place.unwrap_or_else(|| by_stream.insert_full(stream.to_owned(), Group::default()).0);
                by_stream[place].add(number, message);
                continue;
            }
            let tests = by_test.iter_mut().filter(|(test, _)| wants(test.source(), &message.topic));
            tests.for_each(|(_, group)| group.add(number, message.clone()));
            let mut takers: Vec<_> =
                by_source.iter_mut().filter(|((source, _), _)| wants(source, &message.topic)).collect();
            // It will come again, so those that run must not have it yet.
            if let Some(((source, _), _)) = takers.iter().find(|((_, is_paused), _)| *is_paused) {
                let paused = Error::new(ErrorKind::Unavailable, format!("`{}` is paused", source.connector.name));
                published.fates[number] = Fate::Failed(paused);
            } else if let Some((_, last)) = takers.pop() {
                takers.into_iter().for_each(|(_, other)| other.add(number, message.clone()));
                last.add(number, message);
            } else {
                unrouted.add(number, message);
            }
        }
        if !unrouted.0.is_empty() {
            let kept = self.keep_unrouted(&unrouted.1).await.map_or_else(Fate::Failed, |()| Fate::Unrouted);
            unrouted.0.iter().for_each(|number| published.fates[*number] = kept.clone());
        }

        let to_stream = async |(stream, Group(numbers, messages)): (String, Group)| {
            (numbers, self.push_messages(&stream, messages).await)
        };
        let to_source = async |((source, _), Group(numbers, messages)): ((Arc<Opened>, bool), Group)| {
            (numbers, source.inlet(Arc::new(self.clone())).receive(messages).await)
        };
        let sources = by_source.into_iter().filter(|(_, group)| !group.0.is_empty());
        let (of_streams, of_sources) = futures::join!(
            futures::future::join_all(by_stream.into_iter().map(to_stream)),
            futures::future::join_all(sources.map(to_source))
        );
        of_streams.into_iter().chain(of_sources).for_each(|(numbers, outcome)| published.note(&numbers, outcome));
        for (test, Group(_, messages)) in by_test.into_iter().filter(|(_, group)| !group.0.is_empty()) {
            _ = test.receive(messages).await.map_err(|error| test.warn(error));
        }
        published
    }

    /// MQTT 3.1.1 cannot refuse a message, and one that is not acknowledged holds up all behind it.
    async fn keep_unrouted(&self, messages: &[Message]) -> Result<()> {
        self.require(crate::Role::Producer)?;
        let row = |Message { topic, payload, .. }: &Message| {
            let text = str::from_utf8(payload).ok();
            json!({"topic": topic, "payload": text, "payload_hex": text.is_none().then(|| hex::encode(payload))})
        };
        let stream = self.system_stream("unrouted").await?;
        let rows = vec![crate::describe::batch_for(&stream, &messages.iter().map(row).collect::<Vec<_>>())?];
        stream.write(Write { rows, ..Write::default() }, &self.name, &[]).await.map(drop)
    }

    async fn push_messages(&self, stream: &str, messages: Vec<Message>) -> Result<Received> {
        self.may_push(stream)?;
        let (mut items, mut received, mut first) = (messages.into_iter().map(as_pushed), Received::default(), 0);
        while items.len() > 0 {
            // Each is decompressed only when its turn comes.
            let (mut intake, mut bytes) = (Intake::default(), 0);
            while bytes < MOST_INTAKE_BYTES
                && let Some(item) = items.next()
            {
                bytes += item.content.bytes();
                intake.items.push(item);
            }
            let refusals = self.take_in(stream, &intake).await?.wait().await?.refusals;
            received.refusals.extend(refusals.into_iter().map(|(item, why)| (first + item, why)));
            first += intake.items.len();
        }
        Ok(received)
    }

    /// Those that this session may write to, each with whether it is paused. To a sender, the others are not there.
    fn listening_sources(&self) -> Vec<(Arc<Opened>, bool)> {
        let tasks = self.tenant.inbound.tasks.read();
        let opened = tasks.values().filter_map(|task| Some((task.opened.clone().ok()?, task.running.is_none())));
        opened.filter(|(source, _)| self.may_feed(source)).collect()
    }

    fn listening_tests(&self) -> Vec<Arc<Inlet>> {
        let mut tests = self.tenant.inbound.tests.lock();
        tests.retain(|test| test.strong_count() > 0);
        tests.iter().filter_map(Weak::upgrade).filter(|test| self.may_feed(test.source())).collect()
    }

    fn may_feed(&self, source: &Opened) -> bool {
        // A partner could otherwise change what another's aliases mean.
        let is_open =
            source.subscriber().is_some_and(|it| !it.has_memory() || self.require(crate::Role::Producer).is_ok());
        is_open && self.may_push(&source.connector.stream).is_ok()
    }

    /// The retained messages by which sources say that they are there.
    pub fn presences(&self) -> Vec<Message> {
        let sources = self.listening_sources().into_iter();
        sources.filter_map(|(it, is_paused)| it.subscriber()?.presence(!is_paused, clock::now_micros())).collect()
    }
}

//! A Kafka topic that gets a message for each change, under the record's key, and a tombstone for each deletion.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};
use serde::Deserialize;
use tokio::sync::oneshot;
use weir_core::{Context, Error, Result};
use weir_format::Renderer;
use weir_registry::{Kind, Writer};
use weir_stream::Definition;

use super::{Appetite, Batch, Content, Failure, Outlet, Parcel};
use crate::kafka::{Cluster, Guard, Sasl, check_topic};
use crate::{OpenRegistry, Registry, Tls, Vault};

const PRODUCING: [(&str, &str); 5] = [
    ("enable.idempotence", "true"),
    // As Java's producers do, so that a key has the same partition whoever writes it.
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("topic.metadata.propagation.max.ms", "5000"),
    // The broker's limit decides.
    ("message.max.bytes", "20000000"),
];

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    brokers: Vec<String>,
    pub topic: String,
    #[serde(default)]
    tls: Tls,
    sasl: Option<Sasl>,
    #[serde(default)]
    format: Format,
    registry: Option<Registry>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Avro,
    Protobuf,
}

type Encode = Box<dyn Fn(&str) -> Result<Vec<u8>> + Send + Sync>;

struct Topic {
    name: String,
    cluster: Cluster,
    registry: Option<(OpenRegistry, Kind)>,
    timeout: Duration,
    encoding: Option<(Arc<Definition>, Encode)>,
    producer: Option<Connected>,
}

/// Closing a producer takes a while, so that is done on a thread of its own.
struct Connected {
    producer: ThreadedProducer<Guard>,
    _in_use: std::sync::mpsc::Sender<()>,
}

impl Connected {
    fn to(cluster: &Cluster, timeout: Duration) -> Result<Self> {
        // Below the connector's own timeout, which could not say why.
        let timeout = (timeout.as_millis() * 2 / 3).max(100).to_string();
        let settings = [&PRODUCING[..], &[("message.timeout.ms", &timeout)]].concat();
        let producer: ThreadedProducer<Guard> = cluster.connect(&settings, Producer::client)?;
        let (last, (in_use, until_dropped)) = (producer.clone(), std::sync::mpsc::channel());
        let closer = std::thread::Builder::new().name("weir-kafka-sink".to_owned());
        closer.spawn(move || (until_dropped.recv(), drop(last))).context("starting a thread")?;
        Ok(Self { producer, _in_use: in_use })
    }
}

impl Settings {
    pub fn open(&self, vault: &mut Vault, timeout: Duration) -> Result<Box<dyn Outlet>> {
        check_topic(&self.topic)?;
        if self.registry.is_none() && self.format != Format::Json {
            return Err(Error::invalid("Avro and Protobuf need a schema registry")
                .hint("write `registry: weir` for the tenant's own, or `registry: {url: URL}`"));
        }
        let kind = [Kind::Json, Kind::Avro, Kind::Protobuf][self.format as usize];
        Ok(Box::new(Topic {
            name: self.topic.clone(),
            cluster: Cluster::open(&self.brokers, &self.tls, self.sasl.as_ref(), vault)?,
            registry: self.registry.as_ref().map(|registry| registry.open(vault)).transpose()?.map(|it| (it, kind)),
            timeout,
            encoding: None,
            producer: None,
        }))
    }
}

impl Topic {
    /// Registers the contract's schema when it is new.
    async fn encoding(&mut self, batch: &Batch) -> Result<&Encode> {
        let (definition, object) = (&batch.changes.definition, batch.changes.object());
        let encode: Encode = match (self.encoding.take(), &self.registry) {
            (Some((known, encode)), _) if Arc::ptr_eq(&known, definition) => encode,
            (_, None) => Box::new(weir_registry::plain_json(object)),
            (_, Some((registry, kind))) => {
                let (registry, subject) = (registry.or_own(&batch.registry), format!("{}-value", self.name));
                let writer = Writer::open(&*registry, &subject, &definition.contract, &object.name, *kind).await?;
                Box::new(move |record| writer.framed(record))
            }
        };
        Ok(&self.encoding.insert((definition.clone(), encode)).1)
    }
}

/// One property's value as text, or several as a JSON object. With no key, the id of the change that added the row.
fn keys(batch @ Batch { changes, .. }: &Batch) -> Result<Vec<String>> {
    let key = changes.declared()?.project(&changes.object().key).context("reading keys")?;
    let renderer = if let [only] = key.columns() { Renderer::new(only)? } else { Renderer::of_rows(&key)? };
    let key_of = |(row, superseded): (usize, Option<_>)| match key.num_columns() {
        0 => batch.id_of(superseded.unwrap_or(changes.positions[row])),
        _ => renderer.text(row).unwrap_or_default(),
    };
    Ok(changes.superseded().into_iter().enumerate().map(key_of).collect())
}

#[async_trait]
impl Outlet for Topic {
    fn appetite(&self) -> Appetite {
        Appetite { most_changes: 10_000, pace: Duration::from_millis(20) }
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let Content::Batch(batch) = &parcel.content else {
            return Err(Error::invalid("a topic takes no alerts").into());
        };
        let (encode, ops) = (self.encoding(batch).await?, batch.changes.ops());
        let value = |(record, op): (&String, &&str)| (*op != "delete").then(|| encode(record)).transpose();
        let values = batch.records()?.iter().zip(&ops).map(value).collect::<Result<Vec<_>>>();
        let values = values.map_err(|error| Failure { is_refusal: true, ..error.into() })?;

        // Taken, so that what a failed attempt left in its queue is never sent after the next one.
        let connected = self.producer.take().map_or_else(|| Connected::to(&self.cluster, self.timeout), Ok)?;
        let (producer, mut outcomes) = (&connected.producer, Vec::new());
        let failure = |error: KafkaError| {
            use RDKafkaErrorCode::*;
            let is_refusal =
                matches!(error.rdkafka_error_code(), Some(MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord));
            Failure { is_refusal, ..producer.context().explain(error).into() }
        };
        for (row, (key, value)) in keys(batch)?.iter().zip(&values).enumerate() {
            let (id, (sender, outcome)) = (batch.id_of(batch.changes.positions[row]), oneshot::channel());
            let headers = [("weir-id", id.as_str()), ("weir-op", ops[row])].into_iter();
            let headers =
                headers.fold(OwnedHeaders::new(), |all, (key, it)| all.insert(Header { key, value: Some(it) }));
            let record = BaseRecord::with_opaque_to(&self.name, Box::new(sender)).key(key).headers(headers);
            producer.send(BaseRecord { payload: value.as_ref(), ..record }).map_err(|(error, _)| failure(error))?;
            outcomes.push(outcome);
        }
        for outcome in outcomes {
            outcome.await.context("waiting for the broker")?.map_err(failure)?;
        }
        self.producer = Some(connected);
        Ok(None)
    }
}

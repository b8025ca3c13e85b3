//! A Kafka topic. Its offsets are part of Weir's commit, and the group is told of them only afterwards.

mod fetcher;
mod position;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;
use tokio::sync::{Mutex, mpsc, watch};
use weir_core::{Context, Error, Result};
use weir_registry::{Reader, is_framed};
use weir_sink::kafka::{Cluster, Sasl, check_topic};
use weir_sink::{OpenRegistry, Registry, Tls, Vault};

use self::fetcher::{Entry, Fetcher};
use self::position::{Position, Start};
use crate::{Batch, Durable, Inlet, Message, Source};

const MOST_DECODED_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    brokers: Vec<String>,
    topic: String,
    #[serde(default)]
    tls: Tls,
    sasl: Option<Sasl>,
    registry: Option<Registry>,
    group: Option<String>,
    #[serde(default)]
    start: Start,
}

struct Topic {
    settings: Settings,
    cluster: Cluster,
    /// With none, no framed message is read: the same id is another schema in each registry.
    registry: Option<OpenRegistry>,
    reader: Mutex<Option<Reader>>,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        check_topic(&self.topic)?;
        Ok(Box::new(Topic {
            settings: self.clone(),
            cluster: Cluster::open(&self.brokers, &self.tls, self.sasl.as_ref(), vault)?,
            registry: self.registry.as_ref().map(|registry| registry.open(vault)).transpose()?,
            reader: Mutex::default(),
        }))
    }
}

#[async_trait]
impl Source for Topic {
    /// Without the brokers, which come and go. The cursor names the cluster.
    fn origin(&self) -> String {
        format!("kafka:{}", self.settings.topic)
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        let ((fetched, mut batches), (stored, to_commit)) = (mpsc::channel(1), watch::channel(None));
        let own_group = || format!("weir-{}-{}", inlet.tenant(), inlet.name());
        let fetcher = Fetcher {
            cluster: self.cluster.clone(),
            topic: self.settings.topic.clone(),
            group: self.settings.group.clone().unwrap_or_else(own_group),
            start: self.settings.start,
            position: inlet.cursor().await?.map_or(Ok(Position::default()), |cursor| cursor.parse())?,
            inlet: inlet.clone(),
            fetched,
            to_commit,
        };
        std::thread::Builder::new()
            .name("weir-kafka".to_owned())
            .spawn(|| fetcher.run())
            .context("starting a thread")?;

        // The next batch is judged while the last ones are on their way to disk.
        let (queued, mut commits) = mpsc::channel::<(Durable, Position)>(4);
        let queue = async |mut batch: Batch, position: Position| {
            batch.cursor(position.to_string());
            _ = queued.send((inlet.queue(batch).await?, position)).await;
            Ok::<_, Error>(())
        };
        let take = async {
            while let Some(fetched) = batches.recv().await {
                let (fetched, mut batch) = (fetched?, inlet.batch());
                let (plain, mut reached) = (Bytes::from(fetched.plain), fetched.from);
                for (partition, offset, entry) in fetched.entries {
                    // Small messages can decode to large records.
                    if batch.bytes() > MOST_DECODED_BYTES {
                        queue(std::mem::replace(&mut batch, inlet.batch()), reached.clone()).await?;
                    }
                    reached.pass(partition, offset + 1);
                    match entry {
                        Entry::Plain(range) => batch.json(plain.slice(range)),
                        Entry::Whole(message) => self.reread(*message, &mut batch).await?,
                    }
                }
                queue(batch, fetched.to).await?;
            }
            Ok(())
        };
        let confirm = async {
            while let Some((commit, position)) = commits.recv().await {
                commit.wait().await?;
                stored.send_replace(Some(position).filter(|_| !inlet.is_preview()));
            }
            Ok(())
        };
        tokio::select! { ended = take => ended, ended = confirm => ended }
    }

    /// Fails only while the registry cannot be asked.
    async fn reread(&self, mut message: Message, batch: &mut Batch) -> Result<()> {
        let needs_key = message.is_delete || batch.is_mapped();
        let mut key = None;
        // A key that is a binary number also starts with a zero, and stays as it is.
        if let Some(framed) = message.key.as_ref().filter(|key| needs_key && is_framed(key)) {
            match self.json(framed, batch).await? {
                Ok(json) => key = Some(serde_json::from_str::<String>(&json).unwrap_or(json).into()),
                Err(error) if message.is_delete => {
                    batch.unreadable(message, format!("its key: {error}"));
                    return Ok(());
                }
                Err(_) => {}
            }
        }
        if is_framed(&message.payload) {
            match self.json(&message.payload, batch).await? {
                Ok(json) => message.payload = json.into(),
                Err(error) => {
                    batch.unreadable(message, error.message);
                    return Ok(());
                }
            }
        }
        batch.message(Message { key: key.or(message.key), ..message });
        Ok(())
    }
}

impl Topic {
    async fn json(&self, framed: &[u8], batch: &Batch) -> Result<Result<String>> {
        let Some(registry) = &self.registry else {
            return Ok(Err(Error::invalid("it names a schema by its id, and the connector has no `registry`")));
        };
        self.reader.lock().await.get_or_insert_with(|| Reader::new(registry.or_own(&batch.registry))).json(framed).await
    }
}

//! Sources whose messages come by MQTT: from a broker, or else from Weir's own listener.

mod session;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use weir_core::{Error, Result};
use weir_mqtt::topic;
use weir_sink::{BrokerSettings, Vault};

use self::session::Session;
use crate::{Batch, Inlet, Message, Source};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(flatten)]
    broker: BrokerSettings,
    topics: Vec<String>,
    #[serde(default)]
    retained: bool,
}

/// What a source makes of MQTT messages, whichever way they came.
#[async_trait]
pub trait Subscriber: Send + Sync {
    fn filters(&self) -> &[String];

    /// Returns once they are on disk.
    async fn receive(&self, messages: Vec<Message>, inlet: &Inlet) -> Result<Received>;

    /// As `Source::reread`.
    async fn reread(&self, message: Message, batch: &mut Batch) -> Result<()> {
        batch.message(message);
        Ok(())
    }

    /// Messages may have been missed.
    async fn forget(&self) {}

    /// Whether one sender's messages decide how another's are read.
    fn has_memory(&self) -> bool {
        false
    }

    /// The retained message that says whether it is there.
    fn presence(&self, _is_online: bool, _since: i64) -> Option<Message> {
        None
    }

    fn wants(&self, topic: &str) -> bool {
        self.filters().iter().any(|filter| topic::matches(filter, topic))
    }
}

/// Each with the number of the message that it is about.
#[derive(Debug, Default)]
pub struct Received {
    /// Why something of it went to quarantine.
    pub refusals: Vec<(usize, String)>,
    /// To publish at QoS 0.
    pub replies: Vec<(usize, Message)>,
}

struct Plain(Vec<String>);

#[async_trait]
impl Subscriber for Plain {
    fn filters(&self) -> &[String] {
        &self.0
    }

    async fn receive(&self, messages: Vec<Message>, inlet: &Inlet) -> Result<Received> {
        let mut batch = inlet.batch();
        messages.into_iter().for_each(|message| batch.message(message));
        Ok(Received { refusals: inlet.queue(batch).await?.taking().await?.refusals, replies: Vec::new() })
    }
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        open(&self.broker, Arc::new(Plain(self.topics.clone())), self.retained, vault)
    }
}

pub(crate) fn open(
    broker: &BrokerSettings,
    subscriber: Arc<dyn Subscriber>,
    takes_retained: bool,
    vault: &mut Vault,
) -> Result<Box<dyn Source>> {
    let filters = subscriber.filters();
    filters.iter().try_for_each(|filter| topic::check_filter(filter))?;
    let mut pairs =
        filters.iter().enumerate().flat_map(|(at, one)| filters[..at].iter().map(move |other| (other, one)));
    if let Some((one, other)) = pairs.find(|(one, other)| topic::overlap(one, other)) {
        return Err(Error::invalid(format!("`{one}` and `{other}` overlap, so a message could come twice")));
    }
    match broker.open(vault)? {
        _ if filters.is_empty() => Err(Error::invalid("it subscribes to nothing")),
        Some(broker) => Ok(Box::new(Session::new(broker, subscriber, takes_retained))),
        None if filters.iter().any(|filter| filter.starts_with(topic::STREAMS)) => {
            Err(Error::invalid("on Weir's own listener, topics below `weir/` name streams, and reach no source"))
        }
        None => Ok(Box::new(Listening(subscriber))),
    }
}

/// The listener brings it its messages.
struct Listening(Arc<dyn Subscriber>);

#[async_trait]
impl Source for Listening {
    fn origin(&self) -> String {
        "Weir's MQTT listener".to_owned()
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        if !inlet.host().listens_to_mqtt() {
            return Err(Error::invalid("the server has no MQTT listener")
                .hint("start it with --mqtt ADDR, or give the connector a broker's `host`"));
        }
        inlet.connected();
        std::future::pending().await
    }

    async fn reread(&self, message: Message, batch: &mut Batch) -> Result<()> {
        self.0.reread(message, batch).await
    }

    fn subscriber(&self) -> Option<&dyn Subscriber> {
        Some(&*self.0)
    }
}

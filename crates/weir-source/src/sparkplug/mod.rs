//! Sparkplug B, as a host application that only listens and asks for births.

mod births;
mod node;
mod payload;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use prost::Message as _;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use weir_core::{Context, Error, Result, clock, text};
use weir_mqtt::topic;
use weir_sink::{BrokerSettings, Vault};

use self::births::{Birth, Reader};
use self::node::{Address, Devices, Kind, Node};
use self::payload::{BOOLEAN, Held, Metric, Payload};
use crate::mqtt::{self, Received, Subscriber};
use crate::{Batch, Inlet, Message, Source};

pub const NAMESPACE: &str = "spBv1.0/";
const MOST_NODES: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(flatten)]
    broker: BrokerSettings,
    #[serde(default)]
    groups: Vec<String>,
    /// The id of the primary host that edge nodes wait for.
    host_id: Option<String>,
}

struct Sparkplug {
    filters: Vec<String>,
    host_id: Option<String>,
    /// By id. It is held until a batch is on disk, so that batches are read in the order in which they are stored.
    nodes: Mutex<HashMap<String, Node>>,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        if let Some(odd) = self.groups.iter().chain(&self.host_id).find(|id| !topic::is_name(id) || id.contains('/')) {
            return Err(Error::invalid(format!("`{}` is not a Sparkplug id", text::clipped(odd)))
                .hint("an id has no `/`, `+` or `#`; leave `groups` out to take them all"));
        }
        let filters = match self.groups.is_empty() {
            true => vec![format!("{NAMESPACE}#")],
            false => self.groups.iter().map(|group| format!("{NAMESPACE}{group}/#")).collect(),
        };
        let sparkplug = Sparkplug { filters, host_id: self.host_id.clone(), nodes: Mutex::default() };
        mqtt::open(&self.broker, Arc::new(sparkplug), false, vault)
    }
}

fn decode(message: &Message) -> Result<Option<(Address<'_>, Payload)>, String> {
    let Some(address) = Address::of(&message.topic)? else { return Ok(None) };
    match Payload::decode(&message.payload[..]).map_err(|error| format!("it is not Sparkplug B: {error}"))? {
        Payload { body: Some(body), .. } if !body.is_empty() => {
            Err("it has a `body`, as a compressed payload does; turn compression off at the node".to_owned())
        }
        payload => Ok(Some((address, payload))),
    }
}

fn rebirth_request(Address { group, node, .. }: &Address) -> Message {
    let (name, timestamp) = (Some("Node Control/Rebirth".to_owned()), Some(clock::now_micros() as u64 / 1000));
    let metric = Metric { name, timestamp, datatype: BOOLEAN, value: Some(Held::Boolean(true)), ..Metric::default() };
    let payload = Payload { timestamp, metrics: vec![metric], ..Payload::default() };
    Message::new(format!("{NAMESPACE}{group}/NCMD/{node}"), payload.encode_to_vec().into())
}

impl Sparkplug {
    async fn read(nodes: &mut HashMap<String, Node>, messages: Vec<Message>, inlet: &Inlet) -> Result<Received> {
        let (mut batch, mut received, mut devices) = (inlet.batch(), Received::default(), Devices::default());
        let (mut heard, mut senders) = (BTreeSet::new(), Vec::new());
        for (number, message) in messages.iter().enumerate() {
            let readings = match decode(message) {
                Ok(Some((address, payload))) => {
                    let id = address.id_of("");
                    if !nodes.contains_key(&id) && nodes.len() < MOST_NODES {
                        let kept = inlet.cursor_of(&id).await?.and_then(|text| serde_json::from_str(&text).ok());
                        nodes.insert(id.clone(), Node::new(kept.unwrap_or_default()));
                    }
                    let node = nodes.get_mut(&id).ok_or_else(|| format!("there are over {MOST_NODES} nodes"));
                    node.and_then(|node| {
                        let readings =
                            node.take((&address, &message.topic), &payload, clock::now_micros(), &mut devices);
                        received.replies.extend(node.is_to_be_asked().then(|| (number, rebirth_request(&address))));
                        heard.extend(node.is_kept_changed.then_some(id));
                        readings
                    })
                }
                other => other.map(|_| Vec::new()),
            };
            match readings {
                Ok(readings) => readings.into_iter().for_each(|reading| batch.message(reading)),
                Err(why) => batch.unreadable(message.clone(), why),
            }
            senders.resize(batch.len(), number);
        }
        for id in heard {
            let Some(node) = nodes.get_mut(&id) else { continue };
            batch.cursor_of(&id, serde_json::to_string(&node.kept).context("keeping a node's births")?);
            node.is_kept_changed = false;
        }
        // First, since a record may need its entity for context.
        inlet.describe(devices.0.into_values().collect()).await?;
        let refusals = inlet.queue(batch).await?.taking().await?.refusals;
        Ok(Received { refusals: refusals.into_iter().map(|(item, why)| (senders[item], why)).collect(), ..received })
    }
}

#[async_trait]
impl Subscriber for Sparkplug {
    fn filters(&self) -> &[String] {
        &self.filters
    }

    async fn receive(&self, messages: Vec<Message>, inlet: &Inlet) -> Result<Received> {
        let mut nodes = self.nodes.lock().await;
        // What was learnt from messages that were not stored is not to be relied on.
        Self::read(&mut nodes, messages, inlet).await.inspect_err(|_| nodes.clear())
    }

    async fn reread(&self, message: Message, batch: &mut Batch) -> Result<()> {
        let Some((address, payload)) = decode(&message).map_err(Error::invalid)? else { return Ok(()) };
        let (nodes, at) = (self.nodes.lock().await, batch.received_at());
        let own = (address.kind == Kind::Birth).then(|| Birth::of(&payload)).transpose().map_err(Error::invalid)?;
        let birth = own.as_ref().or_else(|| nodes.get(&address.id_of(""))?.birth_at(address.device, at));
        let readings = Reader::read(&payload, birth, (&address.id_of(address.device), &message.topic), at);
        readings.map_err(Error::invalid)?.into_iter().for_each(|reading| batch.message(reading));
        Ok(())
    }

    async fn forget(&self) {
        self.nodes.lock().await.clear();
    }

    fn has_memory(&self) -> bool {
        true
    }

    fn presence(&self, is_online: bool, since: i64) -> Option<Message> {
        let state = json!({"online": is_online, "timestamp": since / 1000}).to_string();
        Some(Message::new(format!("{NAMESPACE}STATE/{}", self.host_id.as_ref()?), state.into()))
    }
}

//! A source's message, and how quarantine keeps it: the payload as `_raw`, and the rest in `_framing`.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_format::Framing;

use super::{Content, Flag, Item};
use crate::quarantine::Refused;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    #[serde(skip)]
    pub payload: Bytes,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub topic: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Bytes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// The protocol's own timestamp.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
    /// Its records end their keys.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_delete: bool,
    /// For each of its records.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Envelope {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connector: Option<String>,
    #[serde(flatten)]
    pub message: Message,
    /// What the mapping made of it, unless that is the payload itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unreadable: bool,
}

impl Message {
    pub fn new(topic: impl Into<String>, payload: Bytes) -> Self {
        Self { topic: topic.into(), payload, ..Self::default() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

impl Envelope {
    pub fn of(framing: &Framing) -> Option<Self> {
        Self::deserialize(framing.message.as_deref()?).ok()
    }

    fn framing(&self) -> Framing {
        Framing { message: serde_json::to_value(self).ok().map(Box::new), ..Framing::default() }
    }
}

pub(crate) fn topic_in(framing: &Framing) -> Option<&str> {
    framing.message.as_ref()?["topic"].as_str()
}

pub(crate) fn record_in(framing: &Framing) -> Option<&str> {
    framing.message.as_ref()?["record"].as_str()
}

pub(super) fn of_unreadable(Item { content, message }: &Item, connector: Option<&str>) -> (Bytes, Framing) {
    let message = match (message, content) {
        (Some(message), _) => (**message).clone(),
        (None, Content::Json(body) | Content::Mapped(body)) => Message::new("", body.clone()),
        (None, Content::Body(push)) => Message {
            headers: Vec::from_iter(push.format.media_type().map(|it| ("content-type".to_owned(), it.to_owned()))),
            ..Message::new(push.source.clone().unwrap_or_default(), push.body.clone())
        },
        (None, Content::Rows(_) | Content::Unreadable(_)) => Message::default(),
    };
    let (connector, is_unreadable) = (connector.map(str::to_owned), true);
    (message.payload.clone(), Envelope { connector, message, record: None, is_unreadable }.framing())
}

/// Keeps a rejected record as the message that it was made from, so that a mended mapping can make it anew.
pub(super) fn wrap(refused: &mut Refused, item: &Item, connector: Option<&str>) {
    let is_plain_json = refused.framing == Framing::default();
    let Some((message, connector)) = item.message.as_ref().zip(connector).filter(|_| is_plain_json) else { return };
    let raw = std::mem::replace(&mut refused.raw, message.payload.clone());
    let record = (raw != refused.raw).then(|| String::from_utf8_lossy(&raw).into_owned());
    let (connector, message) = (Some(connector.to_owned()), (**message).clone());
    refused.framing = Envelope { connector, message, record, is_unreadable: false }.framing();
}

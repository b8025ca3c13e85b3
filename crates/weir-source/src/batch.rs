//! What a source has read, on its way to one commit.

use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use bytes::Bytes;
use weir_contract::Mode;
use weir_stream::{Content, Definition, Item, Message, Push};

use crate::mapping::{Mapping, Setting};

/// Its items keep their order.
pub struct Batch {
    mapping: Option<Arc<Mapping>>,
    definition: Option<Arc<Definition>>,
    received_at: i64,
    /// The tenant's own schema registry.
    pub registry: Arc<dyn weir_registry::Endpoint>,
    pub(crate) items: Vec<Item>,
    /// By part.
    pub(crate) cursors: Vec<(String, String)>,
    /// For `Inlet::have_seen`.
    pub(crate) seen: Vec<u128>,
    bytes: usize,
}

impl Batch {
    pub(crate) fn new(
        mapping: Option<Arc<Mapping>>,
        definition: Option<Arc<Definition>>,
        received_at: i64,
        host: &dyn crate::Host,
    ) -> Self {
        Self {
            mapping,
            definition,
            received_at,
            registry: host.registry(),
            items: Vec::new(),
            cursors: Vec::new(),
            seen: Vec::new(),
            bytes: 0,
        }
    }

    /// Whether the connector has a mapping, which only `message` applies.
    pub fn is_mapped(&self) -> bool {
        self.mapping.is_some()
    }

    /// With no mapping, the payload is JSON as a push takes it.
    pub fn message(&mut self, mut message: Message) {
        static PLAIN: LazyLock<Mapping> = LazyLock::new(Mapping::default);
        let object = self.definition.as_ref().map(|it| &it.gate.object);
        let content = match self.mapping.as_deref().or(message.is_delete.then(|| &*PLAIN)) {
            None if is_binary(&message.payload) => Content::Unreadable("it is not JSON, nor text in UTF-8".to_owned()),
            None => Content::Json(message.payload.clone()),
            Some(mapping) => {
                let sole_key = object.filter(|it| it.key.len() == 1).map(|it| it.properties[it.key[0]].name.as_str());
                let takes_deletes = object.is_none_or(|it| it.settings.mode == Mode::Upsert);
                let content =
                    mapping.apply(&message, &Setting { received_at: self.received_at, sole_key, takes_deletes });
                message.flags.iter_mut().for_each(|flag| mapping.rename(&mut flag.property));
                content.unwrap_or_else(Content::Unreadable)
            }
        };
        // The time of receipt may be part of a key, so no two messages have the same.
        self.received_at += 1;
        self.add(Item { content, message: Some(message.into()) });
    }

    /// Records in JSON that have the contract's shape.
    pub fn json(&mut self, body: Bytes) {
        self.add(Content::Json(body).into());
    }

    /// A file, or a part of one, that has the contract's shape.
    pub fn body(&mut self, push: Push) {
        self.add(Content::Body(push.into()).into());
    }

    /// Columns are found by name. In an upsert stream, `_op` can say `delete`.
    pub fn rows(&mut self, rows: RecordBatch) {
        self.add(Content::Rows(rows).into());
    }

    /// It goes to quarantine, and a replay gives it to `Source::reread`.
    pub fn unreadable(&mut self, message: Message, why: String) {
        self.add(Item { content: Content::Unreadable(why), message: Some(message.into()) });
    }

    pub(crate) fn add(&mut self, item: Item) {
        self.bytes += item.content.bytes().max(item.message.as_ref().map_or(0, |it| it.payload.len()));
        self.items.push(item);
    }

    pub fn cursor(&mut self, cursor: String) {
        self.cursor_of("", cursor);
    }

    /// Cursors are never removed, so a source has few.
    pub fn cursor_of(&mut self, part: &str, cursor: String) {
        self.cursors.retain(|(own, _)| own != part);
        self.cursors.push((part.to_owned(), cursor));
    }

    /// When its messages reached Weir.
    pub fn received_at(&self) -> i64 {
        self.received_at
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// JSON in the contract's encoding still starts with a bracket or a byte order mark.
fn is_binary(payload: &[u8]) -> bool {
    let may_be_json = matches!(payload.trim_ascii_start(), [b'{' | b'[', ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    !may_be_json && str::from_utf8(payload).is_err()
}

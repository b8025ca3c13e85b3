//! Where changes are kept, and what one looks like there.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use weir_core::{Context, Error, ErrorKind, Result};

use crate::name::shared_list;
use crate::{Change, Name, Op};

/// A change as one row. Lists of names have spaces between them.
#[derive(Debug, Clone, Default)]
pub struct Record {
    /// Its place in the journal, which is known once it is read back.
    pub offset: u64,
    pub serial: u64,
    pub id: Arc<str>,
    pub types: String,
    pub scopes: String,
    pub op: String,
    pub at: i64,
    /// The earliest and the latest `observedAt` among its attributes.
    pub observed: Option<(i64, i64)>,
    /// As JSON.
    pub attributes: String,
    pub instance: Option<Arc<str>>,
    pub producer: Arc<str>,
    /// The subscriptions that are to be told. They are matched before the commit, so this is also their outbox.
    pub subscribers: Option<String>,
    /// For them: the entity before the change, as JSON.
    pub before: Option<String>,
}

/// Oldest first, a few at a time.
pub type Records = BoxStream<'static, Result<Vec<Record>>>;

/// A consumer's name, and how far it has come.
pub type Mark = (String, String);

/// A sequence of records whose offsets count up from 0.
#[async_trait]
pub trait Journal: Send + Sync {
    /// All or none, and durable on return.
    async fn append(&self, records: &[Record], marks: Vec<Mark>) -> Result<()>;

    /// The last that was appended under this name.
    fn mark(&self, name: &str) -> Option<String>;

    /// The offset after the last durable record.
    fn end(&self) -> u64;

    /// The records from an offset on, or just those for one subscriber; and the offset that they reach.
    async fn read(&self, from: u64, subscriber: Option<&str>) -> Result<(Records, u64)>;

    /// These entities' records, in any order. Those that only set attributes observed at other times may be left out.
    async fn history(&self, ids: &[Arc<str>], observed: Option<Range<i64>>) -> Result<Vec<Record>>;
}

impl Record {
    pub(crate) fn of(change: &Change, producer: Arc<str>) -> Result<Self> {
        let times = || change.attributes.iter().filter_map(|it| Some(it.observed_at?.micros));
        Ok(Self {
            serial: change.serial,
            id: change.id.clone(),
            types: change.types.join(" "),
            scopes: change.scopes.join(" "),
            op: change.op.name().to_owned(),
            at: change.at,
            observed: times().min().zip(times().max()),
            attributes: readable(serde_json::to_string(&change.attributes).context("encoding a change")?)?,
            instance: change.instance.clone(),
            producer,
            offset: 0,
            subscribers: None,
            before: None,
        })
    }

    pub fn change(&self) -> Result<Change> {
        let names = |list: &str| shared_list(list.split(' ').filter(|name| !name.is_empty()).map(Name::from).collect());
        let unknown = || Error::new(ErrorKind::Damaged, format!("`{}` is not a change to an entity", self.op));
        Ok(Change {
            op: Op::named(&self.op).ok_or_else(unknown)?,
            serial: self.serial,
            id: self.id.clone(),
            types: names(&self.types),
            scopes: names(&self.scopes),
            attributes: serde_json::from_str(&self.attributes).or_kind(ErrorKind::Damaged, "reading a change")?,
            at: self.at,
            instance: self.instance.clone(),
        })
    }
}

/// A change that could not be read back would stop every later start. The parser has a limit of 128 levels, some of
/// which go to the entity around the attributes, and a key that it reserves.
fn readable(attributes: String) -> Result<String> {
    if attributes.matches(['[', '{']).nth(100).is_some() || attributes.contains("$serde_json") {
        serde_json::from_str::<serde_json::Value>(&format!("[[{attributes}]]"))
            .or_invalid("a value cannot be stored")?;
    }
    Ok(attributes)
}

//! Confluent's framing: a zero byte, the schema's id in four bytes, and the value.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_contract::{Contract, Type};
use weir_core::{Context, Error, ErrorKind, Result};

use crate::rendered::{Rendered, record_type};
use crate::schema::{Kind, Referenced, Schema};
use crate::{Endpoint, client, contracts, plain_json};

const MOST_REMEMBERED: usize = 1000;
/// How long an id stays unknown without the registry being asked again.
const PATIENCE: Duration = Duration::from_secs(5);

/// No JSON text in UTF-8 starts as a frame does.
pub fn is_framed(message: &[u8]) -> bool {
    message.first() == Some(&0)
}

pub struct Reader {
    endpoint: Arc<dyn Endpoint>,
    schemas: HashMap<u32, Result<Schema, (Error, Instant)>>,
}

impl Reader {
    pub fn new(endpoint: Arc<dyn Endpoint>) -> Self {
        Self { endpoint, schemas: HashMap::new() }
    }

    /// The outer error is the registry's, and the message should be tried again. The inner one is the message's.
    pub async fn json(&mut self, message: &[u8]) -> Result<Result<String>> {
        let Some(([0, id @ ..], value)) = message.split_first_chunk::<5>() else {
            return Ok(Err(Error::invalid("it does not start with a zero byte and a schema's id")));
        };
        let id = u32::from_be_bytes(*id);
        let is_known = self.schemas.get(&id).is_some_and(|it| !matches!(it, Err((_, at)) if at.elapsed() > PATIENCE));
        if !is_known {
            if self.schemas.len() >= MOST_REMEMBERED {
                self.schemas.clear();
            }
            match client::by_id(&*self.endpoint, id).await {
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                fetched => self.schemas.insert(id, fetched.map_err(|error| (error, Instant::now()))),
            };
        }
        let mut out = String::with_capacity(4 * value.len());
        let decoded = match &self.schemas[&id] {
            Ok(Schema::Avro(schema)) => schema.decode(value, &mut out),
            Ok(Schema::Protobuf(schema)) => schema.decode(value, &mut out),
            Ok(Schema::Json(_)) => str::from_utf8(value).or_invalid("it is not UTF-8").map(|json| out.push_str(json)),
            Err((error, _)) => Err(error.clone()),
        };
        Ok(decoded.map(|()| out).map_err(|error| error.within(format_args!("by schema {id}"))))
    }
}

type Encode = Box<dyn Fn(&str, &mut Vec<u8>) -> Result<()> + Send + Sync>;

/// Frames the records of one version of a stream's contract.
pub struct Writer {
    id: u32,
    encode: Encode,
}

impl Writer {
    /// Registers the contract's schema in the subject.
    pub async fn open(
        endpoint: &dyn Endpoint,
        subject: &str,
        contract: &Contract,
        stream: &str,
        kind: Kind,
    ) -> Result<Self> {
        let earlier = if kind == Kind::Protobuf { client::latest(endpoint, subject).await? } else { None };
        let (text, object) =
            (contracts::schema_of(contract, stream, kind, earlier.as_ref())?, contract.object(stream)?);
        let encode: Encode = match text.parse(&Referenced::default())? {
            Schema::Avro(schema) => Box::new(move |record, out| schema.encode(Rendered(record), out)),
            Schema::Protobuf(schema) => {
                let record_type: Type = record_type(object);
                Box::new(move |record, out| schema.encode(Rendered(record), &record_type, out))
            }
            Schema::Json(_) => {
                let plain = plain_json(object);
                Box::new(move |record, out| plain(record).map(|json| out.extend(json)))
            }
        };
        Ok(Self { id: client::register(endpoint, subject, &text).await?, encode })
    }

    /// `record` is a row of the stream as Weir renders it.
    pub fn framed(&self, record: &str) -> Result<Vec<u8>> {
        let mut out = [&[0][..], &self.id.to_be_bytes()].concat();
        (self.encode)(record, &mut out).map(|()| out)
    }
}

//! What each stream must hold, worked out with no disk.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use serde_json::json;
use weir_contract::{Document, variables};
use weir_core::{Context, Result, StreamId, clock};
use weir_format::Format;
use weir_store::log::{Counts, Lane};

use crate::{Definition, Push, Snapshot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Appends, with a key that holds a time.
    Readings,
    /// Upserts.
    Devices,
    /// Has no key, so its requests have idempotency keys.
    Events,
}

/// An id and a value.
pub type Record = (i64, i64);

/// Each version of a contract lets one more value in.
pub fn maximum(version: i64) -> i64 {
    100 + version
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Readings, Self::Devices, Self::Events];

    pub fn id(self) -> StreamId {
        StreamId(self as i64)
    }

    /// Versions take turns to change a type, which rewrites the table, and to add a column, which does not.
    pub fn definition(self, version: i64) -> Result<Definition> {
        let (name, settings) = match self {
            Self::Readings => ("readings", json!({"partitions": 4, "time": "at"})),
            Self::Devices => ("devices", json!({"partitions": 4, "mode": "upsert"})),
            Self::Events => ("events", json!({"partitions": 4})),
        };
        let width = if (version + 1) / 2 % 2 == 0 { "i32" } else { "i64" };
        let mut properties = vec![
            json!({"name": "id", "logicalType": "integer", "primaryKey": self != Self::Events}),
            json!({"name": "at", "logicalType": "timestamp", "primaryKey": self == Self::Readings}),
            json!({"name": "value", "logicalType": "integer",
                   "logicalTypeOptions": {"format": width, "maximum": maximum(version)}}),
        ];
        properties.extend((0..version / 2).map(|spare| json!({"name": format!("spare{spare}")})));
        let object = json!({"name": name, "properties": properties, "customProperties": [{"property": "weir", "value": settings}]});
        let contract = json!({"apiVersion": "v3.1.0", "kind": "DataContract", "id": name, "status": "active",
                              "version": version.to_string(), "schema": [object]});
        let mut compiled = weir_quality::compile(Document::new(name, contract.to_string()), &variables::none)?;
        let (contract, gate) = (compiled.contract, compiled.gates.remove(0));
        Ok(Definition { id: self.id(), location: format!("default/{name}"), contract, gate })
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    pub kind: Kind,
    pub number: usize,
    pub records: Arc<[Record]>,
}

impl Request {
    pub fn push(&self) -> Push {
        let line = |(id, value): &Record| {
            format!("{}\n", json!({"id": id, "at": clock::to_rfc3339(id * clock::MICROS_PER_SECOND), "value": value}))
        };
        Push {
            body: self.records.iter().map(line).collect::<String>().into(),
            format: Format::JsonLines,
            encoding: None,
            atomic: false,
            replace: None,
            dry_run: false,
            idempotency_key: (self.kind == Kind::Events).then(|| self.number.to_string()),
            source: None,
            rows_before: 0,
        }
    }
}

/// All that a user can see of a stream.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Contents {
    /// Sorted.
    pub rows: Vec<Record>,
    pub quarantine: Vec<Record>,
    pub changes: usize,
    pub counts: Counts,
}

impl Contents {
    pub async fn of(snapshot: &Snapshot) -> Result<Self> {
        let mut contents = Self { counts: snapshot.counts(), ..Self::default() };
        for batch in snapshot.read_alive(Lane::Records, None).try_collect::<Vec<_>>().await? {
            let column = |name: &str| arrow::compute::cast(&batch[name], &DataType::Int64).context("reading rows");
            let (ids, values) = (column("id")?, column("value")?);
            let [ids, values] = [&ids, &values].map(|it| it.as_primitive::<Int64Type>().values().iter().copied());
            contents.rows.extend(ids.zip(values));
        }
        for batch in snapshot.read_alive(Lane::Quarantine, None).try_collect::<Vec<_>>().await? {
            for raw in batch[crate::columns::RAW].as_string_view().iter().flatten() {
                let record: serde_json::Value = serde_json::from_str(raw).context("reading quarantine")?;
                contents.quarantine.extend(record["id"].as_i64().zip(record["value"].as_i64()));
            }
        }
        contents.changes = snapshot.ends(Lane::Records).iter().sum::<u64>() as usize;
        contents.rows.sort_unstable();
        contents.quarantine.sort_unstable();
        Ok(contents)
    }

    fn insert(&mut self, record: Record) {
        self.rows.insert(self.rows.partition_point(|row| *row < record), record);
        self.changes += 1;
    }
}

#[derive(Debug, Clone, Default)]
pub struct Model {
    pub contents: Contents,
    answered: BTreeSet<usize>,
}

impl Model {
    pub fn push(&mut self, request: &Request, maximum: i64) {
        let contents = &mut self.contents;
        if request.kind == Kind::Events && !self.answered.insert(request.number) {
            contents.counts.duplicates += request.records.len() as u64;
            return;
        }
        for &record in request.records.iter() {
            if record.1 > maximum {
                contents.counts.quarantined += 1;
                if let Err(place) = contents.quarantine.binary_search(&record) {
                    contents.quarantine.insert(place, record);
                }
            } else if request.kind != Kind::Events && contents.rows.contains(&record) {
                contents.counts.duplicates += 1;
            } else {
                contents.counts.accepted += 1;
                contents.rows.retain(|row| request.kind != Kind::Devices || row.0 != record.0);
                contents.insert(record);
            }
        }
    }

    pub fn replay(&mut self, maximum: i64) {
        let contents = &mut self.contents;
        for record in contents.quarantine.extract_if(.., |record| record.1 <= maximum).collect::<Vec<_>>() {
            contents.counts.released += 1;
            contents.insert(record);
        }
    }

    pub fn retract(&mut self, id: i64) {
        let retracted = self.contents.rows.extract_if(.., |row| row.0 == id).count();
        self.contents.counts.retracted += retracted as u64;
        self.contents.changes += retracted;
    }
}

//! `system.entity_changes`, as the store's journal. It has one partition, so a cursor in it is one offset.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use weir_context::{Journal, Mark, Record, Records};
use weir_core::{Context, Error, Result};
use weir_format::timestamp_type;
use weir_sql::{quote_text, sql_error};
use weir_stream::{Cursor, Snapshot, Stream, Write};

use super::CHANGES;
use crate::Session;

const READING: &str = "reading changes to entities";

/// Those that `records_of` reads for no subscriber.
pub(super) const RECORD_COLUMNS: &str = "_offset, serial, at, id, types, scopes, op, attributes, instance";

pub(super) struct Changes(pub Session);

pub(super) fn has_id(ids: &[impl AsRef<str>]) -> String {
    match ids.iter().map(|id| quote_text(id.as_ref())).collect::<Vec<_>>() {
        none if none.is_empty() => "false".to_owned(),
        ids => format!("id in ({})", ids.join(", ")),
    }
}

/// `None` for either end of `i64`.
pub(super) fn bound(test: &str, micros: i64) -> Option<String> {
    (![i64::MIN, i64::MAX].contains(&micros)).then(|| format!("{test} arrow_cast({micros}, '{}')", timestamp_type()))
}

/// The conditions that a change meets if it has an observation in the range.
pub(super) fn observed_within(range: &Range<i64>) -> Vec<String> {
    bound("observed_to >=", range.start).into_iter().chain(bound("observed_from <", range.end)).collect()
}

pub(super) async fn write_all(session: &Session, stream: &str, write: Write) -> Result<()> {
    write_to(&*session.system_stream(stream).await?, write).await
}

pub(super) async fn write_to(stream: &Stream, write: Write) -> Result<()> {
    match stream.write(write, "weir", &[]).await? {
        receipt if receipt.quarantined == 0 => Ok(()),
        receipt => Err(Error::internal(format!("a system stream refused a record: {:?}", receipt.rejections))),
    }
}

#[async_trait]
impl Journal for Changes {
    /// The records that the changes make in bound streams go first, since entities can be brought up to those.
    async fn append(&self, records: &[Record], mut marks: Vec<Mark>) -> Result<()> {
        let Some((first, last)) = records.first().zip(records.last()) else {
            return write_all(&self.0, CHANGES, Write { marks, ..Write::default() }).await;
        };
        marks.extend(self.0.tenant.entities.links.gates.store(first.at..=last.at).await?);
        write_all(&self.0, CHANGES, Write { rows: vec![batch_of(records)?], marks, ..Write::default() }).await
    }

    fn mark(&self, name: &str) -> Option<String> {
        self.0.made_stream(CHANGES)?.snapshot().mark(name).map(str::to_owned)
    }

    fn end(&self) -> u64 {
        self.0.made_stream(CHANGES).map_or(0, |stream| stream.snapshot().end().highest())
    }

    async fn read(&self, from: u64, subscriber: Option<&str>) -> Result<(Records, u64)> {
        let (cursor, subscriber) = (Cursor::from(from), subscriber.map(str::to_owned));
        // Waiting, which here takes no time, makes the stream keep its newest rows in memory for a follower.
        let snapshot = match self.0.made_stream(CHANGES).filter(|_| from < self.end()) {
            Some(stream) if subscriber.is_some() => stream.wait_past(&cursor).await?,
            stream => stream.map(|stream| stream.snapshot()),
        };
        let Some(snapshot) = snapshot else { return Ok((futures::stream::empty().boxed(), from)) };
        let records = snapshot.changes(&cursor).map(move |rows| records_of(&rows?.0, subscriber.as_deref()));
        Ok((records.boxed(), snapshot.end().highest()))
    }

    async fn history(&self, ids: &[Arc<str>], observed: Option<Range<i64>>) -> Result<Vec<Record>> {
        let Some(stream) = self.0.made_stream(CHANGES) else { return Ok(Vec::new()) };
        let mut condition = has_id(ids);
        if let Some(range) = observed {
            condition += &format!(" and (op in ('amend', 'erase') or {})", observed_within(&range).join(" and "));
        }
        let (session, snapshot) = (self.0.clone(), stream.snapshot());
        self.0.engine.runner.run(async move { selected(&session, &snapshot, &condition).await }).await
    }
}

async fn selected(session: &Session, snapshot: &Snapshot, condition: &str) -> Result<Vec<Record>> {
    let (mut rows, mut records) = (snapshot.current(&session.engine.sql, condition).await?, Vec::new());
    while let Some(batch) = rows.try_next().await.map_err(sql_error)? {
        records.extend(records_of(&batch, None)?);
    }
    Ok(records)
}

fn batch_of(records: &[Record]) -> Result<RecordBatch> {
    let text = |of: fn(&Record) -> Option<&str>| Arc::new(records.iter().map(of).collect::<StringArray>()) as ArrayRef;
    let number = |of: fn(&Record) -> Option<i64>| Arc::new(records.iter().map(of).collect::<Int64Array>()) as ArrayRef;
    let time = |of| cast(&number(of), &timestamp_type()).context("encoding a time");
    let columns = [
        ("id", text(|it| Some(&it.id))),
        ("serial", number(|it| Some(it.serial as i64))),
        ("types", text(|it| Some(&it.types))),
        ("scopes", text(|it| Some(it.scopes.as_str()).filter(|scopes| !scopes.is_empty()))),
        ("op", text(|it| Some(&it.op))),
        ("at", time(|it| Some(it.at))?),
        ("observed_from", time(|it| Some(it.observed?.0))?),
        ("observed_to", time(|it| Some(it.observed?.1))?),
        ("attributes", text(|it| Some(&it.attributes))),
        ("instance", text(|it| it.instance.as_deref())),
        ("producer", text(|it| Some(&it.producer))),
        ("subscribers", text(|it| it.subscribers.as_deref())),
        ("before", text(|it| it.before.as_deref())),
    ];
    RecordBatch::try_from_iter(columns).context("encoding changes to entities")
}

fn column(batch: &RecordBatch, name: &str, as_type: &DataType) -> Result<ArrayRef> {
    cast(batch.column(batch.schema_ref().index_of(name).context(READING)?), as_type).context(READING)
}

pub(super) fn texts(batch: &RecordBatch, name: &str) -> Result<StringArray> {
    Ok(column(batch, name, &DataType::Utf8)?.as_string().clone())
}

/// With what a change is made from. Only a subscriber's have `before`.
pub(super) fn records_of(batch: &RecordBatch, subscriber: Option<&str>) -> Result<Vec<Record>> {
    let mut batch = batch.clone();
    if let Some(subscriber) = subscriber {
        let is_named = |names: Option<&str>| Some(names.is_some_and(|it| it.split(' ').any(|name| name == subscriber)));
        let named = texts(&batch, "subscribers")?.iter().map(is_named).collect();
        batch = arrow::compute::filter_record_batch(&batch, &named).context(READING)?;
    }
    let numbers = |name| Ok::<Int64Array, Error>(column(&batch, name, &DataType::Int64)?.as_primitive().clone());
    let (offset, serial, at, text) =
        (numbers("_offset")?, numbers("serial")?, numbers("at")?, |name| texts(&batch, name));
    let (id, types, scopes, op) = (text("id")?, text("types")?, text("scopes")?, text("op")?);
    let (attributes, instance, before) =
        (text("attributes")?, text("instance")?, subscriber.map(|_| text("before")).transpose()?);
    let given = |column: &StringArray, row| column.is_valid(row).then(|| column.value(row).to_owned());
    let record = |row| Record {
        offset: offset.value(row) as u64,
        serial: serial.value(row) as u64,
        id: id.value(row).into(),
        types: types.value(row).to_owned(),
        scopes: given(&scopes, row).unwrap_or_default(),
        op: op.value(row).to_owned(),
        at: at.value(row),
        attributes: attributes.value(row).to_owned(),
        instance: given(&instance, row).map(Arc::from),
        before: before.as_ref().and_then(|before| given(before, row)),
        ..Record::default()
    };
    Ok((0..batch.num_rows()).map(record).collect())
}

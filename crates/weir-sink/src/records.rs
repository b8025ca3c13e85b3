//! Structs as the records of a stream, and as its marks.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use weir_core::{Context, Error, Result, clock};
use weir_format::Renderer;
use weir_stream::{Snapshot, Stream, Write};

use crate::follower::{Changes, Follower};

const ENCODING: &str = "encoding a record";

pub(crate) fn now() -> String {
    clock::to_rfc3339(clock::now_micros())
}

pub(crate) fn text_of(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// Every value as text, which the gate reads as the contract's type. The records must have the same members.
pub(crate) fn batch_of(records: &[impl Serialize]) -> Result<Vec<RecordBatch>> {
    let records = records.iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>().context(ENCODING)?;
    let Some(Value::Object(first)) = records.first() else { return Ok(Vec::new()) };
    let column =
        |name: &String| Arc::new(records.iter().map(|it| text_of(&it[name])).collect::<StringArray>()) as ArrayRef;
    let columns = first.keys().map(|name| (name, column(name), true));
    Ok(vec![RecordBatch::try_from_iter_with_nullable(columns).context(ENCODING)?])
}

/// Writes a system stream's records with a consumer's mark, as one commit.
pub(crate) async fn commit(stream: &Stream, records: &[impl Serialize], mark: (String, String)) -> Result<()> {
    revise(stream, records, &[], Some(mark)).await
}

/// As `commit`, and ends the keys of those that are `gone`.
pub async fn revise<T: Serialize>(
    stream: &Stream,
    records: &[T],
    gone: &[T],
    mark: Option<(String, String)>,
) -> Result<()> {
    let write =
        Write { rows: batch_of(records)?, deletes: batch_of(gone)?, marks: Vec::from_iter(mark), ..Write::default() };
    match stream.write(write, "weir", &[]).await? {
        receipt if receipt.quarantined == 0 => Ok(()),
        receipt => Err(Error::internal(format!("a system stream refused a record: {:?}", receipt.rejections))),
    }
}

pub(crate) fn mark_of(name: &str, progress: &impl Serialize) -> Result<(String, String)> {
    Ok((name.to_owned(), serde_json::to_string(progress).context(ENCODING)?))
}

/// `None` if there is no such mark, or it has been cleared.
pub(crate) fn marked<T: DeserializeOwned>(snapshot: &Snapshot, name: &str) -> Result<Option<T>> {
    snapshot.mark(name).map_or(Ok(None), |mark| serde_json::from_str(mark).context("reading a consumer's mark"))
}

pub(crate) fn parse<T: DeserializeOwned>(changes: &Changes) -> Result<Vec<T>> {
    if changes.len() == 0 {
        return Ok(Vec::new());
    }
    let declared = changes.declared()?;
    let renderer = Renderer::of_rows(&declared)?;
    (0..changes.len()).map(|row| serde_json::from_str(&renderer.json(row)).context("reading a record")).collect()
}

/// Shows `visit` each change of a stream so far, oldest first, with whether it is a deletion.
pub(crate) async fn replay<T: DeserializeOwned>(stream: &Arc<Stream>, mut visit: impl FnMut(T, bool)) -> Result<()> {
    let (mut follower, end) = (Follower::new(stream), stream.snapshot().end());
    let mut cursor = end.start();
    while cursor != end {
        let changes = follower.read(&cursor, Some(&end), 4096).await?;
        parse(&changes)?.into_iter().zip(changes.ops()).for_each(|(record, op)| visit(record, op == "delete"));
        cursor = changes.to;
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// For `#[serde(with)]`.
pub mod cursor_text {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use weir_stream::Cursor;

    pub fn serialize<S: Serializer>(cursor: &Cursor, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(cursor)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cursor, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

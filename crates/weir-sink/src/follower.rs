//! Reads a stream's changes a few at a time, without opening a file again for each few.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{cast, concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use weir_contract::Object;
use weir_core::{Context, Error, Position, Result};
use weir_stream::{BACKFILL, Cursor, Definition, Stream};

const READING: &str = "reading changes";

/// The changes from one place to another, as `history.NAME` shows them. Retention may have removed some.
#[derive(Clone)]
pub(crate) struct Changes {
    pub from: Cursor,
    pub to: Cursor,
    pub rows: RecordBatch,
    pub positions: Vec<Position>,
    pub definition: Arc<Definition>,
}

pub(crate) struct Follower {
    stream: Arc<Stream>,
    reading: Option<Reading>,
}

struct Reading {
    at: Cursor,
    end: Cursor,
    definition: Arc<Definition>,
    unread: Option<(RecordBatch, Vec<Position>)>,
    batches: BoxStream<'static, Result<(RecordBatch, Vec<Position>)>>,
}

impl Follower {
    pub fn new(stream: &Arc<Stream>) -> Self {
        Self { stream: stream.clone(), reading: None }
    }

    /// Lets go of the snapshot, before a wait that may be long.
    pub fn rest(&mut self) {
        self.reading = None;
    }

    /// At most `most` changes, and none at or past `until`.
    pub async fn read(&mut self, from: &Cursor, until: Option<&Cursor>, most: usize) -> Result<Changes> {
        let reaches = |it: &Reading| it.at == *from && until.is_none_or(|until| it.end.distance_to(until) == 0);
        let mut reading = self.reading.take().filter(reaches).unwrap_or_else(|| {
            let snapshot = self.stream.snapshot();
            let (end, batches) = (snapshot.end(), snapshot.changes(from));
            Reading { at: from.clone(), end, definition: snapshot.definition, unread: None, batches }
        });
        let (mut parts, mut positions) = (Vec::new(), Vec::new());
        while positions.len() < most && until != Some(&reading.at) {
            let next = match reading.unread.take() {
                None => reading.batches.try_next().await?,
                unread => unread,
            };
            let is_wanted = |position: &&Position| until.is_none_or(|until| until.has_passed(**position));
            let Some((rows, mut places)) = next.filter(|(_, places)| places.iter().take(1).all(|it| is_wanted(&it)))
            else {
                // Whatever is missing up to there has expired.
                reading.at = until.unwrap_or(&reading.end).clone();
                reading.end = reading.at.clone();
                break;
            };
            let taken = places.iter().take(most - positions.len()).take_while(is_wanted).count();
            places[..taken].iter().for_each(|position| reading.at.pass(*position));
            positions.extend(places.drain(..taken));
            parts.push(rows.slice(0, taken));
            reading.unread = (!places.is_empty()).then(|| (rows.slice(taken, places.len()), places));
        }
        let rows = match parts.first() {
            Some(first) => concat_batches(first.schema_ref(), &parts).context(READING)?,
            None => RecordBatch::new_empty(Arc::new(arrow::datatypes::Schema::empty())),
        };
        let changes = Changes {
            from: from.clone(),
            to: reading.at.clone(),
            rows,
            positions,
            definition: reading.definition.clone(),
        };
        self.reading = Some(reading).filter(|it| it.at != it.end);
        Ok(changes)
    }
}

impl Changes {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn object(&self) -> &Object {
        &self.definition.gate.object
    }

    /// `insert`, `update`, `delete` or `stale`.
    pub fn ops(&self) -> Vec<&str> {
        self.texts("_op").map(|op| op.unwrap_or("insert")).collect()
    }

    /// Whether each was made by a backfill, or stored before `live_from`.
    pub fn are_backfill(&self, live_from: &Cursor) -> Vec<bool> {
        let reasons = self.texts("_reason").zip(&self.positions);
        reasons.map(|(reason, position)| reason == Some(BACKFILL) || live_from.has_passed(*position)).collect()
    }

    /// The row that each change ends.
    pub fn superseded(&self) -> Vec<Option<Position>> {
        let column = self.rows.column_by_name("_supersedes").into_iter().flat_map(|it| it.as_primitive::<Int64Type>());
        column.map(|position| position.map(|it| Position(it as u64))).collect()
    }

    fn texts(&self, name: &str) -> impl Iterator<Item = Option<&str>> {
        self.rows.column_by_name(name).into_iter().flat_map(|column| column.as_string_view())
    }

    pub fn micros(&self, name: &str) -> Result<Int64Array> {
        let times = cast(self.columns([name])?.column(0), &weir_format::timestamp_type()).context(READING)?;
        Ok(cast(&times, &DataType::Int64).context(READING)?.as_primitive().clone())
    }

    pub fn columns(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<RecordBatch> {
        let index = |name: &str| {
            let missing = |_| Error::invalid(format!("`{}` has no column `{name}`", self.object().name));
            self.rows.schema_ref().index_of(name).map_err(missing)
        };
        let indexes = names.into_iter().map(|name| index(name.as_ref())).collect::<Result<Vec<_>>>()?;
        self.rows.project(&indexes).context(READING)
    }

    /// The columns that the contract declares.
    pub fn declared(&self) -> Result<RecordBatch> {
        self.columns(self.object().properties.iter().map(|property| &property.name))
    }

    pub fn keep(&self, keeps: impl IntoIterator<Item = bool>) -> Result<Self> {
        let mask = BooleanArray::new(keeps.into_iter().collect(), None);
        if mask.is_empty() {
            return Ok(self.clone());
        }
        let positions = self.positions.iter().zip(mask.values()).filter_map(|(it, is_kept)| is_kept.then_some(*it));
        Ok(Self {
            from: self.from.clone(),
            to: self.to.clone(),
            rows: filter_record_batch(&self.rows, &mask).context(READING)?,
            positions: positions.collect(),
            definition: self.definition.clone(),
        })
    }

    /// The part between two places, if these changes cover it.
    pub fn between(&self, from: &Cursor, to: &Cursor) -> Option<Self> {
        let before = |cursor: &Cursor| self.positions.partition_point(|position| cursor.has_passed(*position));
        (from.distance_to(&self.from) == 0 && self.to.distance_to(to) == 0).then(|| Self {
            from: from.clone(),
            to: to.clone(),
            rows: self.rows.slice(before(from), before(to) - before(from)),
            positions: self.positions[before(from)..before(to)].to_vec(),
            definition: self.definition.clone(),
        })
    }
}

//! Takes a bound stream's records to their entities.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;
use async_trait::async_trait;
use foldhash::HashMap;
use futures::TryStreamExt;
use serde_json::Value;
use weir_context::{Attribute, Datum, Entity, Fate, Fragment, Store, Time, Transaction};
use weir_contract::{Property, Type};
use weir_core::{Context, Error, Position, Result, clock, text};
use weir_format::Renderer;
use weir_monitor::Host;
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Stream};

use crate::binding::{Binding, text_of};
use crate::place::Place;
use crate::{Bound, NGSI, ROWS_PER_TRANSACTION, Reached};

const FOLLOWING: &str = "taking records to entities";
/// A snapshot is not held for longer than these take.
const ROWS_PER_STEP: u64 = 256 << 10;
const DAY: i64 = 86_400_000_000;

pub struct Follower {
    bound: Arc<Bound>,
    place: Place,
    /// A crash can leave records of NGSI writes between these two places without their changes.
    orphans: [Cursor; 2],
    /// When it last wrote to each entity. An NGSI write that was stored before then may have been overwritten.
    overwrites: HashMap<String, i64>,
}

/// One change to the stream.
struct Row {
    position: Position,
    id: String,
    op: String,
    /// One for each property.
    values: Vec<Value>,
}

/// Values of no fixed shape are stored as text.
fn revive(value: &mut Value, as_type: &Type) {
    match (as_type, &mut *value) {
        (Type::FreeObject | Type::Any, Value::String(text)) => {
            serde_json::from_str(text).into_iter().for_each(|parsed| *value = parsed)
        }
        (Type::Array(item), Value::Array(items)) => items.iter_mut().for_each(|it| revive(it, &item.data_type)),
        (Type::Map { value: item, .. }, Value::Object(all)) => {
            all.values_mut().for_each(|it| revive(it, &item.data_type))
        }
        (Type::Object(properties), Value::Object(members)) => {
            members.retain(|_, member| !member.is_null());
            for Property { name, data_type, .. } in properties {
                members.get_mut(name).into_iter().for_each(|member| revive(member, data_type));
            }
        }
        _ => {}
    }
}

impl Binding {
    fn attribute(&self, column: usize, value: &Value, old: Option<&Attribute>, time: Option<Time>) -> Attribute {
        let property = &self.object().properties[column];
        let reference = self.reference.as_ref().filter(|(own, _)| *own == column).zip(text_of(value));
        let target = reference.map(|((_, prefix), id)| Datum::from(&*format!("{prefix}{id}")));
        let has_ids = value.is_string() || value.as_array().is_some_and(|all| all.iter().all(Value::is_string));
        let is_link = target.is_some() || (property.is_relationship && has_ids);
        let value = target.unwrap_or_else(|| value.into());
        let mut attribute = Attribute::succeeding(old, &property.name, value, time);
        attribute.unit_code = self.unit_code(column).map(Into::into).or(attribute.unit_code);
        if is_link && old.is_none_or(|old| old.kind == weir_context::Kind::Relationship) {
            attribute.kind = weir_context::Kind::Relationship;
        }
        attribute
    }

    /// What the entity does not show yet of the row.
    fn news(&self, Row { op, values, .. }: &Row, entity: Option<&Entity>) -> Vec<Attribute> {
        let time = self.time.and_then(|column| Some(Time::parse_date_too(values[column].as_str()?)?.micros.into()));
        let micros = |time: Option<Time>| time.map(|time| time.micros);
        let is_daily = self.time.is_some_and(|column| self.object().properties[column].data_type == Type::Date);
        let news = |(column, (value, old)): (usize, (&Value, Option<&Attribute>))| {
            // A date is not older than a time in that day.
            let is_in_day = |held: &Time| is_daily && micros(time) == Some(held.micros.div_euclid(DAY) * DAY);
            let time = old.and_then(|old| old.observed_at).filter(is_in_day).or(time);
            let new = (!value.is_null()).then(|| self.attribute(column, value, old, time));
            let is_shown = old.zip(new.as_ref()).is_some_and(|(old, new)| {
                old.value == new.value && (time.is_none() || micros(old.observed_at) == micros(time))
            });
            match (op.as_str(), new) {
                ("delete", _) => old.filter(|_| is_shown).map(Attribute::tombstone),
                ("stale", new) => new.filter(|_| time.is_some()).map(|new| Attribute { fate: Fate::Late, ..new }),
                (_, Some(new)) => (!is_shown).then_some(new),
                (_, None) => {
                    let is_ended = |old: &&Attribute| match self.is_one_to_one() {
                        true => time.is_none() || micros(old.observed_at) <= micros(time),
                        false => op == "update" && micros(old.observed_at) == micros(time),
                    };
                    old.filter(is_ended).map(Attribute::tombstone)
                }
            }
        };
        let columns = values.iter().zip(self.attributes(entity)).enumerate();
        columns.filter(|(column, _)| self.is_attribute(*column)).filter_map(news).collect()
    }

    fn apply(&self, transaction: &mut Transaction, row: &Row) -> Result<()> {
        let with_id = transaction.with_id(&row.id);
        let (is_taken, entity) = (!with_id.is_empty(), self.kind.first(with_id));
        match (entity, row.op.as_str()) {
            (None, "delete" | "stale") => Ok(()),
            (None, _) if is_taken => {
                Err(Error::invalid(format!("`{}` is not a {}", text::clipped(&row.id), self.kind.short_name())))
            }
            (None, _) => {
                transaction.create(&row.id, Fragment { attributes: self.news(row, None), ..self.kind.fragment() })
            }
            (Some(entity), "delete") if self.is_one_to_one() => transaction.delete(&entity),
            (Some(entity), _) => {
                let news = self.news(row, Some(&entity));
                transaction.observe_on(Some(entity), &row.id, news.into())
            }
        }
    }
}

impl Follower {
    /// `None` for a stream that is not bound.
    pub fn of(stream: &Arc<Stream>, store: &Arc<Store>, host: Arc<dyn Host>) -> Option<Self> {
        let binding = Binding::of(stream.definition())?;
        let (place, end) = (Place::new("follower", &binding.link, stream, store), stream.snapshot().end());
        let bound = Arc::new(Bound::new(binding, place.reached.clone(), host));
        let journaled = store.mark(&bound.mark_name()).and_then(|mark| mark.parse::<Cursor>().ok()?.within(&end).ok());
        Some(Self {
            bound,
            place,
            orphans: [journaled.unwrap_or_else(|| end.start()), end],
            overwrites: HashMap::default(),
        })
    }

    pub fn bound(&self) -> Arc<Bound> {
        self.bound.clone()
    }

    pub fn reached(&self) -> Reached {
        self.place.reached.clone()
    }

    /// Those that entities may not show yet: all but the records of NGSI writes that are known to stand.
    fn rows(&mut self, batch: &RecordBatch, positions: &[Position]) -> Result<Vec<Row>> {
        let binding = &self.bound.binding;
        let named = |name| batch.schema_ref().index_of(name).map(|column| batch.column(column)).context(FOLLOWING);
        let (producers, ops) = (named("_producer")?.as_string_view(), named("_op")?.as_string_view());
        let stored_at = named("_ingested_at")?.as_primitive::<TimestampMicrosecondType>();
        let columns =
            binding.object().properties.iter().map(|it| Ok((Renderer::new(named(&it.name)?)?, &it.data_type)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        // Otherwise the order of arrival does not matter.
        let can_overwrite = binding.time.is_none() || binding.is_upsert();
        let mut rows = Vec::new();
        for (row, position) in positions.iter().copied().enumerate() {
            let Some(id) = columns[binding.id].0.text(row).filter(|id| !id.is_empty()) else { continue };
            let id = binding.link.entity_id(&id);
            let is_orphan = !self.orphans[0].has_passed(position) && self.orphans[1].has_passed(position);
            let is_overwritten = self.overwrites.get(&id).is_some_and(|at| stored_at.value(row) <= *at);
            if producers.value(row).starts_with(NGSI) && !is_orphan && !is_overwritten {
                continue;
            }
            let value = |(column, as_type): &(Renderer, &Type)| {
                let mut value = serde_json::from_str(&column.json(row)).unwrap_or_default();
                revive(&mut value, as_type);
                value
            };
            if can_overwrite {
                self.overwrites.insert(id.clone(), i64::MAX);
            }
            rows.push(Row { position, id, op: ops.value(row).to_owned(), values: columns.iter().map(value).collect() });
        }
        Ok(rows)
    }

    async fn take(&mut self, batch: &RecordBatch, positions: &[Position]) -> Result<()> {
        let (rows, mut cursor) = (self.rows(batch, positions)?, self.place.cursor.clone());
        let mut left = &rows[..];
        while !left.is_empty() {
            let work = |transaction: &mut Transaction| {
                let mut faults = Vec::new();
                while let Some(row) = (!transaction.is_half_full()).then(|| left.split_off_first()).flatten() {
                    faults.extend(self.bound.binding.apply(transaction, row).err());
                    cursor.pass(row.position);
                }
                transaction.mark = Some(self.place.mark(&cursor));
                Ok(faults)
            };
            let faults = self.place.store.write(&self.place.producer, work).await?;
            if let Some(error) = faults.first() {
                let (stream, records) = (&self.bound.binding.object().name, faults.len());
                tracing::warn!(stream, records, %error, "some records cannot be shown by an entity");
            }
            self.place.move_to(cursor.clone(), true);
        }
        let now = clock::now_micros();
        rows.iter().for_each(|row| self.overwrites.get_mut(&row.id).into_iter().for_each(|at| *at = now));
        positions.iter().for_each(|position| cursor.pass(*position));
        self.place.move_to(cursor, false);
        Ok(())
    }
}

#[async_trait]
impl Consumer for Follower {
    async fn step(&mut self) -> Result<Wait> {
        let (started_at, snapshot) = (clock::now_micros(), self.place.reached.stream.snapshot());
        if !Arc::ptr_eq(&snapshot.definition, &self.bound.binding.definition) {
            // Another is about to take its place.
            return Ok(Wait::at_most(Duration::from_secs(1)));
        }
        let from = self.place.cursor.clone();
        let mut changes = snapshot.changes(&from);
        while let Some((batch, positions)) = changes.try_next().await? {
            for (number, positions) in positions.chunks(ROWS_PER_TRANSACTION).enumerate() {
                self.take(&batch.slice(number * ROWS_PER_TRANSACTION, positions.len()), positions).await?;
            }
            if from.distance_to(&self.place.cursor) >= ROWS_PER_STEP {
                return Ok(Wait::not_at_all());
            }
        }
        // An NGSI write that came before one of its own was durable by the end of that, and so has been read now.
        self.overwrites.retain(|_, at| *at >= started_at);
        self.place.move_to(snapshot.end(), false);
        self.place.rest().await
    }

    fn lag(&self) -> u64 {
        self.place.reached.lag()
    }
}

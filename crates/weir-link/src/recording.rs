//! The records that a write to an entity makes in a bound stream.

use foldhash::{HashMap, HashSet};
use serde_json::{Map, Value};
use weir_context::{Attribute, Change, Entity, Event, Fate, Op, Time};
use weir_contract::Type;
use weir_core::{Error, Result, text};

use crate::binding::{Binding, plain};

pub(crate) struct Draft {
    pub json: String,
    pub taking: Taking,
}

/// What becomes of a record that passes the gate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Taking {
    /// It only had to pass: it is no observation, or another record says what the entity now is.
    Nothing,
    /// It lacks what the entity no longer knows of its time, so it must not take the place of a stored one.
    Part,
    Whole,
}

type Record = Map<String, Value>;
type Written<'a> = (usize, &'a Attribute);

fn micros(attribute: &Attribute) -> Option<i64> {
    attribute.observed_at.map(|time| time.micros)
}

impl Binding {
    fn written<'a>(&self, change: &'a Change) -> Vec<Written<'a>> {
        let set = change.attributes.iter().filter(|it| !it.is_deleted());
        set.filter_map(|it| Some((self.column_of(it)?, it))).collect()
    }

    /// The value that is written for the time column, or else the newest `observedAt`.
    fn time_of(&self, written: &[Written]) -> Option<Time> {
        let stated = written.iter().find(|(column, _)| Some(*column) == self.time);
        let observed = || written.iter().filter_map(|(_, it)| it.observed_at).max_by_key(|time| time.micros);
        stated.and_then(|(column, it)| self.time_in(*column, &it.value)).or_else(observed)
    }

    /// For a write that names no time. It comes after all that the entity has, even within one request.
    fn now(&self, change: &Change, before: Option<&Entity>) -> Time {
        let held = self.attributes(before).into_iter().flatten().filter_map(micros);
        let newest = held.filter(|held| Time::outranks(*held, change.at, change.at) || *held == change.at).max();
        newest.map_or(change.at, |newest| newest + 1).into()
    }

    fn has_older_version(&self, written: &[Written], before: Option<&Entity>) -> Option<bool> {
        let version = self.object().index_of(self.object().settings.version.as_ref()?)?;
        let (new, old) = (written.iter().find(|(column, _)| *column == version)?.1, self.attributes(before)[version]?);
        let number =
            |it: &Attribute| plain(&it.value).as_i64().or_else(|| Some(self.time_in(version, &it.value)?.micros));
        Some(number(new)? < number(old)?)
    }

    /// Gives each attribute its time, and sends those to history that the entity has a newer value of.
    pub fn date(&self, change: &mut Change, before: Option<&Entity>) {
        let written = self.written(change);
        let time = self
            .time
            .filter(|_| !written.is_empty())
            .map(|_| self.time_of(&written).unwrap_or_else(|| self.now(change, before)));
        let is_stale = self.has_older_version(&written, before) == Some(true);
        let (mut newest, mut late, count) = (HashMap::default(), 0, written.len());
        for new in change.attributes.iter_mut().filter(|it| !it.is_deleted() && self.column_of(it).is_some()) {
            new.observed_at = new.observed_at.or(time);
            let held = || before.and_then(|entity| micros(entity.in_place_of(new)?));
            let newest = newest.entry((new.name.clone(), new.dataset_id.clone())).or_insert_with(held);
            let is_outranked = newest.zip(micros(new)).is_some_and(|(held, new)| Time::outranks(held, new, change.at));
            match is_stale || (time.is_some() && is_outranked) {
                true => (new.fate, late) = (Fate::Late, late + 1),
                false => *newest = micros(new),
            }
        }
        if late > 0 && late == count {
            change.attributes.retain(|it| !it.is_deleted());
        }
    }

    fn record(&self, id: &str, attributes: &[Option<&Attribute>], time: Option<Time>) -> Record {
        let (properties, mut record) = (&self.object().properties, Map::new());
        let mut set = |column: usize, value: Value| record.insert(properties[column].name.clone(), value);
        set(self.id, id.into());
        self.type_name.map(|column| set(column, self.kind.short_name().into()));
        for (column, attribute) in attributes.iter().enumerate().filter_map(|(column, it)| Some((column, (*it)?))) {
            let value = plain(&attribute.value);
            let prefix = self.reference.as_ref().filter(|(own, _)| *own == column).map(|(_, prefix)| prefix);
            let bare = prefix.zip(value.as_str()).and_then(|(prefix, id)| id.strip_prefix(prefix)).map(Value::from);
            set(column, bare.unwrap_or(value));
        }
        if let Some((column, time)) = self.time.zip(time) {
            let (text, is_date) = (time.to_string(), properties[column].data_type == Type::Date);
            set(column, if is_date { text[..10].into() } else { text.into() });
        }
        record
    }

    /// A value in another unit would be stored as if it were in the contract's.
    pub fn check_units(&self, change: &Change) -> Result<()> {
        for (column, attribute) in self.written(change) {
            if let Some((own, other)) = self.unit_code(column).zip(attribute.unit_code.as_deref())
                && own != other
            {
                let (name, stream, other) = (attribute.name.local(), &self.object().name, text::clipped(other));
                return Err(Error::invalid(format!(
                    "the contract of `{stream}` has `{name}` in {own}, not in {other}"
                )));
            }
        }
        Ok(())
    }

    /// What some attributes of one time say, with those that the entity had by then.
    fn observation(&self, id: &str, group: &[Written], held: &[Option<&Attribute>], now: Time) -> (Record, Taking) {
        let time = self.time.map(|_| self.time_of(group).unwrap_or(now));
        let is_written = |column: usize| group.iter().any(|(own, _)| *own == column);
        let is_later = |it: &Attribute| {
            let times = micros(it).zip(time).filter(|_| !self.is_one_to_one());
            times.is_some_and(|(held, time)| Time::outranks(held, time.micros, now.micros))
        };
        let by_then = held.iter().enumerate().map(|(column, it)| it.filter(|it| is_written(column) || !is_later(it)));
        let by_then: Vec<_> = by_then.collect();
        let taking = match by_then.iter().flatten().count() == held.iter().flatten().count() {
            true => Taking::Whole,
            false => Taking::Part,
        };
        (self.record(id, &by_then, time.filter(|_| !self.time.is_some_and(is_written))), taking)
    }

    /// The entity as the write would leave it: once, or for each time if the write has several values of an attribute.
    pub fn drafts(&self, id: &str, Event { change, before, after }: &Event) -> Vec<Draft> {
        let (mut held, now) = (self.attributes(*before), || self.now(change, *before));
        if change.op == Op::Delete && self.is_one_to_one() {
            let mut record = self.record(id, &held, Some(now()));
            record.insert("_op".to_owned(), "delete".into());
            return vec![Draft { json: Value::Object(record).to_string(), taking: Taking::Whole }];
        }
        let (mut written, remaining) = (self.written(change), self.attributes(*after));
        let deleted: Vec<_> =
            change.attributes.iter().filter(|it| it.is_deleted()).filter_map(|it| self.column_of(it)).collect();
        deleted.iter().for_each(|column| held[*column] = remaining[*column]);
        let is_undeclared = |it: &&Attribute| {
            let name = it.name.local();
            !it.is_deleted() && !it.shows_quality() && !name.starts_with('_') && !self.is_declared(name)
        };
        let undeclared = || change.attributes.iter().filter(is_undeclared);
        let is_new = before.is_none_or(|before| !self.kind.has(before));
        let is_refused = self.object().settings.strict && undeclared().next().is_some();
        let is_concerned = is_new || is_refused || !written.is_empty() || !deleted.is_empty();
        if after.is_none() || change.op == Op::Amend || !is_concerned {
            return Vec::new();
        }

        let has_repeats = written.iter().map(|(column, _)| column).collect::<HashSet<_>>().len() < written.len();
        written.sort_by_key(|(column, it)| (micros(it), it.dataset_id.is_none(), it.dataset_id.clone(), *column));
        let is_together = |(a, one): &Written, (b, other): &Written| {
            !has_repeats || (a != b && micros(one) == micros(other) && one.dataset_id == other.dataset_id)
        };
        let (mut records, now) = (Vec::new(), now());
        for group in written.chunk_by(is_together).chain(written.is_empty().then_some(&[][..])) {
            group.iter().for_each(|(column, attribute)| held[*column] = Some(attribute));
            let (record, taking) = self.observation(id, group, &held, now);
            let is_kept = !self.is_one_to_one() && (is_new || !group.is_empty());
            records.push((record, if is_kept { taking } else { Taking::Nothing }));
        }
        if self.is_one_to_one() {
            let newest = remaining.iter().flatten().filter_map(|it| it.observed_at).max_by_key(|time| time.micros);
            let state = self.record(id, &remaining, newest.or(Some(now)));
            records.retain(|(record, _)| *record != state);
            records.push((state, Taking::Whole));
        }
        let draft = |(mut record, taking): (Record, _)| {
            record.extend(undeclared().map(|it| (it.name.local().to_owned(), plain(&it.value))));
            Draft { json: Value::Object(record).to_string(), taking }
        };
        records.into_iter().map(draft).collect()
    }
}

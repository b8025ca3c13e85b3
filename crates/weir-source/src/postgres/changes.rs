//! A row's change, as a record.

use std::sync::Arc;

use bytes::Bytes;
use pg_walstream::{ColumnData, TupleData};

use super::values::{Field, object};
use super::wire::Row;

pub(super) struct Change {
    /// Each value in JSON, or `None` for a large one that the log leaves out because it has not changed.
    /// Nulls are not among them, so that adding a column changes no record.
    pub members: Vec<(Arc<str>, Option<String>)>,
    /// The key's columns, with their values as PostgreSQL writes them.
    pub key_text: Vec<(Arc<str>, Bytes)>,
    /// The key as a JSON object, and what it was before, if that was another.
    pub key: String,
    pub earlier_key: Option<String>,
    pub is_delete: bool,
}

fn value_of(cell: Option<&ColumnData>) -> Option<Bytes> {
    cell.filter(|cell| cell.is_text()).map(ColumnData::raw_bytes)
}

impl Change {
    pub fn of_row(fields: &[Field], row: Row) -> Self {
        let values = || fields.iter().zip(&row).filter_map(|(field, value)| Some((field, value.as_ref()?)));
        let key = || values().filter(|(field, _)| field.is_key);
        Self {
            members: values().map(|(field, value)| (field.name.clone(), Some(field.json(value)))).collect(),
            key_text: key().map(|(field, value)| (field.name.clone(), value.clone())).collect(),
            key: object(key().map(|(field, value)| (&*field.name, field.json(value)))),
            earlier_key: None,
            is_delete: false,
        }
    }

    /// `old` has at least the key, and comes where that has changed or where the table logs whole rows.
    pub fn of_tuples(fields: &[Field], old: Option<&TupleData>, new: &TupleData) -> Self {
        let old_value = |at: usize| value_of(old?.get_column(at));
        let is_unchanged = |at: usize| new.get_column(at).is_some_and(ColumnData::is_unchanged);
        let value = |at: usize| if is_unchanged(at) { old_value(at) } else { value_of(new.get_column(at)) };
        let mut change = Self::of_row(fields, (0..fields.len()).map(value).collect());
        let left_out = (0..fields.len()).filter(|at| is_unchanged(*at) && old_value(*at).is_none());
        change.members.extend(left_out.map(|at| (fields[at].name.clone(), None)));
        change.earlier_key = old.map(|old| Self::deletion(fields, old).key).filter(|key| *key != change.key);
        change
    }

    pub fn deletion(fields: &[Field], old: &TupleData) -> Self {
        let value = |(at, field): (usize, &Field)| value_of(old.get_column(at)).filter(|_| field.is_key);
        Self { is_delete: true, ..Self::of_row(fields, fields.iter().enumerate().map(value).collect()) }
    }

    pub fn bytes(&self) -> usize {
        self.members.iter().map(|(name, json)| name.len() + json.as_ref().map_or(0, String::len)).sum()
    }

    pub fn lacks_values(&self) -> bool {
        self.members.iter().any(|(_, json)| json.is_none())
    }

    /// A changed key is a deletion and a new record.
    pub fn records(&self) -> impl Iterator<Item = Bytes> {
        let ended = if self.is_delete { Some(&self.key) } else { self.earlier_key.as_ref() };
        let deletion =
            ended.map(|key| format!("{{\"_op\":\"delete\"{}{}", if key == "{}" { "" } else { "," }, &key[1..]));
        let members = self.members.iter().filter_map(|(name, json)| Some((&**name, json.as_ref()?)));
        deletion.into_iter().chain((!self.is_delete).then(|| object(members))).map(Bytes::from)
    }
}

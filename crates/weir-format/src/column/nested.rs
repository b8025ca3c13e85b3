//! Objects, arrays and maps, each read from its JSON text.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use weir_contract::Limits;
use weir_core::{Context, Error, Result};

use super::{Builder, Column, Notes};
use crate::cells::{Kind, Value};
use crate::json::{self, Outline, Token};
use crate::value::Problem;

const NOT_AN_OBJECT: &str = "is not an object";

pub(super) struct Nested<'a> {
    column: &'a Column,
    children: Vec<Builder<'a>>,
    validity: NullBufferBuilder,
    /// Of each array or map.
    lengths: Vec<usize>,
    outline: Outline,
    outlined: Members,
}

impl<'a> Nested<'a> {
    pub fn new(column: &'a Column, rows: usize) -> Self {
        let children = column.children.iter().map(|child| child.builder(rows)).collect();
        Self {
            column,
            children,
            validity: NullBufferBuilder::new(rows),
            lengths: Vec::with_capacity(rows),
            outline: Outline::default(),
            outlined: Members::default(),
        }
    }

    pub fn push(&mut self, text: &str, notes: &mut Notes) -> Result<(), Problem> {
        let length = match self.column.arrow_type {
            DataType::List(_) => {
                let items = json::items(text).map_err(|_| "is not an array")?;
                for (index, item) in items.iter().enumerate() {
                    self.push_child(0, item.value(text), || index.to_string(), notes);
                }
                items.len()
            }
            DataType::Map(..) => self.push_entries(text, notes)?,
            _ => self.push_members(text, notes)?,
        };
        self.lengths.push(length);
        self.validity.append_non_null();
        Ok(())
    }

    /// `step` says which item or entry this is, should something undeclared turn up inside.
    fn push_child(&mut self, child: usize, value: Value, step: impl FnOnce() -> String, notes: &mut Notes) {
        if value.kind == Kind::Nested {
            notes.steps.push(step());
            self.children[child].push(value, notes);
            notes.steps.pop();
        } else {
            self.children[child].push(value, notes);
        }
    }

    fn push_entries(&mut self, text: &str, notes: &mut Notes) -> Result<usize, Problem> {
        let entries = counted_members(text, &self.column.property.limits)?;
        // Arrow has no null keys, so all are tried before any is kept.
        let key_column = &self.column.children[0];
        if key_column.arrow_type != DataType::Utf8View || !key_column.markers.is_empty() {
            let mut keys = entries.iter().map(|(key, _)| (key, key_column.read_one(key)));
            if let Some((key, _)) = keys.find(|(_, read)| !read.as_ref().is_ok_and(|key| key.is_valid(0))) {
                return Err(
                    format!("has the key `{key}`, which is not of type {}", key_column.property.data_type).into()
                );
            }
        }
        for (key, value) in &entries {
            self.children[0].push(Value { text: key, kind: Kind::Bare }, notes);
            self.push_child(1, value.value(text), || key.clone(), notes);
        }
        Ok(entries.len())
    }

    fn push_members(&mut self, text: &str, notes: &mut Notes) -> Result<usize, Problem> {
        let Self { column, children, outline, outlined, .. } = self;
        if outline.fits(text) {
            return outlined.push(text, &outline.values, column, children, notes).map(|()| 0);
        }
        let (names, values): (Vec<_>, Vec<_>) = json::members(text).map_err(|_| NOT_AN_OBJECT)?.into_iter().unzip();
        let places = column.member_names.place(&names).map_err(|_| "gives a member twice")?;
        let undeclared = names.into_iter().enumerate().filter(|(place, _)| !places.contains(&Some(*place))).collect();
        let members = Members { places, undeclared };
        members.push(text, &values, column, children, notes)?;
        if outline.learn(text) {
            *outlined = members;
        }
        Ok(0)
    }

    pub fn push_null(&mut self) {
        if matches!(self.column.arrow_type, DataType::Struct(_)) {
            self.children.iter_mut().for_each(Builder::push_null);
        }
        self.lengths.push(0);
        self.validity.append_null();
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let mut children = self.children.into_iter().map(Builder::finish).collect::<Result<Vec<_>>>()?;
        let (offsets, nulls) = (OffsetBuffer::from_lengths(self.lengths), self.validity.finish());
        let array = match &self.column.arrow_type {
            DataType::Struct(fields) => {
                StructArray::try_new(fields.clone(), children, nulls).map(|it| Arc::new(it) as _)
            }
            DataType::List(item) => {
                ListArray::try_new(item.clone(), offsets, children.swap_remove(0), nulls).map(|it| Arc::new(it) as _)
            }
            DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
                StructArray::try_new(fields.clone(), children, None)
                    .and_then(|entries| MapArray::try_new(entry.clone(), offsets, entries, nulls, false))
                    .map(|it| Arc::new(it) as _)
            }
            other => return Err(Error::internal(format!("{other} is not a nested type"))),
        };
        array.context("building a nested column")
    }
}

/// How an object's values, in the order written, answer to the declared members.
#[derive(Default)]
struct Members {
    places: Vec<Option<usize>>,
    undeclared: Vec<(usize, String)>,
}

impl Members {
    fn push(
        &self,
        text: &str,
        values: &[Token],
        column: &Column,
        children: &mut [Builder],
        notes: &mut Notes,
    ) -> Result<(), Problem> {
        check_count(text, values.iter(), &column.property.limits)?;
        for (child, place) in children.iter_mut().zip(&self.places) {
            child.push(place.map_or(Value::NULL, |place| values[place].value(text)), notes);
        }
        for (value, name) in self.undeclared.iter().map(|(place, name)| (values[*place].value(text), name)) {
            if value.kind != Kind::Null {
                let steps: String = notes.steps.iter().map(|step| format!("[{step}]")).collect();
                let mut json = String::new();
                json::write_value(value, &mut json);
                notes.undeclared.push((notes.row, format!("{}{steps}.{name}", column.path.replace("[]", "")), json));
            }
        }
        Ok(())
    }
}

/// Members are counted here because the built array no longer has the undeclared ones.
fn check_count<'a>(text: &str, values: impl Iterator<Item = &'a Token>, limits: &Limits) -> Result<(), Problem> {
    let values = values.take_while(|_| limits.min_size.or(limits.max_size).is_some());
    let count = values.filter(|value| value.value(text).kind != Kind::Null).count() as u64;
    match (limits.min_size, limits.max_size) {
        (Some(least), _) if count < least => Err(format!("has fewer members than `minProperties`, {least}").into()),
        (_, Some(most)) if count > most => Err(format!("has more members than `maxProperties`, {most}").into()),
        _ => Ok(()),
    }
}

fn counted_members(text: &str, limits: &Limits) -> Result<Vec<(String, Token)>, Problem> {
    let members = json::members(text).map_err(|_| NOT_AN_OBJECT)?;
    check_count(text, members.iter().map(|(_, value)| value), limits).map(|()| members)
}

pub(super) fn free_object(text: &str, limits: &Limits) -> Result<String, Problem> {
    let members = counted_members(text, limits)?;
    let has = |wanted: &String| members.iter().any(|(name, it)| name == wanted && it.value(text).kind != Kind::Null);
    match limits.required_members.iter().find(|wanted| !has(wanted)) {
        Some(wanted) => Err(format!("lacks the required member `{wanted}`").into()),
        None => Ok(json::compact(text)),
    }
}

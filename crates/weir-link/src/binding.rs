//! Which column of a bound stream is which attribute.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::TimestampMicrosecondType;
use serde_json::Value;
use weir_context::{Attribute, Datum, Entity, Time};
use weir_contract::{Link, Literal, Mode, Object};
use weir_format::{property_finder, read_literals, timestamp_type};
use weir_stream::Definition;

use crate::Kind;

/// A value as a record has it: a typed literal, such as a `DateTime`, is its text.
pub(crate) fn plain(value: &Datum) -> Value {
    let mut value = value.to_json();
    value.get_mut("@value").map(Value::take).unwrap_or(value)
}

/// What a cell would be in a text file.
pub(crate) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

type Finder = Box<dyn Fn(&str) -> Option<usize> + Send + Sync>;

pub(crate) struct Binding {
    pub definition: Arc<Definition>,
    pub link: Link,
    pub kind: Kind,
    pub id: usize,
    /// The column named `type`, which holds the entity's.
    pub type_name: Option<usize>,
    pub time: Option<usize>,
    /// The column that names the entity of its context, and what that one's id has before it.
    pub reference: Option<(usize, String)>,
    finder: Finder,
}

impl Binding {
    pub fn of(definition: Arc<Definition>) -> Option<Self> {
        let object = &definition.gate.object;
        let (link, context) = (object.settings.entity.clone()?, object.settings.context.as_ref().map(|it| &it.link));
        Some(Self {
            kind: Kind::of(&link),
            id: object.index_of(&link.id)?,
            type_name: object.index_of("type"),
            time: object.time_column(),
            reference: context.and_then(|it| Some((object.index_of(&it.id)?, it.prefix.clone()))),
            finder: Box::new(property_finder(&object.properties)),
            link,
            definition,
        })
    }

    pub fn object(&self) -> &Object {
        &self.definition.gate.object
    }

    pub fn is_upsert(&self) -> bool {
        self.object().settings.mode == Mode::Upsert
    }

    /// Whether a record is all that there is of its entity, so that the one ends with the other.
    pub fn is_one_to_one(&self) -> bool {
        self.is_upsert() && self.object().key == [self.id]
    }

    pub fn is_declared(&self, name: &str) -> bool {
        (self.finder)(name).is_some()
    }

    /// A time named `observed_at` is only each attribute's `observedAt`.
    pub fn is_attribute(&self, column: usize) -> bool {
        let is_observed_at = Some(column) == self.time && (self.finder)("observedAt") == self.time;
        let is_copied = self.object().properties[column].context.is_some();
        column != self.id && Some(column) != self.type_name && !is_observed_at && !is_copied
    }

    pub fn column_of(&self, attribute: &Attribute) -> Option<usize> {
        (self.finder)(attribute.name.local()).filter(|it| self.is_attribute(*it) && !attribute.shows_quality())
    }

    /// The contract's unit, if that is a UN/CEFACT common code.
    pub fn unit_code(&self, column: usize) -> Option<&str> {
        let is_code =
            |it: &&str| (2..=3).contains(&it.len()) && it.bytes().all(|c| matches!(c, b'A'..=b'Z' | b'0'..=b'9'));
        self.object().properties[column].unit.as_deref().filter(is_code)
    }

    /// For each column, the instance that it shows. Of several, as after a rename, it is the default one written last.
    pub fn attributes<'a>(&self, entity: Option<&'a Entity>) -> Vec<Option<&'a Attribute>> {
        let mut shown = vec![None::<&Attribute>; self.object().properties.len()];
        let rank = |it: &Attribute| (it.dataset_id.is_none(), it.modified_at);
        for attribute in entity.iter().flat_map(|entity| &entity.attributes) {
            if let Some(place) = self.column_of(attribute).map(|column| &mut shown[column])
                && place.is_none_or(|other| rank(other) < rank(attribute))
            {
                *place = Some(attribute);
            }
        }
        shown
    }

    /// A value of a column of times, read as the contract says.
    pub fn time_in(&self, column: usize, value: &Datum) -> Option<Time> {
        let literal = Literal { text: text_of(&plain(value))?, at: Default::default() };
        let times =
            cast(&read_literals(&self.object().properties[column], &[literal]).ok()?, &timestamp_type()).ok()?;
        let time = times.as_primitive::<TimestampMicrosecondType>().iter().next()??;
        // Only times that can be written down again.
        Time::parse(&Time::from(time).to_string()).filter(|parsed| { parsed.micros } == time)
    }
}

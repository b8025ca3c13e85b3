//! Entities as NGSIv2's JSON. Of an attribute with several instances, it has the default one.

use serde_json::{Value, json};
use weir_context::{Attribute, Entity, Kind, Name, Time};

use super::places;
use super::read::default_type;
use crate::call::Object;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Form {
    #[default]
    Normalized,
    KeyValues,
    Values,
    Unique,
}

impl Form {
    pub fn among(options: &[&str]) -> Self {
        let forms = [("keyValues", Self::KeyValues), ("values", Self::Values), ("unique", Self::Unique)];
        forms.into_iter().find(|(name, _)| options.contains(name)).map(|(_, form)| form).unwrap_or_default()
    }
}

/// In both lists `*` is all that the entity has, as is an empty list. Built-in names are shown only when listed.
#[derive(Debug, Clone, Default)]
pub(super) struct View {
    pub form: Form,
    pub attributes: Vec<String>,
    pub metadata: Vec<String>,
}

fn built_in(type_name: &str, name: &str, value: &str) -> Attribute {
    Attribute { label: Some(type_name.into()), ..Attribute::new(name.into(), Kind::Property, value.into()) }
}

fn dated(name: &str, created_at: i64, modified_at: i64) -> Option<Attribute> {
    let (_, micros) =
        [("dateCreated", created_at), ("dateModified", modified_at)].into_iter().find(|it| it.0 == name)?;
    Some(built_in("DateTime", name, &Time::from(micros).to_string()))
}

/// In the order of the list.
fn listed(own: Vec<Attribute>, list: &[String], built_in: impl Fn(&str) -> Option<Attribute>) -> Vec<Attribute> {
    if list.is_empty() {
        return own;
    }
    let named = |name: &String| match own.iter().find(|it| *it.name == **name) {
        None if name == "*" => own.iter().filter(|it| !list.iter().any(|name| **name == *it.name)).cloned().collect(),
        found => Vec::from_iter(found.cloned().or_else(|| built_in(name))),
    };
    list.iter().flat_map(named).collect()
}

pub(super) fn type_of(attribute: &Attribute) -> &str {
    attribute.label.as_deref().unwrap_or(match attribute.kind {
        Kind::Relationship | Kind::ListRelationship => "Relationship",
        Kind::GeoProperty => "geo:json",
        _ => default_type(&attribute.value),
    })
}

pub(super) fn value_of(attribute: &Attribute) -> Value {
    let (value, is_place) = (attribute.value.to_json(), attribute.kind == Kind::GeoProperty);
    let shape = attribute.label.as_deref().and_then(|label| label.strip_prefix("geo:")).filter(|_| is_place);
    shape.and_then(|shape| places::from_geojson(shape, &value)).unwrap_or(value)
}

pub(super) fn service_path_of(entity: &Entity) -> &str {
    entity.scopes.first().map_or("/", |scope| scope)
}

pub(super) fn default_instances(entity: &Entity) -> impl Iterator<Item = &Attribute> {
    let is_default = |it: &&Attribute| {
        it.dataset_id.is_none() || entity.attribute(&it.name).is_some_and(|first| first.has_place_of(it))
    };
    entity.attributes.iter().filter(is_default)
}

impl View {
    pub fn attributes(&self, entity: &Entity) -> Vec<Attribute> {
        listed(default_instances(entity).cloned().collect(), &self.attributes, |name| match name {
            "servicePath" => Some(built_in("Text", name, service_path_of(entity))),
            _ => dated(name, entity.created_at, entity.modified_at),
        })
    }

    pub fn attribute(&self, attribute: &Attribute) -> Value {
        let mut metadata = attribute.members.to_vec();
        let observed = attribute.observed_at.map(|time| built_in("DateTime", "TimeInstant", &time.to_string()));
        let unit = attribute.unit_code.as_ref().map(|code: &Name| built_in("Text", "unitCode", code));
        metadata.extend(observed.into_iter().chain(unit).filter(|it| attribute.member(&it.name).is_none()));
        let metadata =
            listed(metadata, &self.metadata, |name| dated(name, attribute.created_at, attribute.modified_at));
        let metadata =
            metadata.iter().map(|it| (it.name.to_string(), json!({"type": type_of(it), "value": value_of(it)})));
        json!({"type": type_of(attribute), "value": value_of(attribute), "metadata": metadata.collect::<Object>()})
    }

    /// `entity` gives the id and the type.
    pub fn show(&self, entity: Option<&Entity>, attributes: &[Attribute]) -> Value {
        let head = entity.into_iter().flat_map(|it| [("id", json!(it.id)), ("type", json!(it.types.first()))]);
        let mut values = Vec::new();
        match self.form {
            Form::Normalized => head.chain(attributes.iter().map(|it| (&*it.name, self.attribute(it)))).collect(),
            Form::KeyValues => head.chain(attributes.iter().map(|it| (&*it.name, value_of(it)))).collect(),
            Form::Values | Form::Unique => {
                for value in attributes.iter().map(value_of) {
                    values.extend((self.form == Form::Values || !values.contains(&value)).then_some(value));
                }
                values.into()
            }
        }
    }
}

//! A schema in any of the three languages: as it is sent, and parsed with all that it refers to.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use weir_core::{Context, Error, ErrorKind, Result, text};

use crate::{avro, json_schema, protobuf};

const MOST_BYTES: usize = 1 << 20;
/// Those of the schemas that it refers to count too.
const MOST_REFERENCES: usize = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    #[default]
    Avro,
    Protobuf,
    Json,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Reference {
    /// What the schema calls it: a type's name, a file's or a URL.
    pub name: String,
    pub subject: String,
    pub version: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Text {
    #[serde(rename = "schemaType", default, deserialize_with = "null_as_default")]
    pub kind: Kind,
    pub schema: String,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
}

fn null_as_default<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// The schemas that one refers to, as far as they have been found.
#[derive(Default)]
pub(crate) struct Referenced(pub BTreeMap<Reference, Text>);

impl Referenced {
    pub fn next_missing(&self, root: &Text) -> Result<Option<Reference>> {
        let mut all = self.0.values().chain([root]).flat_map(|it| &it.references);
        match all.find(|it| !self.0.contains_key(it)) {
            Some(_) if self.0.len() >= MOST_REFERENCES => {
                Err(Error::invalid(format!("it refers to more than {MOST_REFERENCES} schemas")))
            }
            missing => Ok(missing.cloned()),
        }
    }

    /// Each name with its text, after those that it refers to.
    fn in_order<'a>(&'a self, of: &'a Text, seen: &mut BTreeSet<&'a str>, ordered: &mut Vec<(&'a str, &'a str)>) {
        for reference in &of.references {
            if let Some(text) = self.0.get(reference).filter(|_| seen.insert(&reference.name)) {
                self.in_order(text, seen, ordered);
                ordered.push((&reference.name, &text.schema));
            }
        }
    }
}

pub(crate) enum Schema {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
    Json(json_schema::Schema),
}

impl Text {
    pub fn parse(&self, referenced: &Referenced) -> Result<Schema> {
        if self.schema.len() > MOST_BYTES {
            return Err(Error::new(ErrorKind::TooLarge, format!("it has more than {} MiB", MOST_BYTES >> 20)));
        }
        if let Some((other, _)) = referenced.0.iter().find(|(_, it)| it.kind != self.kind) {
            return Err(Error::invalid(format!("`{}` is of another schema type", text::clipped(&other.subject))));
        }
        let mut others = Vec::new();
        referenced.in_order(self, &mut BTreeSet::new(), &mut others);
        Ok(match self.kind {
            Kind::Avro => Schema::Avro(avro::Schema::parse(&self.schema, &others)?),
            Kind::Protobuf => Schema::Protobuf(protobuf::Schema::parse(&self.schema, &others)?),
            Kind::Json => Schema::Json(json_schema::Schema::parse(&self.schema, &others)?),
        })
    }

    /// The same for texts that differ only in layout.
    pub fn digest(&self, parsed: &Schema) -> Result<String> {
        let canonical = match parsed {
            Schema::Protobuf(schema) => schema.canonical(),
            _ => {
                let mut value = json_of(&self.schema)?;
                value.sort_all_objects();
                value.to_string().into_bytes()
            }
        };
        let context = serde_json::json!([self.kind, BTreeSet::from_iter(&self.references)]).to_string();
        Ok(hex::encode(Sha256::new().chain_update(context).chain_update(canonical).finalize()))
    }
}

pub(crate) fn json_of(text: &str) -> Result<Value> {
    serde_json::from_str(text).or_invalid("it is not JSON")
}

impl Schema {
    /// Why data written by `writer` may not be readable by this schema. Nothing, if it is.
    pub fn obstacles(&self, writer: &Self) -> Vec<String> {
        match (self, writer) {
            (Self::Avro(reader), Self::Avro(writer)) => avro::obstacles(reader, writer),
            (Self::Protobuf(reader), Self::Protobuf(writer)) => protobuf::obstacles(reader, writer),
            (Self::Json(reader), Self::Json(writer)) => json_schema::obstacles(reader, writer),
            _ => vec!["the two are of different schema types".to_owned()],
        }
    }

    /// Whether both describe a type of one name, in one language.
    pub fn is_namesake_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Avro(one), Self::Avro(other)) => one.name() == other.name(),
            (Self::Protobuf(one), Self::Protobuf(other)) => one.name() == other.name(),
            (Self::Json(one), Self::Json(other)) => one.name() == other.name(),
            _ => false,
        }
    }
}

//! The parts of a pipeline's file that reach outside Weir.

use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};
use weir_contract::{IntegerFormat, Type};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alert {
    /// An SQL condition on a series' newest row. With none, a row fires for as long as it exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The columns that tell series apart. By default the stream's series with `when`, and its key without.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Vec<String>>,
    /// Text in which `{column}` stands for the row's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The connectors to tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<String>,
    /// A row whose event time was older than this when it was stored pages nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub connector: String,
    /// The stream whose keys are looked up.
    pub from: String,
    pub key: String,
    pub fields: IndexMap<String, Field>,
    /// A key that is met again is asked for again once its answer is this old.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh_after: Option<Span>,
}

/// Written as a type, as a path, or as `{type, path}`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Field {
    #[serde(default, rename = "type")]
    pub data_type: FieldType,
    /// A JSON Pointer into the answer. By default, the member that has the field's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Date,
    Timestamp,
}

impl FieldType {
    pub const ALL: [Self; 6] = [Self::String, Self::Integer, Self::Number, Self::Boolean, Self::Date, Self::Timestamp];

    pub fn in_contract(self) -> Type {
        match self {
            Self::String => Type::String,
            Self::Integer => Type::Integer(IntegerFormat::I64),
            Self::Number => Type::Number { single: false },
            Self::Boolean => Type::Boolean,
            Self::Date => Type::Date,
            Self::Timestamp => Type::Timestamp,
        }
    }
}

/// A length of time, written as `90s` or `10m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub Duration);

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let in_full = match Value::deserialize(deserializer)? {
            Value::String(path) if path.starts_with('/') => json!({"path": path}),
            Value::String(name) => json!({"type": name}),
            other => other,
        };
        match Self::deserialize(in_full) {
            Ok(field) if field.path.as_ref().is_none_or(|path| path.starts_with('/')) => Ok(field),
            Ok(_) => Err(de::Error::custom("a path starts with a slash, as in /address/city")),
            Err(error) => Err(de::Error::custom(format_args!("{error}; or a path such as /address/city"))),
        }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        humantime::parse_duration(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

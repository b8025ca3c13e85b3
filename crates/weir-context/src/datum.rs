use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value, json};

/// A JSON value in a third of the room.
#[derive(Debug, Clone, Default)]
pub enum Datum {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(Arc<str>),
    /// A GeoJSON point: longitude and latitude.
    Point(f64, f64),
    /// Any other object, or an array.
    Json(Arc<RawValue>),
}

impl Datum {
    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_f64(&self) -> Option<f64> {
        if let Self::Number(number) = self { number.as_f64() } else { None }
    }

    /// Quicker than `==`, to which 1 is 1.0 and the order of members is nothing.
    pub(crate) fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Json(a), Self::Json(b)) => a.get() == b.get(),
            (Self::Point(x, y), Self::Point(u, v)) => (x, y) == (u, v),
            (Self::Number(a), Self::Number(b)) => a == b,
            _ => self == other,
        }
    }

    /// What a query compares: an array's elements, the `@value` of a typed literal, or else the value itself.
    pub fn elements(&self) -> Vec<Self> {
        let bare = |value: &Value| Self::from(value.get("@value").unwrap_or(value));
        match self {
            Self::Json(raw) if raw.get().starts_with('[') || raw.get().contains("\"@value\"") => match self.to_json() {
                Value::Array(items) => items.iter().map(bare).collect(),
                other => vec![bare(&other)],
            },
            _ => vec![self.clone()],
        }
    }
}

impl From<&Value> for Datum {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => Self::Number(number.clone()),
            Value::String(text) => text.as_str().into(),
            other => point(other)
                .or_else(|| Some(Self::Json(serde_json::value::to_raw_value(other).ok()?.into())))
                .unwrap_or_default(),
        }
    }
}

/// Only one that would be written again just as it came.
fn point(value: &Value) -> Option<Datum> {
    let members = value.as_object().filter(|members| members.len() == 2 && value["type"] == "Point")?;
    match members.get("coordinates")?.as_array()?.as_slice() {
        [x, y] if x.is_f64() && y.is_f64() => Some(Datum::Point(x.as_f64()?, y.as_f64()?)),
        _ => None,
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => self.to_json() == other.to_json(),
        }
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(truth) => truth.serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Point(x, y) => json!({"type": "Point", "coordinates": [x, y]}).serialize(serializer),
            Self::Json(raw) => raw.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok((&Value::deserialize(deserializer)?).into())
    }
}

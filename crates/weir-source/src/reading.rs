//! One value of a machine's tag, as the record that Sparkplug and OPC UA both give.

use std::fmt::Write;

use serde_json::Value as Json;

use crate::{Flag, Message};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    Null,
    /// As JSON has it, or `NaN` or `Infinity`. A truth is 1 or 0.
    Number(String),
    Text(String),
    /// An array or a table, as JSON.
    Json(String),
    /// Why it cannot be read. That stands where the number would, so the gate turns away this reading alone.
    Faulty(String),
}

pub(crate) struct Reading<'a> {
    pub device: &'a str,
    pub metric: &'a str,
    pub time: String,
    pub value: Value,
    /// The flag's grade and the protocol's code, unless it is good.
    pub quality: Option<(&'static str, String)>,
}

impl Value {
    pub fn number(number: impl ToString) -> Self {
        Self::Number(number.to_string())
    }

    /// With the fewest digits that give the same value back, so an `f32` of 0.1 is 0.1.
    pub fn float(number: impl std::fmt::Debug) -> Self {
        Self::Number(format!("{number:?}").replace("inf", "Infinity"))
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Json(format!("[{}]", items.into_iter().map(Self::into_json).collect::<Vec<_>>().join(",")))
    }

    pub fn into_json(self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Number(text) if text.ends_with(['N', 'y']) => Json::from(text).to_string(),
            Self::Number(json) | Self::Json(json) => json,
            Self::Text(text) | Self::Faulty(text) => Json::from(text).to_string(),
        }
    }
}

impl Reading<'_> {
    pub fn into_message(self, topic: &str) -> Message {
        let (device, metric, time) = (Json::from(self.device), Json::from(self.metric), Json::from(self.time));
        let mut json = format!(r#"{{"device":{device},"metric":{metric},"time":{time}"#);
        let property = if matches!(self.value, Value::Text(_) | Value::Json(_)) { "text" } else { "value" };
        let _ = match self.value {
            Value::Null => Ok(()),
            Value::Faulty(why) => write!(json, r#","value":{}"#, Json::from(why)),
            Value::Number(number) => write!(json, r#","value":{number}"#),
            Value::Text(text) | Value::Json(text) => write!(json, r#","text":{}"#, Json::from(text)),
        };
        let _ = self.quality.iter().try_for_each(|(_, code)| write!(json, r#","quality":{}"#, Json::from(&**code)));
        json.push('}');
        let flags = self.quality.map(|(grade, code)| Flag::new(property, grade, format!("its source says {code}")));
        Message { flags: Vec::from_iter(flags), ..Message::new(topic, json.into()) }
    }
}

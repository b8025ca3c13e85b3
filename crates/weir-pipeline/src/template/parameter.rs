//! What a template asks for, and the checking of what it is given.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use weir_core::{Error, Result, text};
use weir_sql::{condition_text, quote_name, quote_text};

use super::{NAME, fill};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = TemplateParameter)]
pub struct Parameter {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(default)]
    pub description: String,
    /// May be a placeholder for an earlier parameter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// May be left out though it has no default.
    #[serde(default)]
    pub optional: bool,
    /// The choices of an `enum`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// For columns, the `stream` parameters that must have them. For a connector, the types that it may be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub of: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = TemplateParameterType)]
pub enum Kind {
    Stream,
    Column,
    Columns,
    Connector,
    /// Of something that the template makes.
    Name,
    Number,
    Integer,
    Duration,
    Text,
    Enum,
    Condition,
    Expression,
    /// The `fields` of a lookup. In SQL, their names.
    Fields,
}

/// A checked value, in each form that a placeholder can take.
#[derive(Debug, Clone, Default)]
pub(super) struct Argument {
    /// For a placeholder that is a whole YAML value.
    pub whole: Value,
    /// One for a single value, and none for one that was left out.
    pub items: Vec<Item>,
}

#[derive(Debug, Clone)]
pub(super) struct Item {
    pub text: String,
    pub sql: String,
}

impl Parameter {
    pub fn is_required(&self) -> bool {
        self.default.is_none() && !self.optional
    }

    /// Its type and whether it must be given, for people.
    pub fn summary(&self) -> String {
        let kind = if self.kind == Kind::Enum { self.values.join(" | ") } else { as_yaml(&json!(self.kind)) };
        match &self.default {
            Some(default) => format!("{kind}, default {}", as_yaml(default)),
            None if self.optional => format!("{kind}, optional"),
            None => kind,
        }
    }

    pub(super) fn check<'a>(
        &self,
        name: &str,
        earlier: impl Iterator<Item = (&'a String, &'a Self)> + Clone,
    ) -> Result<()> {
        if name == NAME || name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(Error::invalid("its name must be of letters, digits and `_`, and cannot be `name`"));
        }
        if (self.kind == Kind::Enum) == self.values.is_empty() {
            return Err(Error::invalid("an `enum`, and no other type, lists its `values`"));
        }
        let streams = earlier.clone().filter(|(_, it)| it.kind == Kind::Stream).map(|(name, _)| name.as_str());
        let stranger = self.of.iter().find(|of| !streams.clone().any(|stream| stream == *of));
        if let Some(of) = stranger.filter(|_| self.kind != Kind::Connector) {
            let message = format!("`of` names `{of}`, which is not an earlier parameter of type `stream`");
            return Err(Error::invalid(message).hint(text::suggest(of, streams)));
        }
        let Some(default) = &self.default else { return Ok(()) };
        fill::check_placeholders(default, earlier.map(|(name, _)| name))?;
        if default.to_string().contains("${") { Ok(()) } else { self.read(default).map(drop) }
    }

    /// The example, or else any value of the right type.
    pub(super) fn sample(&self) -> Value {
        self.example.clone().unwrap_or_else(|| match self.kind {
            Kind::Columns => json!(["COLUMN"]),
            Kind::Number | Kind::Integer => json!("1"),
            Kind::Duration => json!("10m"),
            Kind::Enum => json!(self.values.first()),
            Kind::Condition => json!("value > 0"),
            Kind::Fields => json!({"FIELD": "string"}),
            other => json!(as_yaml(&json!(other)).to_uppercase()),
        })
    }

    pub(super) fn read(&self, given: &Value) -> Result<Argument> {
        let texts = match (self.kind, given) {
            (Kind::Fields, Value::Object(fields)) => fields.keys().cloned().collect(),
            (Kind::Fields, _) => return Err(Error::invalid("it must be a mapping, such as {site: string}")),
            (Kind::Columns, Value::Array(names)) => names.iter().map(single).collect::<Result<_>>()?,
            _ => vec![single(given)?],
        };
        if texts.is_empty() && self.is_required() {
            return Err(Error::invalid("it needs at least one name"));
        }
        let whole = match self.kind {
            Kind::Fields => given.clone(),
            Kind::Columns => json!(texts),
            _ => json!(texts[0]),
        };
        let items = texts.into_iter().map(|text| Ok(Item { sql: self.as_sql(&text)?, text }));
        Ok(Argument { whole, items: items.collect::<Result<_>>()? })
    }

    fn as_sql(&self, value: &str) -> Result<String> {
        let is_not = |what: &str| Error::invalid(format!("`{}` is not {what}", text::clipped(value)));
        // Brackets keep a minus sign from meeting another, which would begin a comment.
        let number = |digits: String| if digits.starts_with('-') { format!("({digits})") } else { digits };
        match self.kind {
            Kind::Text => Ok(quote_text(value)),
            Kind::Condition | Kind::Expression => condition_text(value),
            Kind::Enum if self.values.iter().any(|choice| choice == value) => Ok(value.to_owned()),
            Kind::Enum => {
                Err(is_not("one of its choices").hint(text::suggest(value, self.values.iter().map(String::as_str))))
            }
            Kind::Integer | Kind::Number if let Ok(whole) = value.parse::<i128>() => Ok(number(whole.to_string())),
            Kind::Integer => Err(is_not("a whole number")),
            Kind::Number => match value.parse::<f64>() {
                Ok(real) if real.is_finite() => Ok(number(format!("{real:?}"))),
                _ => Err(is_not("a number")),
            },
            Kind::Duration => match humantime::parse_duration(value) {
                Ok(length) if length.as_micros() > 0 => {
                    Ok(format!("interval '{}.{:06} seconds'", length.as_secs(), length.subsec_micros()))
                }
                _ => Err(is_not("a length of time above zero").hint("write it as 90s, 10m, 2h or 1d")),
            },
            _ if value.is_empty() => Err(Error::invalid("a name cannot be empty")),
            Kind::Stream | Kind::Column | Kind::Columns | Kind::Connector | Kind::Name | Kind::Fields => {
                Ok(quote_name(value))
            }
        }
    }
}

impl Argument {
    pub fn name(name: &str) -> Self {
        Self { whole: json!(name), items: vec![Item { text: name.to_owned(), sql: quote_name(name) }] }
    }
}

fn single(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(truth) => Ok(truth.to_string()),
        _ => Err(Error::invalid(format!("{} is not a single value", text::clipped(&as_yaml(value))))),
    }
}

/// On one line, with quotes only where they are needed.
pub(super) fn as_yaml(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    let is_plain = |c: char| c.is_alphanumeric() || "_./-".contains(c);
    match value {
        Value::String(text) if !matches!(text.as_str(), "" | "-" | "null") && text.chars().all(is_plain) => {
            text.clone()
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(as_yaml).collect())),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, value)| format!("{}: {}", as_yaml(&json!(key)), as_yaml(value)));
            format!("{{{}}}", joined(entries.collect()))
        }
        other => other.to_string(),
    }
}

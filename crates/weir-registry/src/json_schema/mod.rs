//! JSON Schemas, of drafts 4 to 2020-12. Weir compares them, and leaves judging records to contracts.

mod inclusion;
mod limits;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use weir_core::{Error, Result, text};

pub(crate) use self::inclusion::obstacles;
use crate::schema::json_of;

const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const HOLDING_SCHEMAS: &str = "items prefixItems additionalItems contains additionalProperties propertyNames not \
    allOf anyOf oneOf if then else unevaluatedItems unevaluatedProperties";
const NAMING_SCHEMAS: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

/// The schema's own document, then those that it refers to, each with its name.
pub(crate) struct Schema(Vec<(String, Value)>);

/// A part of a schema, and the document in which its references start.
#[derive(Clone, Copy)]
struct Part<'a> {
    value: &'a Value,
    document: &'a Value,
    schema: &'a Schema,
}

impl Schema {
    pub fn parse(text: &str, referenced: &[(&str, &str)]) -> Result<Self> {
        let documents = [("", text)].into_iter().chain(referenced.iter().copied());
        let schema = Self(documents.map(|(name, text)| Ok((name.to_owned(), json_of(text)?))).collect::<Result<_>>()?);
        schema.root().check()?;
        Ok(schema)
    }

    pub fn name(&self) -> &Value {
        &self.root().value["title"]
    }

    fn root(&self) -> Part<'_> {
        Part { value: &self.0[0].1, document: &self.0[0].1, schema: self }
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The part of a document that has this anchor or id.
fn identified<'a>(value: &'a Value, reference: &str) -> Option<&'a Value> {
    let has_anchor = reference.strip_prefix('#').is_some_and(|anchor| value["$anchor"] == anchor);
    if has_anchor || value["$id"] == reference {
        return Some(value);
    }
    value.as_object()?.values().flat_map(one_or_many).find_map(|inner| identified(inner, reference))
}

impl<'a> Part<'a> {
    fn at(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    /// Nothing is ever fetched: another document must be among the references.
    fn follow(self, reference: &str) -> Option<Self> {
        let (name, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let documents = || self.schema.0.iter();
        let is_named = |own: &str| own == name || own.rsplit('/').next() == name.rsplit('/').next();
        let document = match name {
            "" => self.document,
            _ => (documents().skip(1).find(|(own, _)| own == name).map(|it| &it.1))
                .or_else(|| documents().find_map(|(_, document)| identified(document, name)))
                .or_else(|| documents().skip(1).find(|(own, _)| is_named(own)).map(|it| &it.1))?,
        };
        let pointed = document.pointer(&percent_decode_str(fragment).decode_utf8_lossy());
        Some(Self { value: pointed.or_else(|| identified(document, &format!("#{fragment}")))?, document, ..self })
    }

    fn check(self) -> Result<()> {
        let wrong =
            |what: &str, value: &Value| Err(Error::invalid(format!("{what}: {}", text::clipped(&value.to_string()))));
        let Some(keywords) = self.value.as_object() else {
            return if self.value.is_boolean() { Ok(()) } else { wrong("a schema is an object, not", self.value) };
        };
        for (keyword, value) in keywords {
            let is_right = match keyword.as_str() {
                "type" => one_or_many(value).iter().all(|name| TYPES.iter().any(|known| name == known)),
                "$ref" => value.as_str().and_then(|reference| self.follow(reference)).is_some(),
                "required" | "enum" | "allOf" | "anyOf" | "oneOf" => value.is_array(),
                "pattern" => value.is_string(),
                other if NAMING_SCHEMAS.contains(&other) => value.is_object(),
                other => value.is_number() || !limits::is_bound(other),
            };
            if !is_right {
                return wrong(&format!("`{keyword}` cannot be used"), value);
            }
            if HOLDING_SCHEMAS.split_whitespace().any(|it| it == keyword) {
                one_or_many(value).iter().try_for_each(|inner| self.at(inner).check())?;
            } else if let Some(named) = value.as_object().filter(|_| NAMING_SCHEMAS.contains(&keyword.as_str())) {
                named.values().try_for_each(|inner| self.at(inner).check())?;
            }
        }
        Ok(())
    }
}

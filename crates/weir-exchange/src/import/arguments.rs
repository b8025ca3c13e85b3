//! Typed access to the arguments of a test. A failure is the reason why the test is left out.

use serde_json::Value;
use weir_contract::Literal;

use crate::constraints::literal;

pub(super) type Outcome<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub(super) struct Arguments<'a>(pub &'a Value);

impl<'a> Arguments<'a> {
    /// The argument, unless it is absent or null.
    pub fn get(self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    fn needed<T>(self, key: &str, expected: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Outcome<T> {
        self.get(key).and_then(convert).ok_or_else(|| format!("`{key}` is not {expected}"))
    }

    pub fn text(self, key: &str) -> Outcome<&'a str> {
        self.needed(key, "a string", |value| value.as_str().filter(|text| !text.is_empty()))
    }

    pub fn number(self, key: &str) -> Outcome<f64> {
        self.needed(key, "a number", Value::as_f64)
    }

    pub fn optional_number(self, key: &str) -> Outcome<Option<f64>> {
        self.get(key).map(|_| self.number(key)).transpose()
    }

    pub fn flag(self, key: &str, default: bool) -> Outcome<bool> {
        self.get(key).map_or(Ok(default), |_| self.needed(key, "true or false", Value::as_bool))
    }

    pub fn list(self, key: &str) -> Outcome<&'a [Value]> {
        self.needed(key, "a list with items", |value| Some(items(value)).filter(|items| !items.is_empty()))
    }

    pub fn texts(self, key: &str) -> Outcome<Vec<&'a str>> {
        let texts = self.list(key)?.iter().map(|item| item.as_str().filter(|text| !text.is_empty()));
        texts.collect::<Option<_>>().ok_or_else(|| format!("`{key}` is not a list of strings"))
    }

    pub fn numbers(self, key: &str) -> Outcome<Vec<f64>> {
        let numbers = self.list(key)?.iter().map(Value::as_f64);
        numbers.collect::<Option<_>>().ok_or_else(|| format!("`{key}` is not a list of numbers"))
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn keys(map: &Value) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(|map| map.keys())
}

pub(super) fn description(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

/// A single value as a contract spells it. `1.0` becomes `1`, which suits an integer too.
pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().trim_end_matches(".0").to_owned()),
        _ => None,
    }
}

/// Nulls are skipped: in Weir a null breaks `required` and nothing else.
pub(super) fn literals(values: &[Value]) -> Outcome<Vec<Literal>> {
    let literals = values.iter().filter(|value| !value.is_null()).map(|value| scalar(value).map(literal));
    literals.collect::<Option<_>>().ok_or_else(|| "it lists values that are not single".to_owned())
}

//! Reads the members of a JSON object, and says which one is wrong.

use serde_json::Value;
use weir_context::Time;

use crate::call::Object;
use crate::fault::{Answer, bad, quoted};

pub(crate) trait Shape {
    /// `None` if it is absent or null.
    fn typed<'a, T>(&'a self, name: &str, what: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Answer<Option<T>>;

    /// Refuses any member but these, whose names have spaces between them.
    fn only(&self, what: &str, known: &str) -> Answer<&Object>;

    fn text(&self, name: &str) -> Answer<Option<&str>> {
        self.typed(name, "text", Value::as_str)
    }

    fn needed_text(&self, name: &str) -> Answer<&str> {
        self.text(name)?.ok_or_else(|| bad(format!("`{name}` is missing")))
    }

    fn truth(&self, name: &str) -> Answer<Option<bool>> {
        self.typed(name, "true or false", Value::as_bool)
    }

    fn amount(&self, name: &str) -> Answer<Option<f64>> {
        self.typed(name, "a number from 0 to a billion", |it| it.as_f64().filter(|it| (0.0..=1e9).contains(it)))
    }

    fn time(&self, name: &str) -> Answer<Option<Time>> {
        self.typed(name, "a time such as 2026-01-31T08:00:00Z", |it| Time::parse(it.as_str()?))
    }

    fn items(&self, name: &str) -> Answer<&[Value]> {
        Ok(self.typed(name, "a list", Value::as_array)?.map_or(&[], Vec::as_slice))
    }

    /// One text alone is a list too.
    fn texts(&self, name: &str) -> Answer<Vec<&str>> {
        let texts = self.typed(name, "a list of texts", |value| match value {
            Value::Array(items) => items.iter().map(Value::as_str).collect(),
            one => one.as_str().map(|text| vec![text]),
        });
        Ok(texts?.unwrap_or_default())
    }
}

impl Shape for Value {
    fn typed<'a, T>(&'a self, name: &str, what: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Answer<Option<T>> {
        let value = self.get(name).filter(|value| !value.is_null());
        value.map(|value| read(value).ok_or_else(|| bad(format!("{} must be {what}", quoted(name))))).transpose()
    }

    fn only(&self, what: &str, known: &str) -> Answer<&Object> {
        let members = self.as_object().ok_or_else(|| bad(format!("{what} must be there, as an object")))?;
        let is_known = |name: &str| known.split_whitespace().any(|known| known == name);
        match members.iter().find(|(name, value)| !is_known(name) && !value.is_null()) {
            Some((other, _)) => Err(bad(format!("{what} cannot have {} here", quoted(other)))),
            None => Ok(members),
        }
    }
}

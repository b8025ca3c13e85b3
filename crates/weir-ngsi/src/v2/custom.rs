//! Where a notification goes. In `httpCustom`, `${name}` stands for an attribute's value, or for `id`, `type`,
//! `service` or `servicePath`.

use std::borrow::Cow;

use bytes::Bytes;
use http::Request;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use weir_context::Entity;

use super::read;
use super::view::{service_path_of, value_of};
use crate::call::{JSON, escaped};
use crate::fault::{Answer, bad};
use crate::shape::Shape;
use crate::subscriptions::request;

const METHODS: [&str; 6] = ["POST", "PUT", "PATCH", "GET", "DELETE", "HEAD"];

pub(super) struct Custom(Value);

struct Macros<'a> {
    entity: &'a Entity,
    service: &'a str,
}

impl Macros<'_> {
    fn value(&self, name: &str) -> Value {
        match (name, self.entity.attribute(name)) {
            (_, Some(attribute)) => value_of(attribute),
            ("id", _) => json!(self.entity.id),
            ("type", _) => json!(self.entity.types.first()),
            ("service", _) => self.service.into(),
            ("servicePath", _) => service_path_of(self.entity).into(),
            _ => Value::Null,
        }
    }

    /// In one pass, so a value that looks like a macro stays as it is.
    fn text(&self, mut template: &str, escape: fn(&str) -> String) -> String {
        let mut text = String::new();
        while let Some((before, (name, after))) =
            template.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
        {
            text += before;
            text += &escape(&match self.value(name) {
                Value::Null => String::new(),
                Value::String(text) => text,
                other => other.to_string(),
            });
            template = after;
        }
        text + template
    }

    /// A text that is one macro and no more keeps the type of its value.
    fn json(&self, template: &Value) -> Value {
        match template {
            Value::String(text) => match text.strip_prefix("${").and_then(|it| it.strip_suffix('}')) {
                Some(name) if !name.contains('}') => self.value(name),
                _ => self.text(text, str::to_owned).into(),
            },
            Value::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Value::Object(members) => members.iter().map(|(name, value)| (name, self.json(value))).collect(),
            other => other.clone(),
        }
    }
}

impl Custom {
    pub fn plain(http: &Value) -> Answer<Self> {
        http.only("`notification.http`", "url timeout")?;
        request("POST", http.needed_text("url")?, [], "")?;
        Ok(Self(json!({"url": http.needed_text("url")?.replace('$', "%24")})))
    }

    pub fn parse(custom: &Value) -> Answer<Self> {
        custom.only("`httpCustom`", "url method headers qs payload json ngsi timeout")?;
        let (url, this) = (custom.needed_text("url")?, Self(custom.clone()));
        if url.split(['/', '?']).take(3).any(|part| part.contains("${")) {
            return Err(bad("a URL's host cannot come from an entity"));
        }
        if ["payload", "json", "ngsi"].iter().filter(|name| !custom[name].is_null()).count() > 1 {
            return Err(bad("`httpCustom` has one of `payload`, `json` and `ngsi`"));
        }
        custom.text("payload")?;
        custom.typed("ngsi", "an object", Value::as_object)?;
        this.pairs("qs")?;
        request(this.method()?, url.split("${").next().unwrap_or(url), this.pairs("headers")?, "")?;
        Ok(this)
    }

    fn method(&self) -> Answer<&str> {
        let known = |it: &Value| METHODS.into_iter().find(|method| it == method);
        Ok(self.0.typed("method", "a method of HTTP", known)?.unwrap_or(METHODS[0]))
    }

    fn pairs(&self, name: &str) -> Answer<Vec<(&str, &str)>> {
        let pairs = self.0.typed(name, "an object of texts", |it| {
            it.as_object()?.iter().map(|(name, value)| Some((name.as_str(), value.as_str()?))).collect()
        });
        Ok(pairs?.unwrap_or_default())
    }

    /// The entity with what `ngsi` adds to it.
    pub fn patched<'a>(&self, entity: &'a Entity, service: &str) -> Answer<Cow<'a, Entity>> {
        let (macros, mut patched) = (Macros { entity, service }, Cow::Borrowed(entity));
        for (name, template) in self.0["ngsi"].as_object().into_iter().flatten() {
            let (patched, text) =
                (patched.to_mut(), || macros.text(template.as_str().unwrap_or_default(), str::to_owned));
            match name.as_str() {
                "id" => patched.id = text().into(),
                "type" => patched.types = [text().as_str().into()].into(),
                _ => {
                    patched.attributes.retain(|attribute| *attribute.name != **name);
                    patched.attributes.push(read::attribute(name, &macros.json(template))?);
                }
            }
        }
        Ok(patched)
    }

    /// `usual` is the body, unless this has one of its own.
    pub fn request(
        &self,
        entity: &Entity,
        service: &str,
        headers: &[(&str, &str)],
        usual: Value,
    ) -> Answer<Request<Bytes>> {
        let macros = Macros { entity, service };
        let mut url = macros.text(self.0.needed_text("url")?, escaped);
        for (name, value) in self.pairs("qs")? {
            let [name, value] = [name, value].map(|text| escaped(&macros.text(text, str::to_owned)));
            url += &format!("{}{name}={value}", if url.contains('?') { '&' } else { '?' });
        }
        // Orion forbids quotes in a subscription, so its clients write them as in a URL.
        let decoded = |template: &str| percent_decode_str(template).decode_utf8_lossy().into_owned();
        let (content_type, body) = match (self.0.text("payload")?.filter(|it| !it.is_empty()), &self.0["json"]) {
            (Some(payload), _) => ("text/plain", macros.text(&decoded(payload), str::to_owned)),
            (None, Value::Null) => (JSON, usual.to_string()),
            (None, template) => (JSON, macros.json(template).to_string()),
        };
        let on_one_line = |text: &str| text.replace(char::is_control, " ");
        let own: Vec<_> =
            self.pairs("headers")?.into_iter().map(|(name, value)| (name, macros.text(value, on_one_line))).collect();
        let own = own.iter().map(|(name, value)| (*name, value.as_str()));
        request(self.method()?, &url, headers.iter().copied().chain([("content-type", content_type)]).chain(own), body)
    }
}

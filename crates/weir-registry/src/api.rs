//! The REST API: what each method and path asks of a registry.

use std::collections::{BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use weir_core::text;

use crate::Registry;
use crate::fault::{Answer, Fault};
use crate::registry::{Level, Offer, Version};
use crate::schema::{Kind, Schema, Text};

/// Each method, path and purpose.
pub const ROUTES: [(&str, &str, &str); 25] = [
    ("GET", "/subjects", "The subjects"),
    ("POST", "/subjects/{subject}", "Finds a schema among the subject's versions"),
    ("DELETE", "/subjects/{subject}", "Hides the subject, or with `permanent` removes a hidden one"),
    ("GET", "/subjects/{subject}/versions", "The numbers of the subject's versions"),
    ("POST", "/subjects/{subject}/versions", "Registers a schema"),
    ("GET", "/subjects/{subject}/versions/{version}", "A version"),
    ("DELETE", "/subjects/{subject}/versions/{version}", "Hides a version, or with `permanent` removes a hidden one"),
    ("GET", "/subjects/{subject}/versions/{version}/schema", "A version's schema alone"),
    ("GET", "/subjects/{subject}/versions/{version}/referencedby", "The ids of the schemas that refer to a version"),
    ("GET", "/schemas", "Every version of every subject"),
    ("GET", "/schemas/types", "The schema languages"),
    ("GET", "/schemas/ids/{id}", "A schema, with its type and references"),
    ("GET", "/schemas/ids/{id}/schema", "A schema alone"),
    ("GET", "/schemas/ids/{id}/subjects", "The subjects that have a schema"),
    ("GET", "/schemas/ids/{id}/versions", "The versions that are a schema"),
    ("POST", "/compatibility/subjects/{subject}/versions", "Whether a schema could be registered"),
    ("POST", "/compatibility/subjects/{subject}/versions/{version}", "Whether a schema may follow a version"),
    ("GET", "/config", "The tenant's level of compatibility"),
    ("PUT", "/config", "Sets the tenant's level of compatibility"),
    ("DELETE", "/config", "Sets the tenant's level back to BACKWARD"),
    ("GET", "/config/{subject}", "The subject's level of compatibility"),
    ("PUT", "/config/{subject}", "Sets the subject's level of compatibility"),
    ("DELETE", "/config/{subject}", "Lets the subject follow the tenant's level"),
    ("GET", "/mode", "Always READWRITE"),
    ("GET", "/mode/{subject}", "Always READWRITE"),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Register,
    Manage,
}

pub struct Call {
    method: String,
    path: Vec<String>,
    query: HashMap<String, String>,
    body: Vec<u8>,
}

impl Call {
    /// `target` is the path within the registry, with its query.
    pub fn new(method: &str, target: &str, body: Vec<u8>) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Self {
            method: method.to_owned(),
            path: segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned()).collect(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            body,
        }
    }

    pub fn access(&self) -> Access {
        match (self.method.as_str(), &self.segments()[..]) {
            ("POST", ["subjects", _, "versions"]) => Access::Register,
            ("GET" | "POST", _) => Access::Read,
            _ => Access::Manage,
        }
    }

    /// Whether the answer is the same with or without the newest contracts.
    pub fn is_by_id(&self) -> bool {
        matches!(self.segments()[..], ["schemas", "ids", _] | ["schemas", "ids", _, "schema"])
    }

    /// Whether the answer is a schema's text, to be sent as it is.
    pub fn wants_bare_text(&self) -> bool {
        matches!(self.segments()[..], ["schemas", "ids", _, "schema"] | ["subjects", _, "versions", _, "schema"])
    }

    fn segments(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    fn flag(&self, name: &str) -> bool {
        self.query.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn has_prefix(&self, subject: &str) -> bool {
        self.query.get("subjectPrefix").is_none_or(|prefix| subject.starts_with(prefix.trim_start_matches(":*:")))
    }

    fn page<T: Into<Value>>(&self, items: impl IntoIterator<Item = T>) -> Value {
        let count = |name| self.query.get(name).and_then(|value: &String| value.parse().ok());
        items.into_iter().skip(count("offset").unwrap_or(0)).take(count("limit").unwrap_or(usize::MAX)).collect()
    }

    fn json(&self) -> Answer<Value> {
        let body = serde_json::from_slice(&self.body).map(Value::Object);
        body.map_err(|cause| Fault::new(400, format!("the body is not a JSON object: {cause}")))
    }

    fn offer(&self, registry: &Registry) -> Answer<Offer> {
        let body = self.json()?;
        // Taken and not acted on, a rule that encrypts a field would leave it readable.
        if body["ruleSet"].as_object().is_some_and(|it| it.values().any(|rules| rules.get(0).is_some())) {
            return Err(Fault::new(42210, "Weir keeps no `ruleSet`; state rules in the stream's contract"));
        }
        let text = serde_json::from_value::<Text>(body);
        registry.offer(text.map_err(|cause| Fault::new(42201, format!("the body is not a schema: {cause}")))?)
    }

    fn level(&self) -> Answer<Level> {
        let named = self.json()?["compatibility"].as_str().unwrap_or_default().to_uppercase();
        serde_json::from_value(named.into()).map_err(|_| {
            Fault::new(42203, "`compatibility` is NONE, or BACKWARD, FORWARD or FULL, perhaps with _TRANSITIVE")
        })
    }
}

fn number(version: &str) -> Answer<i64> {
    let number = if version == "latest" { Some(-1) } else { version.parse().ok().filter(|it| *it > 0 || *it == -1) };
    number.ok_or_else(|| Fault::new(42202, format!("`{}` is not a number from 1, or `latest`", text::clipped(version))))
}

impl Registry {
    pub fn answer(&mut self, call: &Call) -> Result<Value, Fault> {
        match (call.method.as_str(), &call.segments()[..]) {
            ("GET", []) => Ok(json!({})),
            (_, ["subjects", rest @ ..]) => self.about_subjects(call, rest),
            ("GET", ["schemas", rest @ ..]) => self.about_schemas(call, rest),
            (_, ["config"]) => self.about_level(call, None),
            (_, ["config", subject]) => self.about_level(call, Some(subject)),
            ("GET", ["mode"] | ["mode", _]) => Ok(json!({"mode": "READWRITE"})),
            ("GET", ["contexts"]) => Ok(json!(["."])),
            ("POST", ["compatibility", "subjects", subject, "versions", rest @ ..]) if rest.len() < 2 => {
                let only = match rest.first().map(|version| number(version)).transpose()? {
                    // A first version follows nothing.
                    Some(-1) => self.versions(subject, false).pop(),
                    number => number.map(|number| self.version(subject, number, false)).transpose()?,
                };
                let obstacles = self.obstacles(subject, &call.offer(self)?, only)?;
                Ok(match call.flag("verbose") {
                    true => json!({"is_compatible": obstacles.is_empty(), "messages": obstacles}),
                    false => json!({"is_compatible": obstacles.is_empty()}),
                })
            }
            _ => Err(unknown(call)),
        }
    }

    fn about_subjects(&mut self, call: &Call, path: &[&str]) -> Answer<Value> {
        let (deleted, permanent) = (call.flag("deleted"), call.flag("permanent"));
        match (call.method.as_str(), path) {
            ("GET", []) => {
                let only_deleted = call.flag("deletedOnly");
                let is_listed = |name: &&String| match only_deleted {
                    true => self.versions(name, false).is_empty() && !self.versions(name, true).is_empty(),
                    false => !self.versions(name, deleted).is_empty(),
                };
                Ok(call.page(self.subjects.keys().filter(is_listed).filter(|it| call.has_prefix(it)).cloned()))
            }
            ("POST", [subject]) => {
                self.some_versions(subject, deleted)?;
                let found = self.find(subject, &call.offer(self)?, deleted);
                self.shown(call, subject, found.ok_or_else(|| Fault::new(40403, "the subject has no such schema"))?)
            }
            ("DELETE", [subject]) => Ok(self.delete(subject, None, permanent)?.into()),
            ("GET", [subject, "versions"]) => {
                let only_deleted = call.flag("deletedOnly");
                let versions = self.some_versions(subject, deleted || only_deleted)?.into_iter();
                Ok(call.page(versions.filter(|it| it.is_deleted || !only_deleted).map(|it| it.number)))
            }
            ("POST", [subject, "versions"]) => {
                let version = self.register(subject, call.offer(self)?)?;
                Ok(json!({"id": version.id, "version": version.number}))
            }
            ("DELETE", [subject, "versions", version]) => {
                Ok(self.delete(subject, Some(number(version)?), permanent)?[0].into())
            }
            ("GET", [subject, "versions", version, rest @ ..]) => {
                let version = self.version(subject, number(version)?, deleted)?;
                match rest {
                    [] => self.shown(call, subject, version),
                    ["schema"] => Ok(self.schema(call, version.id)?["schema"].take()),
                    ["referencedby"] => Ok(call.page(self.referrers(subject, version.number, false))),
                    _ => Err(unknown(call)),
                }
            }
            _ => Err(unknown(call)),
        }
    }

    fn about_schemas(&self, call: &Call, path: &[&str]) -> Answer<Value> {
        let all = self.all_versions(call.flag("deleted"));
        let (id, rest) = match path {
            [] => {
                let is_latest = |name, version| self.versions(name, false).pop() == Some(version);
                let listed =
                    all.filter(|(name, it)| call.has_prefix(name) && (!call.flag("latestOnly") || is_latest(name, it)));
                return Ok(call.page(listed.map(|(name, it)| self.shown(call, name, it)).collect::<Answer<Vec<_>>>()?));
            }
            ["types"] => return Ok(json!([Kind::Json, Kind::Protobuf, Kind::Avro])),
            ["ids", id, rest @ ..] => (id.parse().map_err(|_| Fault::new(40403, "a schema's id is a number"))?, rest),
            _ => return Err(unknown(call)),
        };
        let (mut schema, uses) = (self.schema(call, id)?, all.filter(|(_, version)| version.id == id));
        match rest {
            [] => Ok(schema),
            ["schema"] => Ok(schema["schema"].take()),
            ["subjects"] => Ok(call.page(uses.map(|(name, _)| name.as_str()).collect::<BTreeSet<_>>())),
            ["versions"] => Ok(call.page(uses.map(|(name, it)| json!({"subject": name, "version": it.number})))),
            _ => Err(unknown(call)),
        }
    }

    fn about_level(&mut self, call: &Call, subject: Option<&str>) -> Answer<Value> {
        let before = json!({"compatibilityLevel": self.level(subject)});
        let is_set = subject.is_none_or(|name| self.subjects.get(name).is_some_and(|it| it.level.is_some()));
        match call.method.as_str() {
            "PUT" => {
                self.set_level(subject, Some(call.level()?)).map(|()| json!({"compatibility": self.level(subject)}))
            }
            "GET" if is_set || call.flag("defaultToGlobal") => Ok(before),
            "DELETE" if is_set => self.set_level(subject, None).map(|()| before),
            "GET" | "DELETE" => Err(Fault::new(40408, "the subject has no level of its own, and follows the tenant's")),
            _ => Err(unknown(call)),
        }
    }

    fn schema(&self, call: &Call, id: u32) -> Answer<Value> {
        let text = self.text(id)?;
        let mut shown = json!(text);
        if text.kind == Kind::Protobuf
            && let Schema::Protobuf(schema) = self.parse(text)?
        {
            let as_descriptor = call.query.get("format").is_some_and(|format| format == "serialized");
            shown["schema"] = schema.written(&text.schema, as_descriptor).into();
        }
        Ok(shown)
    }

    fn shown(&self, call: &Call, subject: &str, version: &Version) -> Answer<Value> {
        let mut shown = self.schema(call, version.id)?;
        (shown["subject"], shown["version"], shown["id"]) = (subject.into(), version.number.into(), version.id.into());
        if let Some(contract) = &version.contract {
            shown["metadata"] = json!({"properties": {"weir.contract.version": contract}});
        }
        Ok(shown)
    }
}

fn unknown(call: &Call) -> Fault {
    Fault::new(404, format!("the registry has no {} /{}", call.method, text::clipped(&call.path.join("/"))))
}

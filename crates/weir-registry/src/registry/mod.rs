//! One tenant's subjects and schemas. An id names one schema, in any number of subjects, and is never given out again.

mod compatibility;
mod deleting;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, Result, text};

pub(crate) use self::compatibility::Level;
use crate::fault::{Answer, Fault};
use crate::schema::{Referenced, Schema, Text};

const MOST_BYTES: usize = 128 << 20;
const MOST_SUBJECTS: usize = 50_000;
const MOST_VERSIONS: usize = 5000;
const LONGEST_SUBJECT: usize = 255;

#[derive(Default)]
pub struct Registry {
    settings: Settings,
    schemas: BTreeMap<u32, Stored>,
    pub(crate) subjects: BTreeMap<String, Subject>,
    ids: HashMap<String, u32>,
    changed: BTreeSet<Entry>,
}

/// What is stored as one piece.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Settings,
    Schema(u32),
    Subject(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Settings {
    last_id: u32,
    level: Option<Level>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    text: Text,
    digest: String,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    /// Oldest first.
    pub versions: Vec<Version>,
    pub level: Option<Level>,
    /// When the last contract that was offered to it had been applied.
    pub followed_until: Option<i64>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub number: i64,
    pub id: u32,
    pub is_deleted: bool,
    /// The version of the contract that it was made from.
    pub contract: Option<String>,
}

/// A schema that a client has sent.
pub(crate) struct Offer {
    text: Text,
    pub schema: Schema,
    digest: String,
}

impl Registry {
    /// From the names and values that `take_changes` gave.
    pub fn restore(entries: Vec<(String, String)>) -> Result<Self> {
        let mut registry = Self::default();
        let mut restore = |(name, value): (String, String)| {
            match serde_json::from_str(&name)? {
                Entry::Settings => registry.settings = serde_json::from_str(&value)?,
                Entry::Schema(id) => _ = registry.schemas.insert(id, serde_json::from_str(&value)?),
                Entry::Subject(name) => _ = registry.subjects.insert(name, serde_json::from_str(&value)?),
            }
            Ok::<_, serde_json::Error>(())
        };
        entries.into_iter().try_for_each(&mut restore).context("reading the schema registry")?;
        registry.ids = registry.schemas.iter().map(|(id, stored)| (stored.digest.clone(), *id)).collect();
        Ok(registry)
    }

    /// What must be stored, all or none, before an answer is given: names, each with its value or with none any more.
    pub fn take_changes(&mut self) -> Vec<(String, Option<String>)> {
        fn json(value: &impl Serialize) -> String {
            serde_json::json!(value).to_string()
        }
        let value = |entry: &Entry| match entry {
            Entry::Settings => Some(json(&self.settings)),
            Entry::Schema(id) => self.schemas.get(id).map(json),
            Entry::Subject(name) => self.subjects.get(name).map(json),
        };
        std::mem::take(&mut self.changed).iter().map(|entry| (json(entry), value(entry))).collect()
    }

    pub(crate) fn change<T>(&mut self, name: &str, change: impl FnOnce(&mut Subject) -> T) -> Answer<T> {
        if name.is_empty() || name.len() > LONGEST_SUBJECT || name.contains(char::is_control) {
            let message = format!("a subject's name has 1 to {LONGEST_SUBJECT} bytes, and no control characters");
            return Err(Fault::new(42208, message));
        }
        if !self.subjects.contains_key(name) && self.subjects.len() >= MOST_SUBJECTS {
            return Err(full(format!("there are {MOST_SUBJECTS} subjects")));
        }
        let subject = self.subjects.entry(name.to_owned()).or_default();
        let outcome = change(subject);
        if *subject == Subject::default() {
            self.subjects.remove(name);
        }
        self.changed.insert(Entry::Subject(name.to_owned()));
        Ok(outcome)
    }

    /// Oldest first, and none if there is no such subject.
    pub(crate) fn versions(&self, subject: &str, with_deleted: bool) -> Vec<&Version> {
        let all = self.subjects.get(subject).into_iter().flat_map(|subject| &subject.versions);
        all.filter(|version| with_deleted || !version.is_deleted).collect()
    }

    pub(crate) fn some_versions(&self, subject: &str, with_deleted: bool) -> Answer<Vec<&Version>> {
        Some(self.versions(subject, with_deleted)).filter(|it| !it.is_empty()).ok_or_else(|| Fault::no_subject(subject))
    }

    /// -1 is the latest.
    pub(crate) fn version(&self, subject: &str, number: i64, with_deleted: bool) -> Answer<&Version> {
        let found =
            self.some_versions(subject, with_deleted)?.into_iter().rfind(|it| [it.number, -1].contains(&number));
        found.ok_or_else(|| Fault::new(40402, format!("`{}` has no version {number}", text::clipped(subject))))
    }

    pub(crate) fn all_versions(&self, with_deleted: bool) -> impl Iterator<Item = (&String, &Version)> {
        let all = self.subjects.iter().flat_map(|(name, subject)| subject.versions.iter().map(move |it| (name, it)));
        all.filter(move |(_, version)| with_deleted || !version.is_deleted)
    }

    pub(crate) fn text(&self, id: u32) -> Answer<&Text> {
        let stored = self.schemas.get(&id).map(|stored| &stored.text);
        stored.ok_or_else(|| Fault::new(40403, format!("there is no schema {id}")))
    }

    pub(crate) fn parse(&self, text: &Text) -> Answer<Schema> {
        let mut referenced = Referenced::default();
        while let Some(reference) = referenced.next_missing(text).map_err(Fault::invalid_schema)? {
            let version = self.version(&reference.subject, reference.version, true).map_err(|_| {
                let subject = text::clipped(&reference.subject);
                Fault::invalid_schema(Error::invalid(format!("`{subject}` has no version {}", reference.version)))
            })?;
            referenced.0.insert(reference, self.text(version.id)?.clone());
        }
        text.parse(&referenced).map_err(Fault::invalid_schema)
    }

    pub(crate) fn offer(&self, mut text: Text) -> Answer<Offer> {
        // A reference to the latest version must go on meaning the one that is the latest now.
        for reference in text.references.iter_mut().filter(|it| it.version == -1) {
            reference.version = self.version(&reference.subject, -1, false)?.number;
        }
        let schema = self.parse(&text)?;
        Ok(Offer { digest: text.digest(&schema).map_err(Fault::invalid_schema)?, text, schema })
    }

    pub(crate) fn find(&self, subject: &str, offer: &Offer, with_deleted: bool) -> Option<&Version> {
        let id = self.ids.get(&offer.digest)?;
        self.versions(subject, with_deleted).into_iter().rfind(|version| version.id == *id)
    }

    /// A schema that the subject has already is not added again.
    pub(crate) fn register(&mut self, subject: &str, offer: Offer) -> Answer<Version> {
        if let Some(known) = self.find(subject, &offer, false) {
            return Ok(known.clone());
        }
        match &self.obstacles(subject, &offer, None)?[..] {
            [] => self.add(subject, offer, None),
            obstacles => Err(Fault::new(409, format!("the schema is not compatible: {}", text::listed(obstacles, 10)))),
        }
    }

    pub(crate) fn add(&mut self, subject: &str, offer: Offer, contract: Option<String>) -> Answer<Version> {
        let (known, earlier) = (self.ids.get(&offer.digest).copied(), self.versions(subject, true));
        if earlier.len() >= MOST_VERSIONS {
            return Err(full(format!("the subject has {MOST_VERSIONS} versions")));
        }
        if known.is_none() && self.schemas.values().map(|it| it.text.schema.len()).sum::<usize>() > MOST_BYTES {
            return Err(full(format!("the schemas take {} MiB", MOST_BYTES >> 20)));
        }
        let (number, id) = (earlier.last().map_or(1, |it| it.number + 1), known.unwrap_or(self.settings.last_id + 1));
        let version = Version { number, id, is_deleted: false, contract };
        self.change(subject, |subject| subject.versions.push(version.clone()))?;
        if known.is_none() {
            self.settings.last_id = id;
            self.ids.insert(offer.digest.clone(), id);
            self.schemas.insert(id, Stored { text: offer.text, digest: offer.digest });
            self.changed.extend([Entry::Settings, Entry::Schema(id)]);
        }
        Ok(version)
    }
}

fn full(what: String) -> Fault {
    Fault::new(42205, format!("{what} already; delete some, and then again with `permanent=true`"))
}

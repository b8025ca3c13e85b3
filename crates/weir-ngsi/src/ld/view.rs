//! Entities as JSON, in the form that a request or a subscription asks for.

use std::cell::Cell;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::{Attribute, Datum, Entity, Kind, Name, Store, Terms, Time};

use super::members::{Members, Shown};
use super::read::{KINDS, TERM_MEMBERS, is_attribute_member, is_entity_member, map_texts};
use super::{Context, NULL};
use crate::call::Object;
use crate::fault::{Answer, bad};

pub(super) const MOST_JOIN_LEVELS: usize = 8;
/// For one entity. Beyond these, relationships are shown without their entity.
const MOST_JOINED: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Normalized,
    Concise,
    Simplified,
}

impl Form {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "normalized" => Some(Self::Normalized),
            "concise" => Some(Self::Concise),
            "simplified" | "keyValues" => Some(Self::Simplified),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct View {
    pub context: Arc<Context>,
    pub form: Form,
    pub has_times: bool,
    /// Only these, unless there are none.
    pub attributes: Vec<Name>,
    pub datasets: Vec<Option<Name>>,
    pub pick: Members,
    pub omit: Members,
    /// Best first.
    pub languages: Vec<String>,
    /// How many relationships deep to join, and whether beside the entity and not inside it.
    pub join: Option<(usize, bool)>,
}

/// What a notification adds to an instance.
pub(super) type Annotate<'a> = &'a dyn Fn(&Attribute, &mut Object);

/// Where an entity stands in an inline join.
#[derive(Clone, Copy)]
struct Place<'a> {
    store: &'a Store,
    shown: Shown<'a>,
    level: usize,
    room: &'a Cell<usize>,
}

impl View {
    pub fn new(context: Arc<Context>) -> Self {
        let (has_times, attributes, datasets, pick, omit, languages, join) = Default::default();
        Self { context, form: Form::Normalized, has_times, attributes, datasets, pick, omit, languages, join }
    }

    pub fn checked(self) -> Answer<Self> {
        if !(self.attributes.is_empty() || self.pick.is_empty() && self.omit.is_empty()) {
            return Err(bad("a list of attributes cannot go with `pick` or `omit`"));
        }
        if self.pick.clashes_with(&self.omit) { Err(bad("a member is both picked and omitted")) } else { Ok(self) }
    }

    pub fn terms(&self) -> &Terms {
        self.context.terms()
    }

    pub fn shown(&self) -> Shown<'_> {
        Shown { pick: &self.pick, omit: &self.omit }
    }

    /// By `attrs` and `datasetId`, which do not reach linked entities.
    pub fn wants(&self, attribute: &Attribute) -> bool {
        (self.attributes.is_empty() || self.attributes.contains(&attribute.name))
            && (self.datasets.is_empty() || self.datasets.contains(&attribute.dataset_id))
    }

    fn attributes_of<'a>(&self, entity: &'a Entity, shown: Shown, level: usize) -> Vec<&'a Attribute> {
        let is_shown = |it: &&Attribute| shown.has(&it.name) && !is_entity_member(&it.name);
        entity.attributes.iter().filter(is_shown).filter(|it| level > 0 || self.wants(it)).collect()
    }

    /// `id`, `type` and the like.
    pub fn head(&self, entity: &Entity, shown: Shown) -> Object {
        let mut head = Object::with_capacity(entity.attributes.len().min(32) + 3);
        let types = entity.types.iter().map(|name| self.terms().compact(name).into()).collect();
        head.insert("id".into(), (&*entity.id).into());
        head.insert("type".into(), one_or_many(types));
        if !entity.scopes.is_empty() {
            head.insert("scope".into(), one_or_many(entity.scopes.iter().map(|it| (&**it).into()).collect()));
        }
        self.add_times(&mut head, entity.created_at, entity.modified_at);
        head.retain(|name, _| shown.has(name));
        head
    }

    fn add_times(&self, object: &mut Object, created_at: i64, modified_at: i64) {
        if self.has_times && created_at != 0 {
            object.insert("createdAt".into(), json!(Time::from(created_at)));
            object.insert("modifiedAt".into(), json!(Time::from(modified_at)));
        }
    }

    pub fn entity(&self, store: &Store, entity: &Entity, annotate: Annotate) -> Object {
        self.entity_at(entity, Place { store, shown: self.shown(), level: 0, room: &MOST_JOINED.into() }, annotate)
    }

    fn entity_at(&self, entity: &Entity, place: Place, annotate: Annotate) -> Object {
        let (mut object, attributes) =
            (self.head(entity, place.shown), self.attributes_of(entity, place.shown, place.level));
        self.add_attributes(&mut object, &attributes, &|attribute| {
            let linked = self.inline(attribute, place);
            if self.form == Form::Simplified {
                return linked.unwrap_or_else(|| self.simplified(attribute));
            }
            let mut members = self.instance(attribute);
            let key = if attribute.kind == Kind::ListRelationship { "entityList" } else { "entity" };
            members.extend(linked.map(|linked| (key.to_owned(), linked)));
            annotate(attribute, &mut members);
            self.shortened(members, attribute)
        });
        object
    }

    fn add_attributes(&self, object: &mut Object, attributes: &[&Attribute], show: &dyn Fn(&Attribute) -> Value) {
        for attribute in attributes {
            let name = self.terms().compact(&attribute.name);
            let instances = || attributes.iter().filter(|other| other.name == attribute.name);
            let dataset = |it: &Attribute| it.dataset_id.as_deref().unwrap_or("@none").to_owned();
            object.entry(name).or_insert_with(|| match (instances().count(), self.form) {
                (1, _) => show(attribute),
                (_, Form::Simplified) => {
                    json!({"dataset": instances().map(|it| (dataset(it), show(it))).collect::<Object>()})
                }
                _ => instances().map(|instance| show(instance)).collect(),
            });
        }
    }

    fn inline(&self, attribute: &Attribute, place: Place) -> Option<Value> {
        self.join.filter(|(levels, is_flat)| !is_flat && place.level < *levels)?;
        let behind = Place { shown: place.shown.behind(&attribute.name), level: place.level + 1, ..place };
        let linked = |id: Arc<str>| {
            place.room.set(place.room.get().checked_sub(1)?);
            Some(Value::Object(self.entity_at(&*place.store.get(&id)?, behind, &|_, _| {})))
        };
        let mut linked: Vec<_> = attribute.targets().into_iter().filter_map(linked).collect();
        if attribute.value.as_str().is_some() { linked.pop() } else { (!linked.is_empty()).then(|| linked.into()) }
    }

    /// In a flat join: what the entities link to, each once.
    pub fn beside(&self, store: &Store, entities: &[Arc<Entity>]) -> Vec<Value> {
        let Some((levels, true)) = self.join else { return Vec::new() };
        let mut seen: HashSet<_> = entities.iter().map(|entity| entity.id.clone()).collect();
        let mut unread: VecDeque<_> = entities.iter().map(|entity| (entity.clone(), self.shown(), 0)).collect();
        let mut beside = Vec::new();
        while let Some((entity, shown, level)) = unread.pop_front().filter(|(.., level)| *level < levels) {
            for attribute in self.attributes_of(&entity, shown, level) {
                let targets = attribute.targets().into_iter().filter(|id| seen.insert(id.clone()));
                for linked in targets.filter_map(|id| store.get(&id)).take(MOST_JOINED * entities.len() - beside.len())
                {
                    let place =
                        Place { store, shown: shown.behind(&attribute.name), level: level + 1, room: &0.into() };
                    beside.push(self.entity_at(&linked, place, &|_, _| {}).into());
                    unread.push_back((linked, shown.behind(&attribute.name), level + 1));
                }
            }
        }
        beside
    }

    pub fn value(&self, attribute: &Attribute) -> Value {
        match (attribute.kind, &attribute.value) {
            (Kind::LanguageProperty, _) if attribute.is_deleted() => json!({"@none": NULL}),
            (_, Datum::Null) => NULL.into(),
            (Kind::VocabProperty, value) => map_texts(&value.to_json(), &|it| self.terms().compact(&it.into()).into()),
            (_, value) => value.to_json(),
        }
    }

    /// The text in the best of the languages, with its tag. If none is there, any will do.
    fn translated(&self, attribute: &Attribute) -> Option<(String, Value)> {
        let is_wanted = attribute.kind == Kind::LanguageProperty && !self.languages.is_empty();
        let Value::Object(texts) = is_wanted.then(|| attribute.value.to_json())? else { return None };
        let primary = |tag: &str| tag.split('-').next().unwrap_or(tag).to_ascii_lowercase();
        let best = self.languages.iter().find_map(|wanted| {
            let exact = texts.iter().find(|(tag, _)| tag.eq_ignore_ascii_case(wanted));
            exact.or_else(|| texts.iter().find(|(tag, _)| primary(tag) == primary(wanted)))
        });
        best.or(texts.iter().next()).map(|(tag, text)| (tag.clone(), text.clone()))
    }

    pub fn simplified(&self, attribute: &Attribute) -> Value {
        match (attribute.kind, self.translated(attribute)) {
            (_, Some((_, text))) => text,
            (kind @ (Kind::LanguageProperty | Kind::VocabProperty | Kind::JsonProperty), _) => {
                json!({KINDS[kind as usize].2: self.value(attribute)})
            }
            _ => self.value(attribute),
        }
    }

    /// In the normalized form.
    pub fn instance(&self, attribute: &Attribute) -> Object {
        let (_, type_name, key) = KINDS[attribute.kind as usize];
        let mut object = Object::with_capacity(4);
        let mut add = |name: &str, value: Value| _ = object.insert(name.to_owned(), value);
        match self.translated(attribute) {
            Some((tag, text)) => [("type", "Property".into()), ("value", text), ("lang", tag.into())]
                .into_iter()
                .for_each(|(name, value)| add(name, value)),
            None => {
                add("type", type_name.into());
                add(key, self.value(attribute));
            }
        }
        attribute.unit_code.iter().for_each(|code| add("unitCode", (&**code).into()));
        attribute.observed_at.iter().for_each(|time| add("observedAt", time.to_string().into()));
        attribute.dataset_id.iter().for_each(|dataset| add("datasetId", (&**dataset).into()));
        self.add_times(&mut object, attribute.created_at, attribute.modified_at);
        let members: Vec<_> = attribute.members.iter().filter(|it| !is_attribute_member(&it.name)).collect();
        self.add_attributes(&mut object, &members, &|member| match TERM_MEMBERS.contains(&&*member.name) {
            true => self.value(member),
            false => self.shortened(self.instance(member), member),
        });
        object
    }

    /// The concise form leaves out all that can be inferred.
    fn shortened(&self, mut members: Object, attribute: &Attribute) -> Value {
        if self.form == Form::Concise {
            members.shift_remove("type");
            let is_plain =
                |value: &Value| attribute.kind == Kind::GeoProperty || !(value.is_object() || value.is_array());
            if members.len() == 1 && members.get("value").is_some_and(is_plain) {
                return members.remove("value").unwrap_or_default();
            }
        }
        members.into()
    }

    /// An entity that has been shown, as a GeoJSON feature.
    pub fn feature(mut shown: Object, entity: &Entity, place: &Name) -> Value {
        let geometry = entity.attribute(place).filter(|it| it.kind == Kind::GeoProperty).map(|it| &it.value);
        shown.shift_remove("id");
        json!({"id": entity.id, "type": "Feature", "geometry": geometry, "properties": shown})
    }
}

pub(super) fn one_or_many(mut values: Vec<Value>) -> Value {
    if values.len() == 1 { values.swap_remove(0) } else { values.into() }
}

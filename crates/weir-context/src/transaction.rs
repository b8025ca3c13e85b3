//! The ways to change an entity.

use std::collections::HashMap;
use std::sync::Arc;

use weir_core::{Context, Error, ErrorKind, Result, text};

use crate::name::shared_list;
use crate::query::Lookup;
use crate::store::Queue;
use crate::{Attribute, Change, Entity, Event, Fate, Fragment, IS_SILENT, Mark, Name, Op, Record, Store, Time, Watch};

const MOST_ATTRIBUTES: usize = 2000;
const MOST_NAMES: usize = 100;
/// Of what one transaction holds until it is durable.
const MOST_BYTES: usize = 128 << 20;

/// Sees each change before it is made, and can refuse it. No other write runs meanwhile, so it must be quick.
pub trait Guard: Send + Sync {
    /// Whether it goes by when this entity's attributes were observed.
    fn keeps_time(&self, entity: &Entity) -> bool;

    /// May date the attributes, and send those that are late to history.
    fn prepare(&self, change: &mut Change, before: Option<&Entity>);

    /// The change is made unless this fails. Gives the bytes that it holds until the change is durable.
    /// `lookup` finds the oldest entity of an id, as it is after the change.
    fn admit(&self, event: &Event, producer: &Arc<str>, lookup: Lookup) -> Result<usize>;
}

/// A change on its way to the journal.
pub(crate) struct Step {
    pub change: Change,
    pub after: Option<Arc<Entity>>,
    pub record: Record,
    pub watches: Vec<Arc<Watch>>,
}

type ById = HashMap<Arc<str>, Vec<Arc<Entity>>>;

/// Sees its own changes. A method that fails has changed nothing, so a batch can go on after it.
pub struct Transaction<'a> {
    store: &'a Store,
    queue: &'a mut Queue,
    producer: &'a Arc<str>,
    at: i64,
    steps: Vec<Step>,
    touched: ById,
    bytes: usize,
    /// Whether writing what an attribute already says counts as a change, for subscribers that want only changes.
    pub is_forced: bool,
    /// What Weir shows of an entity's quality is left as it is by a client, which may send back all that it has read.
    pub is_by_client: bool,
    pub guard: Option<Arc<dyn Guard>>,
    /// Is committed with the changes.
    pub mark: Option<Mark>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(store: &'a Store, queue: &'a mut Queue, producer: &'a Arc<str>, at: i64) -> Self {
        let (steps, touched, guard, mark) = Default::default();
        Self {
            store,
            queue,
            producer,
            at,
            steps,
            touched,
            bytes: 0,
            is_forced: false,
            is_by_client: false,
            guard,
            mark,
        }
    }

    pub(crate) fn finish(self) -> (Vec<Step>, ById, Option<Mark>) {
        (self.steps, self.touched, self.mark)
    }

    /// Whether a writer with many changes should leave the rest to another transaction.
    pub fn is_half_full(&self) -> bool {
        self.bytes > MOST_BYTES / 2
    }

    /// Whether a value written to this entity is a new observation, which must not inherit the time of the old one.
    pub fn takes_observations(&self, entity: &Entity) -> bool {
        self.guard.as_ref().is_some_and(|guard| guard.keeps_time(entity))
    }

    /// Oldest first.
    pub fn with_id(&self, id: &str) -> Vec<Arc<Entity>> {
        let ahead = self.touched.get(id).or_else(|| Some(&self.queue.ahead.get(id)?.1));
        ahead.cloned().unwrap_or_else(|| self.store.with_id(id))
    }

    pub fn get(&self, id: &str) -> Option<Arc<Entity>> {
        self.with_id(id).into_iter().next()
    }

    /// The caller has seen to it that there is no such entity.
    pub fn create(&mut self, id: &str, fragment: Fragment) -> Result<()> {
        if fragment.types.is_empty() {
            return Err(Error::invalid("an entity needs a type"));
        }
        self.queue.last_serial = (self.queue.last_serial + 1).max(self.at as u64);
        let change = Change {
            op: Op::Create,
            serial: self.queue.last_serial,
            id: id.into(),
            types: shared_list(fragment.types),
            scopes: shared_list(fragment.scopes.unwrap_or_default()),
            attributes: fragment.attributes.into_iter().filter(|it| !it.is_deleted()).collect(),
            at: self.at,
            instance: None,
        };
        self.make(change, None)
    }

    /// Each attribute takes the place of the instance with its name and dataset. Tombstones delete.
    pub fn update(&mut self, entity: &Entity, fragment: Fragment) -> Result<()> {
        self.revise(Op::Update, entity, fragment)
    }

    /// Leaves the entity with nothing but what the fragment says.
    pub fn replace(&mut self, entity: &Entity, fragment: Fragment) -> Result<()> {
        let Fragment { types, scopes, mut attributes } = fragment;
        let is_dropped = |old: &&Attribute| !attributes.iter().any(|new| new.has_place_of(old));
        let dropped: Vec<_> = entity.attributes.iter().filter(is_dropped).map(Attribute::tombstone).collect();
        attributes.extend(dropped);
        let types = if types.is_empty() { entity.types.clone() } else { shared_list(types) };
        let scopes = scopes.map_or_else(|| entity.scopes.clone(), shared_list);
        self.make(Change { types, scopes, ..self.change(Op::Update, entity, attributes) }, Some(entity))
    }

    /// Adds observations in any order. All reach history, and the entity shows the newest of each attribute by
    /// `observedAt`. The entity is made if there is none.
    pub fn observe(&mut self, id: &str, fragment: Fragment) -> Result<()> {
        self.observe_on(self.get(id), id, fragment)
    }

    /// As `observe`, on one of the entities with this id.
    pub fn observe_on(&mut self, entity: Option<Arc<Entity>>, id: &str, mut fragment: Fragment) -> Result<()> {
        let place = |it: &Attribute| (it.name.clone(), it.dataset_id.clone());
        let held = entity.iter().flat_map(|entity| &entity.attributes);
        let mut newest: HashMap<_, _> = held.map(|it| (place(it), it.observed_at.map(|time| time.micros))).collect();
        for attribute in &mut fragment.attributes {
            let (time, newest) =
                (attribute.observed_at.map(|it| it.micros), newest.entry(place(attribute)).or_default());
            match newest.zip(time).is_some_and(|(held, new)| Time::outranks(held, new, self.at)) {
                true => attribute.fate = Fate::Late,
                false => *newest = time,
            }
        }
        match entity {
            Some(entity) => self.revise(Op::Observe, &entity, fragment),
            None => self.create(id, fragment),
        }
    }

    /// Its history stays.
    pub fn delete(&mut self, entity: &Entity) -> Result<()> {
        let tombstones = entity.attributes.iter().map(Attribute::tombstone).collect();
        self.make(self.change(Op::Delete, entity, tombstones), Some(entity))
    }

    /// Deletes the entity, which may be gone already, and hides its history.
    pub fn erase(&mut self, entity: &Entity) -> Result<()> {
        self.with_id(&entity.id).iter().try_for_each(|entity| self.delete(entity))?;
        self.make(self.change(Op::Erase, entity, Vec::new()), None)
    }

    /// Removes the attributes that the tombstones name from the entity, which may be gone, and from its history.
    pub fn erase_attributes(&mut self, entity: &Entity, tombstones: Vec<Attribute>) -> Result<()> {
        match (tombstones.is_empty(), self.get(&entity.id)) {
            (true, _) => Ok(()),
            (false, now) => {
                self.make(self.change(Op::Erase, now.as_deref().unwrap_or(entity), tombstones), now.as_deref())
            }
        }
    }

    /// Puts the attribute in the place of one instance in history. A tombstone removes that instance.
    pub fn amend(&mut self, entity: &Entity, instance: &str, attribute: Attribute) -> Result<()> {
        let now = self.get(&entity.id);
        let change = self.change(Op::Amend, now.as_deref().unwrap_or(entity), vec![attribute]);
        self.make(Change { instance: Some(instance.into()), ..change }, now.as_deref())
    }

    fn revise(&mut self, op: Op, entity: &Entity, fragment: Fragment) -> Result<()> {
        let Fragment { mut types, scopes, mut attributes } = fragment;
        attributes.retain(|it| !it.is_deleted() || entity.in_place_of(it).is_some());
        types.retain(|name| !entity.types.contains(name));
        let mut change = self.change(op, entity, attributes);
        if !types.is_empty() {
            change.types = entity.types.iter().cloned().chain(types).collect();
        }
        change.scopes = scopes.map_or(change.scopes, shared_list);
        let is_void = change.attributes.is_empty() && change.types == entity.types && change.scopes == entity.scopes;
        if is_void { Ok(()) } else { self.make(change, Some(entity)) }
    }

    fn change(&self, op: Op, entity: &Entity, attributes: Vec<Attribute>) -> Change {
        let (id, types, scopes) = (entity.id.clone(), entity.types.clone(), entity.scopes.clone());
        Change { op, serial: entity.serial, id, types, scopes, attributes, at: self.at, instance: None }
    }

    fn make(&mut self, mut change: Change, before: Option<&Entity>) -> Result<()> {
        change.attributes.iter_mut().for_each(|it| (it.created_at, it.modified_at) = (0, 0));
        if self.is_by_client
            && change.op == Op::Update
            && let Some(quality) = before.and_then(|it| it.attributes.iter().find(|it| it.shows_quality()))
        {
            change.attributes.retain(|it| it.name != quality.name && &*it.name != IS_SILENT);
        }
        check_limits(&change, before)?;
        self.guard.iter().for_each(|guard| guard.prepare(&mut change, before));
        let after = change.apply(before).map(Arc::new);
        let event = Event { change: &change, before, after: after.as_deref() };

        let mut record = Record::of(&change, self.producer.clone())?;
        let is_told = |watch: &Watch| watch.interest.is_met(&event, self.is_forced, &|id| self.get(id));
        let told = self.queue.watches.iter().filter(|(_, watch)| is_told(watch));
        let (subscribers, watches): (Vec<_>, Vec<_>) = told.map(|(name, watch)| (&**name, watch.clone())).unzip();
        if !watches.is_empty() {
            record.subscribers = Some(subscribers.join(" "));
            record.before = before.map(serde_json::to_string).transpose().context("encoding an entity")?;
        }
        let held = after.as_ref().map_or(0, |after| size_of_val(&after.attributes[..]));
        self.bytes += held + record.attributes.len() + record.before.as_ref().map_or(0, String::len);
        if self.bytes > MOST_BYTES {
            return Err(
                Error::new(ErrorKind::TooLarge, "the request changes too much at once").hint("send it in parts")
            );
        }
        if let Some(guard) = &self.guard {
            let lookup = |id: &str| match self.get(id) {
                oldest if *id != *change.id => oldest,
                oldest => oldest.filter(|it| it.serial != change.serial).or(after.clone()),
            };
            self.bytes += guard.admit(&event, self.producer, &lookup)?;
        }
        let mut entities = self.with_id(&change.id);
        entities.retain(|entity| entity.serial != change.serial);
        entities.extend(after.clone());
        entities.sort_by_key(|entity| entity.serial);
        self.touched.insert(change.id.clone(), entities);
        self.steps.push(Step { change, after, record, watches });
        Ok(())
    }
}

fn check_limits(change: &Change, before: Option<&Entity>) -> Result<()> {
    let too_many = |most: usize, what: &str| {
        Err(Error::new(ErrorKind::TooLarge, format!("an entity can have at most {most} {what}")))
    };
    if change.types.len() + change.scopes.len() > MOST_NAMES {
        return too_many(MOST_NAMES, "types and scopes");
    }
    let is_unfit = |name: &&Name| name.is_empty() || name.contains(' ');
    if let Some(name) = change.types.iter().chain(change.scopes.iter()).find(is_unfit) {
        return Err(Error::invalid(format!("`{}` cannot be a type or a scope", text::clipped(name))));
    }
    let held = before.map_or(&[][..], |before| &before.attributes);
    if held.len() + change.attributes.len() > MOST_ATTRIBUTES {
        let mut places: HashMap<_, _> = HashMap::new();
        places.extend(held.iter().chain(&change.attributes).map(|it| ((&it.name, &it.dataset_id), it.is_deleted())));
        if places.values().filter(|is_deleted| !**is_deleted).count() > MOST_ATTRIBUTES {
            return too_many(MOST_ATTRIBUTES, "attributes");
        }
    }
    Ok(())
}

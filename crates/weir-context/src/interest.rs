//! Which changes a subscriber is told of.

use tokio::sync::watch;
use weir_core::{Context, Result};

use crate::query::{Lookup, Selection};
use crate::{Attribute, Change, Entity, Fate, Name, Op, Record, Records, Store};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    EntityCreated,
    EntityUpdated,
    EntityDeleted,
    AttributeCreated,
    AttributeUpdated,
    AttributeDeleted,
}

/// A change, with its entity on either side.
#[derive(Debug, Clone, Copy)]
pub struct Event<'a> {
    pub change: &'a Change,
    pub before: Option<&'a Entity>,
    pub after: Option<&'a Entity>,
}

impl Event<'_> {
    /// What the attribute of the change took the place of.
    pub fn previous(&self, attribute: &Attribute) -> Option<&Attribute> {
        self.before?.in_place_of(attribute)
    }

    fn trigger_of(&self, attribute: &Attribute) -> Option<Trigger> {
        match (attribute.fate, self.previous(attribute)) {
            (Fate::Set, None) => Some(Trigger::AttributeCreated),
            (Fate::Set, Some(_)) => Some(Trigger::AttributeUpdated),
            (Fate::Deleted, Some(_)) => Some(Trigger::AttributeDeleted),
            (Fate::Deleted, None) | (Fate::Late, _) => None,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Interest {
    pub selection: Selection,
    /// With none, nothing is of interest.
    pub triggers: Vec<Trigger>,
    /// With none, every attribute is.
    pub attributes: Vec<Name>,
    /// Whether to pass over a write of what an attribute already says.
    pub wants_differences: bool,
    /// Whether an attribute differs only if its value does.
    pub ignores_members: bool,
    pub expires_at: Option<i64>,
}

impl Interest {
    pub fn watches(&self, name: &Name) -> bool {
        self.attributes.is_empty() || self.attributes.contains(name)
    }

    pub(crate) fn is_met(&self, event: &Event, is_forced: bool, lookup: Lookup) -> bool {
        let Event { change, before, after } = *event;
        let Some(entity) = after.or(before).filter(|_| change.op != Op::Amend) else { return false };
        let of_entity = match (before, after) {
            (None, _) => Trigger::EntityCreated,
            (_, None) => Trigger::EntityDeleted,
            _ => Trigger::EntityUpdated,
        };
        let wants_entity = self.triggers.contains(&of_entity);
        let is_repeat = |new: &Attribute| {
            let is_same = |old: &Attribute| match self.ignores_members {
                true => old.value == new.value && old.label == new.label,
                false => old.says_the_same(new),
            };
            self.wants_differences && !is_forced && !new.is_deleted() && event.previous(new).is_some_and(is_same)
        };
        let is_news = |attribute: &Attribute| {
            let trigger = event.trigger_of(attribute).filter(|_| self.watches(&attribute.name));
            trigger.is_some_and(|it| wants_entity || self.triggers.contains(&it)) && !is_repeat(attribute)
        };
        let is_whole = wants_entity && of_entity != Trigger::EntityUpdated && self.attributes.is_empty();
        self.expires_at.is_none_or(|expiry| change.at < expiry)
            && (is_whole || change.attributes.iter().any(is_news))
            && self.selection.matches(entity, lookup)
    }
}

/// An interest that the store is serving.
pub struct Watch {
    pub interest: Interest,
    /// No change of interest lies at or after this offset.
    due: watch::Sender<u64>,
}

impl Watch {
    pub(crate) fn new(interest: Interest, due: u64) -> Self {
        Self { interest, due: watch::Sender::new(due) }
    }

    /// Changes that matched the earlier interest may still be on their way, so the two share their signal.
    pub(crate) fn with_interest(&self, interest: Interest) -> Self {
        Self { interest, due: self.due.clone() }
    }

    pub(crate) fn announce(&self, end: u64) {
        self.due.send_replace(end);
    }

    pub fn has_news_past(&self, offset: u64) -> bool {
        *self.due.borrow() > offset
    }

    pub async fn news_past(&self, offset: u64) {
        let _ = self.due.subscribe().wait_for(|due| *due > offset).await;
    }
}

impl Store {
    /// The records from an offset on that name the subscriber, and the offset that they reach.
    pub async fn outbox(&self, subscriber: &str, from: u64) -> Result<(Records, u64)> {
        self.journal.read(from, Some(subscriber)).await
    }
}

impl Record {
    /// The entity before the change. Only a record that has subscribers keeps it.
    pub fn entity_before(&self) -> Result<Option<Entity>> {
        self.before.as_deref().map(serde_json::from_str).transpose().context("reading an entity")
    }
}

//! The actions of `op/update`, which every other write is one of.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::{Attribute, Entity, Fragment, Name, Transaction};

use super::queries::only_one;
use super::read;
use super::view::{View, service_path_of};
use crate::call::Call;
use crate::fault::{Answer, Problem, bad, missing, quoted};

const DEFAULT_TYPE: &str = "Thing";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// The entity must not exist.
    Create,
    Append,
    /// No attribute may exist.
    AppendStrict,
    /// Each attribute must exist.
    Update,
    Replace,
    Delete,
}

/// How much of an attribute that exists a write leaves as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeps {
    Nothing,
    /// That which the write does not name.
    Metadata,
    TypeAndMetadata,
}

pub(super) struct Write<'a> {
    pub action: Action,
    /// Whether an entity that is not there is made.
    pub creates: bool,
    pub id: &'a str,
    pub type_name: Option<&'a str>,
    pub path: &'a str,
    pub attributes: Vec<(Attribute, Keeps)>,
}

/// All members of the body but its id and type.
pub(super) fn attributes(body: &Value, options: &[&str]) -> Answer<Vec<(Attribute, Keeps)>> {
    let members = body.as_object().ok_or_else(|| bad("an entity is an object"))?;
    let read = |(name, json): (&String, &Value)| {
        let clears =
            options.contains(&"overrideMetadata") || json["metadata"].as_object().is_some_and(|it| it.is_empty());
        Ok(match options.contains(&"keyValues") {
            true => (read::typed(read::word(name)?, None, json)?, Keeps::TypeAndMetadata),
            false => (read::attribute(read::word(name)?, json)?, if clears { Keeps::Nothing } else { Keeps::Metadata }),
        })
    };
    members.iter().filter(|(name, _)| !["id", "type"].contains(&name.as_str())).map(read).collect()
}

/// The time of the old value's observation is never the new one's.
fn over(old: &Attribute, mut new: Attribute, keeps: Keeps) -> Answer<Attribute> {
    if keeps == Keeps::TypeAndMetadata && (old.label.is_some() || old.kind != new.kind) {
        new = read::typed(&new.name, Some(super::view::type_of(old)), &new.value.to_json())?;
    }
    if keeps != Keeps::Nothing {
        let kept: Vec<_> = old.members.iter().filter(|it| new.member(&it.name).is_none()).cloned().collect();
        new.members = kept.into_iter().chain(new.members.iter().cloned()).collect();
        new.unit_code = new.unit_code.or(old.unit_code.clone());
    }
    Ok(Attribute { dataset_id: old.dataset_id.clone(), ..new })
}

impl Write<'_> {
    fn target(&self, with_id: Vec<Arc<Entity>>) -> Answer<Option<Arc<Entity>>> {
        let type_name = self.type_name.or((self.action == Action::Create).then_some(DEFAULT_TYPE));
        let is_it = |entity: &Arc<Entity>| {
            let is_in_path = service_path_of(entity) == self.path || entity.scopes.iter().any(|it| &**it == self.path);
            is_in_path && type_name.is_none_or(|name| entity.types.iter().any(|own| &**own == name))
        };
        only_one(with_id.into_iter().filter(is_it).collect(), self.id)
    }

    /// Sends an update's registered attributes to their providers, and keeps the rest. Returns whether none is left.
    pub async fn forward(&mut self, call: &Call<'_>) -> Answer<bool> {
        let registrations = &call.broker.registrations;
        if self.action != Action::Update {
            return Ok(false);
        }
        let known = self.target(call.broker.store.with_id(self.id))?.map(|entity| entity.types.to_vec());
        let types = self.type_name.map(|name| vec![Name::from(name)]).or(known).unwrap_or_default();
        let (count, mut kept) = (self.attributes.len(), Vec::new());
        for (attribute, keeps) in std::mem::take(&mut self.attributes) {
            let Some(registration) = registrations.taker(Some(self.path), self.id, &types, &attribute.name) else {
                kept.push((attribute, keeps));
                continue;
            };
            let offered = registration.document.body["dataProvided"]["entities"].as_array();
            let offered = offered.and_then(|all| all.iter().find(|it| it["id"] == self.id)?["type"].as_str());
            let type_name = types.first().map(|name| &**name).or(offered).unwrap_or(DEFAULT_TYPE);
            let entity =
                json!({"id": self.id, "type": type_name, &*attribute.name: View::default().attribute(&attribute)});
            let body = json!({"actionType": "update", "entities": [entity]});
            registrations.forward(call, &registration, "POST", "/op/update", body).await?;
        }
        self.attributes = kept;
        Ok(count > 0 && self.attributes.is_empty())
    }

    /// Does what it can: attributes that the action rules out are reported, and the others are written.
    pub fn apply(self, transaction: &mut Transaction) -> Answer<()> {
        let Some(entity) = self.target(transaction.with_id(self.id))? else {
            if !self.creates {
                return Err(missing("entity", self.id));
            }
            let fragment = Fragment {
                types: vec![read::word(self.type_name.unwrap_or(DEFAULT_TYPE))?.into()],
                scopes: (self.path != "/").then(|| vec![self.path.into()]),
                attributes: self.attributes.into_iter().map(|(attribute, _)| attribute).collect(),
            };
            return Ok(transaction.create(read::word(self.id)?, fragment)?);
        };
        match self.action {
            Action::Create => return Err(Problem::EXISTS.because("Already Exists")),
            Action::Delete if self.attributes.is_empty() => return Ok(transaction.delete(&entity)?),
            _ => {}
        }
        let (mut written, mut left) = (Vec::new(), Vec::new());
        for (new, keeps) in self.attributes {
            match (self.action, entity.attribute(&new.name)) {
                (Action::AppendStrict, Some(_)) | (Action::Update | Action::Delete, None) => left.push(new.name),
                (Action::Delete, Some(_)) => written.extend(entity.instances(&new.name).map(Attribute::tombstone)),
                (Action::Replace, _) | (_, None) => written.push(new),
                (_, Some(old)) => written.push(over(old, new, keeps)?),
            }
        }
        let is_partial = !written.is_empty();
        match self.action {
            Action::Replace => transaction.replace(&entity, written.into())?,
            _ => transaction.update(&entity, written.into())?,
        }
        let (problem, has) = match self.action {
            _ if left.is_empty() => return Ok(()),
            Action::AppendStrict => (Problem::EXISTS, "already has"),
            _ => (Problem::NOT_FOUND, "has no"),
        };
        let detail = format!("{} {has} {}", quoted(self.id), quoted(&left.join(", ")));
        Err(if is_partial { Problem::PARTIAL } else { problem }.because(detail))
    }
}

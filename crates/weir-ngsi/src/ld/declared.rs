//! Entities that a project's file declares, in NGSI-LD's normalized or concise form.

use std::sync::Arc;

use serde_json::Value;
use weir_context::{Fragment, Store};
use weir_core::{Error, Result};

use super::{Context, read};
use crate::Broker;
use crate::shape::Shape;

pub struct Declared(Vec<(String, Fragment)>);

impl Declared {
    /// `file` has `entities`, and perhaps an `@context`.
    pub async fn read(broker: &Broker, file: &Value) -> Result<Self> {
        file.only("the file", "kind name description @context entities")?;
        let context = match file.get("@context") {
            Some(source) => broker.contexts.resolve(source).await?,
            None => Context::core(),
        };
        let mut entities = Vec::new();
        for (index, entity) in file.items("entities")?.iter().enumerate() {
            let read = || match read::fragment(entity, context.terms())? {
                _ if entity.get("@context").is_some() => {
                    Err(Error::invalid("`@context` belongs at the top of the file"))
                }
                fragment if fragment.types.is_empty() => Err(Error::invalid("it has no `type`")),
                fragment => Ok((read::id(entity)?.to_owned(), fragment)),
            };
            entities.push(read().map_err(|error| error.within(format_args!("entity {}", index + 1)))?);
        }
        Ok(Self(entities))
    }

    pub fn entities(&self) -> impl Iterator<Item = &Fragment> {
        self.0.iter().map(|(_, fragment)| fragment)
    }

    /// All in one commit. It writes only what differs, and leaves other attributes alone.
    pub async fn load(files: Vec<Self>, store: &Arc<Store>, producer: &Arc<str>) -> Result<()> {
        let work = |transaction: &mut weir_context::Transaction| {
            files.into_iter().flat_map(|file| file.0).try_for_each(|(id, mut fragment)| match transaction.get(&id) {
                Some(entity) => {
                    fragment
                        .attributes
                        .retain(|new| !entity.in_place_of(new).is_some_and(|old| old.says_the_same(new)));
                    transaction.update(&entity, fragment)
                }
                None => transaction.create(&id, fragment),
            })
        };
        store.write(producer, work).await
    }
}

//! Entities in SQL. `entities."Device"` has a row for each device, and `entity_history."Device"` one for each value
//! that any of them has had. Types and attributes go by their short names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use weir_context::query::{Logic, Selection, Selector};
use weir_context::{Entity, Name, Store};
use weir_core::Result;
use weir_sql::{TableName, TableProvider, streamed_table};

use super::columns::{self, array, batch, texts, times};
use crate::Session;

pub(crate) const SCHEMAS: [&str; 2] = ["entities", "entity_history"];
pub(super) const ROWS_PER_BATCH: usize = 8192;

fn types_named(store: &Store, short_name: &str) -> Vec<Name> {
    store.types().into_iter().filter(|it| it.local() == short_name).collect()
}

/// Oldest first.
pub(super) fn of_type(store: &Store, short_name: &str) -> Vec<Arc<Entity>> {
    let types = Some(Logic::Any(types_named(store, short_name).into_iter().map(Logic::One).collect()));
    let selection = Selection { selectors: vec![Selector { types, ..Selector::default() }], ..Selection::default() };
    store.select(&selection).collect()
}

impl Session {
    /// The short names of the types that there are, or that deleted entities had.
    pub(super) fn entity_types(&self) -> BTreeSet<String> {
        let types = self.open_broker().map(|broker| broker.store.types());
        types.iter().flatten().map(|name| name.local().to_owned()).collect()
    }

    pub(crate) fn entity_tables(&self) -> Vec<TableName> {
        let names = self.entity_types();
        let in_schema = |schema| names.iter().map(move |name| TableName { schema: Some(schema), name: name.clone() });
        SCHEMAS.into_iter().flat_map(in_schema).collect()
    }

    pub(crate) async fn entity_table(&self, name: &TableName) -> Result<Arc<dyn TableProvider>> {
        let store = self.entities().await?;
        match name.schema == Some(SCHEMAS[1]) {
            true => self.history_table(types_named(&store, &name.name)),
            false => current_table(of_type(&store, &name.name)),
        }
    }
}

fn current_table(entities: Vec<Arc<Entity>>) -> Result<Arc<dyn TableProvider>> {
    let types = columns::types(entities.iter().flat_map(|entity| &entity.attributes));
    // Attributes that would share a short name keep their IRIs.
    let mut uses: HashMap<_, _> = ["id", "_scope", "_created_at", "_modified_at"].map(|own| (own, 1)).into();
    types.keys().for_each(|name| *uses.entry(name.local()).or_default() += 1);
    let title = |name: &Name| if uses[name.local()] == 1 { name.local().to_owned() } else { name.iri().into_owned() };
    let columns: Vec<_> = types.iter().map(|(name, it)| (title(name), name.clone(), *it)).collect();
    let batch_of = move |entities: &[Arc<Entity>]| {
        let mut arrays = vec![("id", texts(entities.iter().map(|it| Some(&it.id))))];
        for (title, name, as_type) in &columns {
            arrays.push((title, array(*as_type, entities.iter().map(|it| Some(&it.attribute(name)?.value)))?));
        }
        arrays.push(("_scope", texts(entities.iter().map(|it| it.scopes.first().map(|scope| &**scope)))));
        arrays.push(("_created_at", times(entities.iter().map(|it| Some(it.created_at)))?));
        arrays.push(("_modified_at", times(entities.iter().map(|it| Some(it.modified_at)))?));
        batch(arrays)
    };
    let (schema, shared) = (batch_of(&[])?.schema(), Arc::new((entities, batch_of)));
    streamed_table(schema, move || {
        let (count, shared) = (shared.0.len(), shared.clone());
        let starts = (0..count).step_by(ROWS_PER_BATCH);
        Box::new(starts.map(move |start| shared.1(&shared.0[start..count.min(start + ROWS_PER_BATCH)])))
    })
}

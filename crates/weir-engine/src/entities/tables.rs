//! Entities in SQL. `entities."Device"` has a row for each device, and `entity_history."Device"` one for each value
//! that any of them has had. Types and attributes go by their short names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use weir_context::query::{Logic, Selection, Selector};
use weir_context::{Entity, Name, Store};
use weir_contract::{Link, Object, Property, Type};
use weir_core::{Context, Result};
use weir_format::arrow_type;
use weir_sql::{TableName, TableProvider, streamed_table};

use super::columns::{self, array, batch, texts, times};
use crate::Session;

pub(crate) const SCHEMAS: [&str; 2] = ["entities", "entity_history"];
pub(super) const ROWS_PER_BATCH: usize = 8192;

fn types_named(store: &Store, short_name: &str) -> Vec<Name> {
    store.types().into_iter().filter(|it| it.local() == short_name).collect()
}

/// Oldest first.
pub(crate) fn of_type(store: &Store, short_name: &str) -> Vec<Arc<Entity>> {
    first_of_type(store, short_name, usize::MAX)
}

pub(crate) fn first_of_type(store: &Store, short_name: &str, count: usize) -> Vec<Arc<Entity>> {
    let types = Some(Logic::Any(types_named(store, short_name).into_iter().map(Logic::One).collect()));
    let selection = Selection { selectors: vec![Selector { types, ..Selector::default() }], ..Selection::default() };
    store.select(&selection).take(count).collect()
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

impl Session {
    /// An attribute that no entity has is a column of no type.
    pub(crate) fn entities_as_master_data(
        &self,
        link: &Link,
        names: &BTreeSet<String>,
    ) -> Result<(Object, RecordBatch)> {
        let kind = weir_link::Kind::of(link);
        let mut entities = self.open_broker().map(|it| of_type(&it.store, kind.short_name())).unwrap_or_default();
        entities.retain(|it| kind.has(it) && it.id.starts_with(&link.prefix));
        let mut object = Object { name: kind.short_name().to_owned(), key: vec![0], ..Object::default() };
        object.properties.push(Property::new(&link.id, Type::String));
        let mut arrays = vec![texts(entities.iter().map(|it| it.id.strip_prefix(&link.prefix)))];
        for name in names.iter().filter(|name| **name != link.id) {
            let attributes = || entities.iter().map(|it| it.attribute_by_short_name(name));
            let as_type = columns::types(attributes().flatten()).into_values().reduce(columns::wider);
            object.properties.push(Property::new(name, as_type.map_or(Type::Any, |it| it.in_contract())));
            arrays.push(array(as_type.unwrap_or_default(), attributes().map(|it| Some(&it?.value)))?);
        }
        let typed = object.properties.iter().zip(&arrays).map(|(property, array)| {
            Ok((property.name.as_str(), cast(array, &arrow_type(&property.data_type)).context("reading entities")?))
        });
        let batch = batch(typed.collect::<Result<Vec<_>>>()?)?;
        Ok((object, batch))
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

//! Entities in SQL. `entities."Device"` has a row for each device, and `entity_history."Device"` one for each value
//! that any of them has had. Types and attributes go by their short names.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use weir_context::query::{Logic, Selection, Selector};
use weir_context::{Attribute, Datum, Entity, Evolution, Name, Time};
use weir_core::{Context, Result};
use weir_format::timestamp_type;
use weir_sql::{TableName, TableProvider, quote_text, streamed_table};

use super::CHANGES;
use crate::Session;

pub(crate) const SCHEMAS: [&str; 2] = ["entities", "entity_history"];
const ROWS_PER_BATCH: usize = 8192;
const BUILDING: &str = "building a table of entities";

/// The narrowest type that holds all of an attribute's values. Any mixture is text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Column {
    Boolean,
    Integer,
    Number,
    Time,
    Text,
}

impl Column {
    fn of(value: &Datum) -> Option<Self> {
        Some(match value {
            Datum::Null => return None,
            Datum::Bool(_) => Self::Boolean,
            Datum::Number(number) if number.is_i64() => Self::Integer,
            Datum::Number(_) => Self::Number,
            _ if time_of(value).is_some() => Self::Time,
            _ => Self::Text,
        })
    }

    fn with(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Integer, Self::Number) | (Self::Number, Self::Integer) => Self::Number,
            _ => Self::Text,
        }
    }

    fn array<'a>(self, values: impl Iterator<Item = Option<&'a Datum>>) -> Result<ArrayRef> {
        Ok(match self {
            Self::Boolean => Arc::new(values.map(|it| it?.to_json().as_bool()).collect::<BooleanArray>()),
            Self::Integer => Arc::new(values.map(|it| it?.to_json().as_i64()).collect::<Int64Array>()),
            Self::Number => Arc::new(values.map(|it| it?.as_f64()).collect::<Float64Array>()),
            Self::Time => times(values.map(|it| time_of(it?)))?,
            Self::Text => texts(values.map(|it| text_of(it?))),
        })
    }
}

/// Of a text, or of a typed literal.
fn time_of(value: &Datum) -> Option<i64> {
    let is_list = matches!(value, Datum::Json(raw) if raw.get().starts_with('['));
    Some(Time::parse(value.elements().first().filter(|_| !is_list)?.as_str()?)?.micros)
}

fn text_of(value: &Datum) -> Option<String> {
    (*value != Datum::Null).then(|| value.as_str().map_or_else(|| value.to_json().to_string(), str::to_owned))
}

fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn times(values: impl Iterator<Item = Option<i64>>) -> Result<ArrayRef> {
    cast(&values.collect::<Int64Array>(), &timestamp_type()).context(BUILDING)
}

fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, it)| (name, it, true))).context(BUILDING)
}

fn table<T: Send + Sync + 'static>(
    rows: Vec<T>,
    batch_of: impl Fn(&[T]) -> Result<RecordBatch> + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    let (schema, shared) = (batch_of(&[])?.schema(), Arc::new((rows, batch_of)));
    streamed_table(schema, move || {
        let (count, shared) = (shared.0.len(), shared.clone());
        let starts = (0..count).step_by(ROWS_PER_BATCH);
        Box::new(starts.map(move |start| shared.1(&shared.0[start..count.min(start + ROWS_PER_BATCH)])))
    })
}

impl Session {
    /// The types that there are, or that deleted entities had.
    fn entity_types(&self) -> BTreeSet<Name> {
        self.tenant.entities.broker.read().as_ref().map(|broker| broker.store.types()).unwrap_or_default()
    }

    pub(crate) fn entity_tables(&self) -> Vec<TableName> {
        let names: BTreeSet<_> = self.entity_types().iter().map(|name| name.local().to_owned()).collect();
        let in_schema = |schema| names.iter().map(move |name| TableName { schema: Some(schema), name: name.clone() });
        SCHEMAS.into_iter().flat_map(in_schema).collect()
    }

    pub(crate) async fn entity_table(&self, name: &TableName) -> Result<Arc<dyn TableProvider>> {
        let types: Vec<_> = self.entity_types().into_iter().filter(|it| it.local() == name.name).collect();
        if name.schema == Some(SCHEMAS[1]) {
            return self.history_table(&types).await;
        }
        let types = Some(Logic::Any(types.into_iter().map(Logic::One).collect()));
        let selection =
            Selection { selectors: vec![Selector { types, ..Selector::default() }], ..Selection::default() };
        current_table(self.entities().await?.select(&selection).collect())
    }

    async fn history_table(&self, types: &[Name]) -> Result<Arc<dyn TableProvider>> {
        let has_type = |name: &Name| format!("strpos(' ' || types || ' ', {}) > 0", quote_text(&format!(" {name} ")));
        let condition =
            types.iter().map(has_type).chain(["op in ('amend', 'erase')".to_owned()]).collect::<Vec<_>>().join(" or ");
        let mut records = super::journal::selected(self, &self.system_snapshot(CHANGES)?, &condition).await?;
        records.sort_unstable_by_key(|record| record.offset);
        let mut rows = Vec::new();
        for (id, evolution) in Evolution::of_each(records)? {
            let set = evolution.into_instances().filter(|(_, instance)| !instance.is_deleted());
            rows.extend(set.map(|(_, instance)| (id.clone(), instance)));
        }
        table(rows, |rows: &[(Arc<str>, Attribute)]| {
            let each = || rows.iter().map(|(_, instance)| instance);
            batch([
                ("id", texts(rows.iter().map(|(id, _)| Some(id)))),
                ("attribute", texts(each().map(|it| Some(it.name.local())))),
                ("value", Column::Text.array(each().map(|it| Some(&it.value)))?),
                ("number", Column::Number.array(each().map(|it| Some(&it.value)))?),
                ("unit_code", texts(each().map(|it| it.unit_code.as_deref()))),
                ("dataset_id", texts(each().map(|it| it.dataset_id.as_deref()))),
                ("observed_at", times(each().map(|it| Some(it.observed_at?.micros)))?),
                ("modified_at", times(each().map(|it| Some(it.modified_at)))?),
            ])
        })
    }
}

fn current_table(entities: Vec<Arc<Entity>>) -> Result<Arc<dyn TableProvider>> {
    let mut columns = BTreeMap::<Name, Option<Column>>::new();
    for attribute in entities.iter().flat_map(|entity| &entity.attributes) {
        let column = columns.entry(attribute.name.clone()).or_default();
        if *column != Some(Column::Text) {
            *column = column.iter().copied().chain(Column::of(&attribute.value)).reduce(Column::with);
        }
    }
    // Attributes that would share a short name keep their IRIs.
    let mut uses: HashMap<_, _> = ["id", "_scope", "_created_at", "_modified_at"].map(|own| (own, 1)).into();
    columns.keys().for_each(|name| *uses.entry(name.local()).or_default() += 1);
    let title = |name: &Name| if uses[name.local()] == 1 { name.local().to_owned() } else { name.iri().into_owned() };
    let columns: Vec<_> =
        columns.iter().map(|(name, it)| (title(name), name.clone(), it.unwrap_or(Column::Text))).collect();
    table(entities, move |entities| {
        let mut arrays = vec![("id", texts(entities.iter().map(|it| Some(&it.id))))];
        for (title, name, column) in &columns {
            arrays.push((title, column.array(entities.iter().map(|it| Some(&it.attribute(name)?.value)))?));
        }
        arrays.push(("_scope", texts(entities.iter().map(|it| it.scopes.first().map(|scope| &**scope)))));
        arrays.push(("_created_at", times(entities.iter().map(|it| Some(it.created_at)))?));
        arrays.push(("_modified_at", times(entities.iter().map(|it| Some(it.modified_at)))?));
        batch(arrays)
    })
}

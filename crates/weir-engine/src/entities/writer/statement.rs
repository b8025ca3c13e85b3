//! What a row says of an entity's attributes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use indexmap::IndexMap;
use serde_json::{Map, Value};
use weir_context::{Attribute, Datum, Entity, Time};
use weir_contract::Object;
use weir_core::{Context, Error, Result};
use weir_format::Renderer;
use weir_pipeline::{EntityOutput, Written};

const OFFSET: &str = "_offset";

pub(super) struct Reading<'a> {
    output: &'a EntityOutput,
    time: Option<&'a str>,
    written: IndexMap<&'a str, Written<'a>>,
}

/// What one row says of one attribute.
pub(super) struct Statement<'a> {
    pub id: Arc<str>,
    pub name: &'a str,
    time: Option<Time>,
    offset: u64,
    said: Said<'a>,
}

enum Said<'a> {
    Whole(Value),
    /// Those that are null are taken out of the value.
    Members(Vec<(&'a str, Value)>),
}

impl<'a> Reading<'a> {
    pub fn new(output: &'a EntityOutput, stream: &'a Object) -> Result<Self> {
        Ok(Self { output, time: output.time_in(stream), written: output.written()? })
    }

    pub fn has_time(&self) -> bool {
        self.time.is_some()
    }

    pub fn columns(&self) -> Vec<String> {
        let values = self.output.attributes.values().map(String::as_str);
        let names = std::collections::BTreeSet::from_iter(values.chain([&self.output.id, OFFSET]).chain(self.time));
        names.into_iter().map(str::to_owned).collect()
    }

    /// Each row's statements. It makes none about an attribute whose columns are all null.
    pub fn rows(&self, batch: &RecordBatch) -> Result<Vec<Result<Vec<Statement<'a>>>>> {
        let places = self.columns().into_iter().map(|name| batch.schema_ref().index_of(&name));
        let batch = places.collect::<Result<Vec<_>, _>>().and_then(|it| batch.project(&it)).context("reading rows")?;
        let renderer = Renderer::of_rows(&batch)?;
        let row = |row| self.row(&serde_json::from_str(&renderer.json(row)).or_invalid("a value is not JSON")?);
        Ok((0..batch.num_rows()).map(row).collect())
    }

    fn row(&self, row: &Value) -> Result<Vec<Statement<'a>>> {
        let id: Arc<str> = match &row[&self.output.id] {
            Value::String(id) if !id.is_empty() => id.as_str().into(),
            Value::Number(id) => id.to_string().into(),
            _ => return Err(Error::invalid(format!("`{}` is empty", self.output.id))),
        };
        let time = |name| {
            let time = row[name].as_str().and_then(Time::parse).map(|time| time.micros.into());
            time.ok_or_else(|| Error::invalid(format!("`{name}` is null, or not in the years 1 to 9999")))
        };
        let (time, offset) = (self.time.map(time).transpose()?, row[OFFSET].as_u64().unwrap_or_default());
        let said = |written: &Written<'a>| match written {
            Written::Whole(column) => (!row[column].is_null()).then(|| Said::Whole(row[column].clone())),
            Written::Members(members) => (members.iter().any(|(_, column)| !row[column].is_null()))
                .then(|| Said::Members(members.iter().map(|(name, column)| (*name, row[column].clone())).collect())),
        };
        let statement = |(name, written): (&&'a str, _)| {
            Some(Statement { id: id.clone(), name, time, offset, said: said(written)? })
        };
        Ok(self.written.iter().filter_map(statement).collect())
    }
}

impl<'a> Statement<'a> {
    /// The greater is the newer.
    pub fn order(&self) -> (Option<i64>, u64) {
        (self.time.map(|time| time.micros), self.offset)
    }

    pub fn moment(&self) -> (Arc<str>, &'a str, Option<i64>) {
        (self.id.clone(), self.name, self.order().0)
    }

    fn old<'e>(&self, entity: Option<&'e Entity>) -> Option<&'e Attribute> {
        entity?.attribute_by_short_name(self.name).filter(|old| old.dataset_id.is_none())
    }

    /// The members of the old value that this says nothing of.
    fn other_members(&self, old: Option<&Attribute>) -> Map<String, Value> {
        let (Said::Members(members), Some(Value::Object(mut others))) = (&self.said, old.map(|it| it.value.to_json()))
        else {
            return Map::new();
        };
        others.retain(|name, _| members.iter().all(|(own, _)| own != name));
        others
    }

    pub fn attribute_on(&self, entity: Option<&Entity>) -> Attribute {
        let old = self.old(entity);
        let value = match &self.said {
            Said::Whole(value) => Datum::from(value),
            Said::Members(members) => {
                let own =
                    members.iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name.to_string(), it.clone()));
                Datum::from(&self.other_members(old).into_iter().chain(own).collect::<Value>())
            }
        };
        Attribute::succeeding(old, self.name, value, self.time)
    }

    pub fn is_shown_by(&self, entity: Option<&Entity>) -> bool {
        self.old(entity).is_some_and(|old| old.says_the_same(&self.attribute_on(entity)))
    }

    /// The attribute without what this says, which is a tombstone unless others have written members of it.
    pub fn withdrawn_from(&self, entity: &Entity) -> Attribute {
        let (shown, others) = (self.attribute_on(Some(entity)), self.other_members(self.old(Some(entity))));
        match others.is_empty() {
            true => shown.tombstone(),
            false => Attribute { value: Datum::from(&Value::Object(others)), observed_at: None, ..shown },
        }
    }
}

//! What master data says of each series.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Schema;
use foldhash::HashMap;
use weir_contract::{Object, Type};
use weir_core::{Error, Result, text};
use weir_format::{SERIES_SEPARATOR, series_names};
use weir_sql::Condition;

use crate::readings::{floats, micros, rows_where};
use crate::{MICROS, Plan};

/// One row of master data.
#[derive(Debug, Default)]
pub(crate) struct Given {
    /// In the order of `Plan::master_columns`.
    pub numbers: Vec<f64>,
    /// The columns that put series in groups, by name.
    pub groups: Vec<(Arc<str>, String)>,
    pub rests: bool,
}

#[derive(Default)]
pub(crate) struct Master {
    /// For each part of the master data's key, the part of a series' name that it matches.
    parts: Vec<usize>,
    rows: HashMap<String, Arc<Given>>,
}

/// A period is in seconds or spelt out, and a time becomes seconds since 1970.
fn limits(column: &ArrayRef) -> Result<ScalarBuffer<f64>> {
    if column.data_type().is_temporal() {
        return Ok(micros(column)?.iter().map(|time| time.map_or(f64::NAN, |it| it as f64 / MICROS)).collect());
    }
    let Some(texts) = column.as_string_view_opt() else { return floats(column) };
    let read = |text: &str| text.parse().ok().or_else(|| Some(humantime::parse_duration(text).ok()?.as_secs_f64()));
    Ok(texts.iter().map(|text| text.and_then(read).unwrap_or(f64::NAN)).collect())
}

impl Master {
    /// `batches` have the properties of `object` first, in order. Of rows with one key, the last counts.
    pub fn new(plan: &Plan, object: &Object, batches: &[RecordBatch]) -> Result<Self> {
        let series: Vec<_> = plan.series.iter().map(|column| plan.object.properties[*column].name.as_str()).collect();
        let by_name: Option<Vec<_>> =
            object.key_names().iter().map(|it| series.iter().position(|own| own == it)).collect();
        let by_place = (object.key.len() == series.len()).then(|| (0..series.len()).collect());
        let parts = by_name.or(by_place).filter(|parts| !parts.is_empty()).ok_or_else(|| {
            Error::invalid(format!("the key of `{}` does not say which series a row is for", object.name))
                .hint(format!("give it the key {}", text::listed(&series, 5)))
        })?;
        let column = |name: &str| {
            object.index_of(name).ok_or_else(|| {
                Error::invalid(format!("the master data `{}` has no `{name}`", object.name))
                    .hint(text::suggest(name, object.properties.iter().map(|it| it.name.as_str())))
            })
        };
        let number_columns = plan.master_columns.iter().map(|name| column(name)).collect::<Result<Vec<_>>>()?;
        let group_columns = plan.master_groups().map(|it| Ok((Arc::from(&**it), column(it)?)));
        let group_columns = group_columns.collect::<Result<Vec<(Arc<str>, _)>>>()?;
        let schema = Schema::new(object.properties.iter().map(weir_format::arrow_field).collect::<Vec<_>>()).into();
        let active = plan.master_condition().map(|sql| Condition::new(sql, &schema));
        // An attribute that no entity has yet is of no type, and says of no series that it rests.
        let is_unset =
            |name: &String| object.index_of(name).is_some_and(|it| object.properties[it].data_type == Type::Any);
        let is_unknown =
            plan.object.settings.watch.master_data.is_none() && plan.condition_names().iter().any(is_unset);
        let active = active.filter(|_| !is_unknown).transpose().map_err(|it| it.within("active"))?;

        let mut rows = HashMap::default();
        for batch in batches {
            let numbers = number_columns.iter().map(|it| limits(batch.column(*it))).collect::<Result<Vec<_>>>()?;
            let groups = group_columns.iter().map(|(name, it)| Ok((name, series_names(batch, &[*it])?)));
            let groups = groups.collect::<Result<Vec<_>>>()?;
            let rests = active.as_ref().map(|it| it.evaluate_each(batch, true).map(|it| rows_where(&it, false)));
            let rests = rests.transpose()?;
            for (row, key) in series_names(batch, &object.key)?.iter().enumerate() {
                let given = Given {
                    numbers: numbers.iter().map(|column| column[row]).collect(),
                    groups: groups.iter().map(|(name, it)| (Arc::clone(name), it.value(row).to_owned())).collect(),
                    rests: rests.as_ref().is_some_and(|rests| rests.value(row)),
                };
                rows.extend(key.map(|key| (key.to_owned(), Arc::new(given))));
            }
        }
        Ok(Self { parts, rows })
    }

    pub fn of(&self, parts: &[String]) -> Option<Arc<Given>> {
        let key = self.parts.iter().map(|part| parts.get(*part).map(String::as_str)).collect::<Option<Vec<_>>>()?;
        self.rows.get(&key.join(SERIES_SEPARATOR)).cloned()
    }
}

impl Plan {
    fn master_groups(&self) -> impl Iterator<Item = &String> {
        let by = self.channels.iter().flat_map(|tests| &tests.stated).flat_map(|it| &it.by);
        by.filter(|name| self.object.index_of(name).is_none())
    }

    fn master_condition(&self) -> Option<&str> {
        self.object.settings.watch.active.as_ref().filter(|_| self.active.is_none()).map(|sql| sql.text.as_str())
    }

    fn condition_names(&self) -> BTreeSet<String> {
        self.master_condition().and_then(|sql| weir_sql::names_in(sql).ok()).unwrap_or_default()
    }

    /// All that the tests take from master data, or else from each series' entity.
    pub fn looked_up(&self) -> BTreeSet<String> {
        self.master_columns.iter().chain(self.master_groups()).cloned().chain(self.condition_names()).collect()
    }

    /// Refuses master data that lacks what the tests take from it.
    pub fn fits_master(&self, object: &Object) -> Result<()> {
        Master::new(self, object, &[]).map(drop)
    }
}

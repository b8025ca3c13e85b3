//! The tables that a pipeline's SQL may read: streams by name, and selections of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlanBuilder, ident, lit};
use parking_lot::Mutex;
use weir_contract::Contract;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_sql::{FlagKeys, TableName, TableProvider, Tables, sql_error};
use weir_stream::{Snapshot, View};

use crate::{Input, Spec};

/// In a selection, the stream that each row is from.
const STREAM: &str = "_stream";

/// Before a stream's name, the name of its flags.
pub const FLAGS: &str = "flags.";

/// Before a type's name, the name of the stream that has its entities as they are now.
pub const ENTITIES: &str = "entities.";

/// The schema and the name by which SQL reads a stream that Weir keeps for pipelines.
fn own_table(stream: &str) -> Option<(Option<&'static str>, &str)> {
    let table = |prefix: &'static str| Some((prefix.strip_suffix('.'), stream.strip_prefix(prefix)?));
    [FLAGS, ENTITIES].into_iter().find_map(table)
}

/// A tenant's streams, their flags and its entities, as they are or as they are about to be.
pub type Known = BTreeMap<String, Snapshot>;

pub(crate) struct Inputs<'a> {
    pub spec: &'a Spec,
    pub known: &'a Known,
    /// If not, each stream stands for its columns alone.
    pub has_rows: bool,
    /// The streams that were asked for, and whether in their current view alone.
    pub opened: Mutex<BTreeMap<String, bool>>,
}

/// `v2` and `2.1` are 2.0.0 and 2.1.0.
pub(crate) fn version_of(contract: &Contract) -> Option<semver::Version> {
    let mut numbers = contract.version.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
    Some(semver::Version::new(numbers.next()?, numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
}

impl Input {
    pub fn selects(&self, stream: &str, stage: Option<&str>) -> Result<bool> {
        let pattern = self.pattern.as_deref().unwrap_or("*");
        let pattern = glob::Pattern::new(pattern).or_invalid(format_args!("`{pattern}` is not a pattern"))?;
        Ok(pattern.matches(stream)
            && own_table(stream).is_none()
            && self.stage.as_deref().is_none_or(|wanted| Some(wanted) == stage))
    }

    fn accepts(&self, stream: &str, contract: &Contract) -> Result<()> {
        let Some(range) = &self.versions else { return Ok(()) };
        let accepted =
            semver::VersionReq::parse(range).or_invalid(format_args!("`{range}` is not a range of versions"))?;
        match version_of(contract).is_some_and(|version| accepted.matches(&version)) {
            true => Ok(()),
            false => {
                Err(Error::invalid(format!("it accepts `{stream}` at {range}, and that is at {}", contract.version)))
            }
        }
    }
}

impl Inputs<'_> {
    fn stream(&self, name: &str, view: View, input: Option<&Input>) -> Result<Arc<dyn TableProvider>> {
        let snapshot = &self.known[name];
        *self.opened.lock().entry(name.to_owned()).or_insert(true) &= view == View::Current;
        input.into_iter().try_for_each(|input| input.accepts(name, &snapshot.definition.contract))?;
        // Columns that the contract has dropped are left out, as they are when a change to it is planned.
        let (table, object) = (snapshot.view(view)?, &snapshot.definition.gate.object);
        let columns = table.schema();
        let is_shown = |name: &&String| name.starts_with('_') || object.index_of(name).is_some();
        let shown: Vec<_> = columns.fields().iter().map(|field| field.name()).filter(is_shown).map(ident).collect();
        let table = if self.has_rows { table } else { Arc::new(EmptyTable::new(columns)) };
        let scan =
            LogicalPlanBuilder::scan(datafusion::common::TableReference::bare(name), provider_as_source(table), None);
        Ok(Arc::new(ViewTable::new(scan.and_then(|it| it.project(shown)?.build()).map_err(sql_error)?, None)))
    }

    fn selection(&self, name: &str, input: &Input) -> Result<Arc<dyn TableProvider>> {
        let mut union: Option<LogicalPlanBuilder> = None;
        for (stream, snapshot) in self.known.iter().filter(|(stream, _)| *stream != self.spec.stream()) {
            if !input.selects(stream, snapshot.definition.gate.object.settings.stage.as_deref())? {
                continue;
            }
            let table = self.stream(stream, View::Current, Some(input))?;
            let columns: Vec<_> = table.schema().fields().iter().map(|field| ident(field.name())).collect();
            let named =
                columns.into_iter().filter(|it| *it != ident(STREAM)).chain([lit(stream.as_str()).alias(STREAM)]);
            let part =
                LogicalPlanBuilder::scan("selected", provider_as_source(table), None).and_then(|it| it.project(named));
            let joined = part.and_then(|part| match union.take() {
                Some(others) => others.union_by_name(part.build()?),
                None => Ok(part),
            });
            union = Some(joined.map_err(sql_error)?);
        }
        let none = || Error::new(ErrorKind::NotFound, format!("its input `{name}` selects no stream"));
        Ok(Arc::new(ViewTable::new(union.ok_or_else(none)?.build().map_err(sql_error)?, None)))
    }
}

#[async_trait]
impl Tables for Inputs<'_> {
    fn names(&self) -> Vec<TableName> {
        let own = || self.known.keys().filter(|name| own_table(name).is_none());
        let streams = View::ALL.iter().flat_map(|view| own().map(|name| (view.schema(), name.as_str())));

        let selections =
            self.spec.inputs.iter().filter(|(_, input)| input.is_selection()).map(|(name, _)| (None, name.as_str()));
        streams
            .chain(self.known.keys().filter_map(|name| own_table(name)))
            .chain(selections)
            .map(|(schema, name)| TableName { schema, name: name.to_owned() })
            .collect()
    }

    fn flag_keys(&self, stream: &str) -> Option<FlagKeys> {
        weir_sensor::flag_keys(&self.known.get(stream)?.definition.gate.object)
    }

    async fn open(&self, table: &TableName) -> Result<Arc<dyn TableProvider>> {
        if table.schema.is_some() && own_table(&table.to_string()).is_some() {
            return self.stream(&table.to_string(), View::Current, None);
        }
        let view = View::ALL.into_iter().find(|view| view.schema() == table.schema).unwrap_or(View::Current);
        match self.spec.inputs.get(&table.name) {
            Some(input) if input.is_selection() && view == View::Current => self.selection(&table.name, input),
            input => self.stream(&table.name, view, input.filter(|input| !input.is_selection())),
        }
    }
}

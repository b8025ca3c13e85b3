//! Judges the rules that only a whole table can break.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use weir_contract::{Check, Diagnostic, Level, Property, Rule};
use weir_core::{Context, Error, Result, text};
use weir_format::Renderer;
use weir_sql::{SqlEngine, TableName, TableProvider, Tables, sql_error};

use super::spool::{Place, Spool, Spooled};
use super::table_sql::{self, NUMBERED, Query};
use super::tally::{MOST_SAMPLES, measure, rounded};
use super::{RuleReport, Tally, Verdict};
use crate::Gate;

const MEMORY_BYTES: usize = 4 << 30;

/// What a rule measured. `None` for an aggregate over nothing.
struct Finding {
    value: Option<f64>,
    /// Whether the value counts offences, as against being a statistic.
    is_count: bool,
    /// Row numbers and values.
    offences: Vec<(u64, Option<String>)>,
}

pub(super) struct Judge<'a> {
    pub tables: Vec<Spooled>,
    pub engine: &'a SqlEngine,
}

pub(super) fn run(tallies: &mut [Tally], spools: Vec<Spool>) -> Result<()> {
    if tallies.iter().all(|tally| tally.gate.table_rules.is_empty()) {
        return Ok(());
    }
    let tables = spools.into_iter().map(Spool::finish).collect::<Result<_>>()?;
    let judge = Judge { tables, engine: &SqlEngine::new(MEMORY_BYTES)? };
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(weir_sql::STACK_BYTES).build();
    runtime.context("starting to run SQL")?.block_on(async {
        for tally in tallies {
            let gate = tally.gate.clone();
            for rule in &gate.table_rules {
                let column = top_property(&gate, rule).and_then(|property| gate.object.index_of(&property.name));
                if !column.is_some_and(|column| tally.is_absent(column)) {
                    let report = judge.report(tally, rule).await;
                    tally.table_reports.push(report);
                }
            }
        }
    });
    Ok(())
}

/// Plans each rule's SQL with no data, to find what would fail.
pub(crate) fn lint_table_rules(gates: &[Arc<Gate>]) -> Vec<Diagnostic> {
    let tables =
        gates.iter().map(|gate| Spooled { gate: gate.clone(), foreign_file: None, rows: Place::Nowhere }).collect();
    let Ok(engine) = &SqlEngine::new(MEMORY_BYTES) else { return Vec::new() };
    let judge = Judge { tables, engine };
    let rules = gates.iter().flat_map(|gate| gate.table_rules.iter().map(move |rule| (gate, rule)));
    let lint = |(gate, rule): (&Arc<Gate>, &Rule)| {
        let level = match &rule.check {
            Check::Reconcile { with } if with.file.is_some() => return None,
            // It may be written for another database, and still be valid ODCS.
            Check::Sql(_) => Level::Note,
            _ => Level::Invalid,
        };
        let planned =
            judge.query(gate, rule).and_then(|(Query::Number(sql) | Query::Count(sql) | Query::Offences(sql))| {
                futures::executor::block_on(judge.engine.check(&sql, &judge))
            });
        let error = planned.err()?;
        Some(Diagnostic {
            hint: error.hint,
            ..Diagnostic::new(level, rule.at, format!("this rule cannot run: {}", error.message))
        })
    };
    rules.filter(|(_, rule)| table_sql::reads_rows(rule)).filter_map(lint).collect()
}

fn top_property<'a>(gate: &'a Gate, rule: &Rule) -> Option<&'a Property> {
    let path = rule.property.as_deref()?;
    let holds = |it: &&Property| {
        path.strip_prefix(&it.name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    gate.object.properties.iter().filter(holds).max_by_key(|property| property.name.len())
}

impl Judge<'_> {
    /// The rule's report, and how many cells it found bad if it looked at cells.
    pub async fn report(&self, tally: &Tally, rule: &Rule) -> (RuleReport, Option<u64>) {
        let report = RuleReport {
            object: tally.gate.object.name.clone(),
            property: rule.property.clone(),
            rule: rule.label.clone(),
            dimension: rule.dimension,
            severity: rule.severity,
            verdict: Verdict::Warn,
            checked: false,
            violations: 0,
            measured: None,
            message: String::new(),
            description: rule.description.clone(),
            samples: Vec::new(),
        };
        let has_sensitive = tally.gate.object.properties.iter().any(Property::is_sensitive);
        let finding = match &rule.check {
            Check::Unchecked(reason) => {
                return (RuleReport { message: format!("not checked: {reason}"), ..report }, None);
            }
            _ => match self.measure(tally, rule).await {
                Ok(finding) => finding,
                Err(error) => {
                    // An error met while running can quote a value.
                    let reason = if has_sensitive { "`weir lint` may say why" } else { &error.message };
                    return (
                        RuleReport { verdict: Verdict::Error, message: format!("could not run: {reason}"), ..report },
                        None,
                    );
                }
            },
        };

        let is_sensitive = match &rule.check {
            Check::DuplicateValues(_) => has_sensitive,
            _ => top_property(&tally.gate, rule).is_some_and(Property::is_sensitive),
        };
        let measured =
            finding.value.map(|it| if finding.is_count { measure(it, tally.rows, rule.threshold) } else { it });
        let (holds, message) = match (measured, &rule.check) {
            (None, _) => (false, "there are no values to measure".to_owned()),
            (Some(age), Check::Freshness(limit)) => {
                let spelt = |seconds: f64| humantime::format_duration(Duration::from_secs(seconds as u64));
                let message =
                    format!("the newest record is {} old, and may be {}", spelt(age), spelt(limit.as_secs_f64()));
                (age <= limit.as_secs_f64(), message)
            }
            (Some(value), check) => {
                let shown =
                    if is_sensitive && !finding.is_count { "hidden".to_owned() } else { rounded(value).to_string() };
                let unit = if rule.threshold.percent { "%" } else { "" };
                (
                    rule.threshold.comparison.holds(value),
                    format!("{} is {shown}{unit}, and {}", subject(check), rule.threshold),
                )
            }
        };
        // A property's statistic speaks for all its cells. A figure such as the row count is about no cell at all.
        let cells_covered = rule.property.as_ref().map(|_| if holds { 0 } else { tally.rows });
        let count = finding.value.filter(|_| finding.is_count).map(|count| count as u64);
        let sample = |(number, value): (u64, Option<String>)| {
            tally.sample(number, value.filter(|_| !is_sensitive), rule.label.clone())
        };
        let report = RuleReport {
            verdict: Verdict::of(holds, rule.severity),
            checked: true,
            violations: count.unwrap_or(u64::from(!holds)),
            measured: measured.filter(|_| finding.is_count || !is_sensitive),
            message,
            samples: finding.offences.into_iter().map(sample).collect(),
            ..report
        };
        (report, count.or(cells_covered))
    }

    async fn measure(&self, tally: &Tally, rule: &Rule) -> Result<Finding> {
        let finding = |value, is_count| Finding { value, is_count, offences: Vec::new() };
        match &rule.check {
            Check::RowCount if rule.filter.is_none() => return Ok(finding(Some(tally.rows as f64), false)),
            Check::ColumnCount => return Ok(finding(Some(tally.columns.len() as f64), false)),
            Check::Columns { names, ordered } => {
                let absent = names.iter().filter(|name| !tally.columns.contains(*name)).count();
                let is_astray = |(place, column): &(usize, &String)| match ordered {
                    true => names.get(*place) != Some(column),
                    false => !names.contains(column),
                };
                return Ok(finding(
                    Some((absent + tally.columns.iter().enumerate().filter(is_astray).count()) as f64),
                    true,
                ));
            }
            _ => {}
        }
        Ok(match self.query(&tally.gate, rule)? {
            Query::Number(sql) => finding(self.number(&sql).await?, false),
            Query::Count(sql) => finding(self.number(&sql).await?, true),
            Query::Offences(sql) => {
                let mut found = finding(self.number(&format!("select count(*) from ({sql})")).await?, true);
                if found.value != Some(0.0) {
                    for batch in
                        self.first_batches(&format!("select * from ({sql}) order by _row limit {MOST_SAMPLES}")).await?
                    {
                        let (numbers, values) =
                            (batch.column(0).as_primitive::<Int64Type>(), Renderer::new(batch.column(1))?);
                        let shown = |row| values.text(row).map(|value| text::clipped(&value));
                        found.offences.extend((0..batch.num_rows()).map(|row| (numbers.value(row) as u64, shown(row))));
                    }
                }
                found
            }
        })
    }

    fn query(&self, gate: &Arc<Gate>, rule: &Rule) -> Result<Query> {
        let table = self.tables.iter().position(|table| Arc::ptr_eq(&table.gate, gate)).unwrap_or_default();
        let Check::Reconcile { with } = &rule.check else { return table_sql::query(rule, &gate.object, table, None) };
        let (other, with) = super::find(with, self.tables.iter().map(|table| (&table.foreign_file, &*table.gate)))
            .ok_or_else(|| Error::invalid(format!("there is no data for {}, or it lacks the property", with.object)))?;
        table_sql::query(rule, &gate.object, table, Some((other, with.properties.first())))
    }

    async fn first_batches(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        let batches = self.engine.query(sql, self).await?.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        batches.take(MOST_SAMPLES).try_collect().await.map_err(sql_error)
    }

    async fn number(&self, sql: &str) -> Result<Option<f64>> {
        let column = match &self.first_batches(sql).await?[..] {
            [] => return Ok(None),
            [batch] if batch.num_rows() == 1 && batch.num_columns() == 1 => batch.column(0).clone(),
            _ => return Err(Error::invalid("the query must give one number, in one row and one column")),
        };
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let numbers =
            cast_with_options(&column, &DataType::Float64, &strictly).or_invalid("the query must give a number")?;
        Ok(numbers.is_valid(0).then(|| numbers.as_primitive::<Float64Type>().value(0)))
    }
}

#[async_trait]
impl Tables for Judge<'_> {
    fn names(&self) -> Vec<TableName> {
        let numbered =
            (0..self.tables.len()).map(|number| TableName { schema: Some(NUMBERED), name: number.to_string() });
        let objects = self.tables.iter().map(|table| &table.gate.object);
        let names = objects.flat_map(|object| [Some(&object.name), object.physical_name.as_ref()]).flatten();
        names.map(|name| TableName { schema: None, name: name.clone() }).chain(numbered).collect()
    }

    async fn open(&self, name: &TableName) -> Result<Arc<dyn TableProvider>> {
        let is_named = |(number, table): &(usize, &Spooled)| match name.schema {
            Some(_) => number.to_string() == name.name,
            None => table.gate.object.name == name.name || table.gate.object.physical_name.as_ref() == Some(&name.name),
        };
        let found = self.tables.iter().enumerate().find(is_named);
        found.ok_or_else(|| Error::invalid(format!("there is no data for {name}")))?.1.table(name.schema.is_some())
    }
}

fn subject(check: &Check) -> &'static str {
    match check {
        Check::RowCount => "the number of rows",
        Check::ColumnCount => "the number of columns",
        Check::Columns { .. } => "the number of columns absent, extra or out of place",
        Check::DuplicateValues(_) => "the number of values that repeat",
        Check::Order { .. } => "the number of rows out of order",
        Check::Outliers(_) => "the number of outliers",
        Check::Contains(_) => "the number of listed values that never occur",
        Check::MostCommon(_) => "the number of commonest values that are not listed",
        Check::Drift { .. } => "the distance from the baseline",
        Check::Reconcile { .. } => "the difference",
        _ => "the result",
    }
}

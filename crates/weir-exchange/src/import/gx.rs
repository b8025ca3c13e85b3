//! Great Expectations suites, 0.18 and 1.x.

mod column_types;
mod column_values;
mod measures;
mod row_condition;
mod rows;

use serde_json::Value;
use weir_contract::{Check, Object, Rule, Severity};
use weir_core::{Error, Result};

use super::arguments::{Arguments, Outcome, description, keys};
use super::columns::{Columns, End, tolerance};
use crate::constraints::{literal, rule};
use crate::notes::Notes;

const HANDLED: &str = "batch_id result_format catch_exceptions include_config severity mostly row_condition \
    condition_parser column column_A column_B column_list column_set column_index min_value max_value strict_min \
    strict_max value value_set value_pairs_set type_ type_list strftime_format json_schema regex regex_list \
    like_pattern like_pattern_list match_on escape strictly threshold double_sided method multiplier or_equal \
    ignore_row_if sum_total exact_match ties_okay quantile_ranges allow_relative_error partition_object \
    tail_weight_holdout internal_weight_holdout other_table_name unexpected_rows_query";

pub(super) fn objects(suite: &Value, name: &str, notes: &mut Notes) -> Result<Vec<Object>> {
    let listed =
        suite["expectations"].as_array().ok_or_else(|| Error::invalid("a suite needs a list of `expectations`"))?;
    let mut object = Object { name: name.to_owned(), description: description(&suite["notes"]), ..Object::default() };
    let mut columns = Columns { object: &mut object, notes };
    let mut expectations: Vec<_> = listed.iter().map(Expectation::new).collect();
    for name in expectations.iter().filter_map(|expectation| expectation.column().ok()) {
        columns.get(name);
    }
    // Stated types come first, and then the tests that imply a number, since a pattern suits a number too.
    expectations.sort_by_key(|Expectation { kind, .. }| match kind {
        _ if column_types::KINDS.contains(kind) => 0,
        _ if kind.contains("regex") || kind.contains("like") || kind.contains("lengths") => 2,
        _ if kind.contains("pair") || kind.ends_with("creasing") => 3,
        _ if kind.ends_with("to_exist") || kind.ends_with("match_set") => 4,
        _ => 1,
    });
    for expectation in expectations {
        let place = columns.place(expectation.column().ok());
        match expectation.add_to(&mut columns) {
            Ok(()) => columns.notes.other_keys(&place, keys(expectation.arguments.0), HANDLED),
            Err(reason) => columns.notes.add(&place, format!("`{}` is left out: {reason}", expectation.full_kind)),
        }
    }
    Ok(vec![object])
}

struct Expectation<'a> {
    whole: &'a Value,
    full_kind: &'a str,
    /// Without `expect_`.
    kind: &'a str,
    arguments: Arguments<'a>,
}

impl<'a> Expectation<'a> {
    fn new(whole: &'a Value) -> Self {
        let full_kind = whole["type"].as_str().or(whole["expectation_type"].as_str()).unwrap_or_default();
        Self { whole, full_kind, kind: full_kind.trim_start_matches("expect_"), arguments: Arguments(&whole["kwargs"]) }
    }

    fn column(&self) -> Outcome<&'a str> {
        self.arguments.text("column")
    }

    fn ends(&self) -> Outcome<[End<&'a Value>; 2]> {
        let end =
            |value, strict| self.arguments.flag(strict, false).map(|open| Some((self.arguments.get(value)?, open)));
        Ok([end("min_value", "strict_min")?, end("max_value", "strict_max")?])
    }

    fn severity(&self) -> Severity {
        let stated = [self.whole, self.arguments.0, &self.whole["meta"]].map(|holder| holder["severity"].as_str());
        match stated.into_iter().flatten().next().map(str::to_lowercase).as_deref() {
            Some("warning" | "info") => Severity::Warning,
            _ => Severity::Error,
        }
    }

    /// Whether every row must pass, so that a type or a limit can stand for the expectation.
    fn is_absolute(&self) -> bool {
        self.severity() == Severity::Error
            && self.arguments.get("mostly").is_none_or(|share| share.as_f64() == Some(1.0))
            && self.arguments.get("row_condition").is_none()
    }

    fn add_to(&self, columns: &mut Columns) -> Outcome<()> {
        if column_types::KINDS.contains(&self.kind) {
            return column_types::set(self, columns);
        }
        let filter = self.arguments.get("row_condition").map(|it| row_condition::translate(it, columns)).transpose()?;
        let rules = match measures::rules(self, columns)? {
            Some(rules) => rules,
            None => self.row_rules(columns)?,
        };
        for rule in rules {
            columns.add(Rule {
                description: description(&self.whole["description"]).or_else(|| description(&self.whole["notes"])),
                severity: self.severity(),
                filter: filter.clone().map(literal),
                ..rule
            });
        }
        Ok(())
    }

    fn row_rules(&self, columns: &mut Columns) -> Outcome<Vec<Rule>> {
        let threshold = tolerance(self.arguments.optional_number("mostly")?.unwrap_or(1.0))?;
        let column = self.column().ok();
        let check = match column {
            Some(column) => column_values::check(self, column, columns)?,
            None => Some(rows::check(self, columns)?),
        };
        if threshold.percent {
            match &check {
                Some(Check::DuplicateValues(_)) => {
                    columns.note(column, "`mostly` now counts repeated values, not rows")
                }
                _ if self.kind.ends_with("be_null") => {}
                _ => columns.note(column, "`mostly` is now a share of all rows, nulls included"),
            }
        }
        let labelled = |check: Check| {
            let label = if matches!(check, Check::Expression(_)) { self.kind } else { check.name() }.to_owned();
            Rule { label, threshold, ..rule(column, check) }
        };
        Ok(check.map(labelled).into_iter().collect())
    }
}

fn unknown<T>() -> Outcome<T> {
    Err("it is not a core expectation, or it lacks its `column`".to_owned())
}

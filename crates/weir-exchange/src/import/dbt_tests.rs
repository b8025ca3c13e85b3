//! dbt's data tests: its own four, and the common ones of dbt_utils.

use serde_json::{Map, Value};
use weir_contract::{Aggregate, Check, Comparison, Rule, Severity, Threshold};

use super::arguments::{Arguments, Outcome, description, keys};
use super::columns::{Columns, expression, measured, tolerance};
use super::dbt::{Names, add_freshness};
use crate::constraints::{is_absolute, literal, rule};
use crate::sql::{comparison, identifier, parse_condition};

const HANDLED: &str = "arguments config test_name name description column_name enabled severity where condition \
    error_if warn_if values quote to field min_value max_value inclusive expression trim_whitespace at_least at_most \
    combination_of_columns quote_columns compare_model interval datepart";

pub(super) fn add(test: &Value, column: Option<&str>, names: &Names, columns: &mut Columns) {
    let (kind, body) = match (test.as_str().or(test["test_name"].as_str()), test.as_object()) {
        (Some(kind), _) => (kind, test),
        (None, entries) => entries.and_then(|it| it.iter().next()).map_or(("", test), |(kind, body)| (kind, body)),
    };
    // Arguments and settings stand under their own keys, or beside each other in older projects.
    let entries = [body, &body["arguments"], &body["config"]].into_iter().filter_map(Value::as_object).flatten();
    let merged = Value::Object(entries.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>());
    let arguments = Arguments(&merged);
    let column = column.map(str::to_owned).or_else(|| Some(columns.resolve(arguments.text("column_name").ok()?)));
    let place = columns.place(column.as_deref());
    match translate(kind, arguments, column.as_deref(), names, columns) {
        Ok(()) => columns.notes.other_keys(&place, keys(&merged), HANDLED),
        Err(reason) => columns.notes.add(&place, format!("the test `{kind}` is left out: {reason}")),
    }
}

fn translate(
    kind: &str,
    arguments: Arguments,
    column: Option<&str>,
    names: &Names,
    columns: &mut Columns,
) -> Outcome<()> {
    if !arguments.flag("enabled", true)? {
        return Err("it is not enabled".to_owned());
    }
    if let Some(key) = ["group_by_columns", "fail_calc"].into_iter().find(|key| arguments.get(key).is_some()) {
        return Err(format!("it has `{key}`"));
    }
    let is_warning = arguments.text("severity").is_ok_and(|severity| severity.eq_ignore_ascii_case("warn"));
    let filters = ["where", "condition"].into_iter().filter_map(|key| arguments.text(key).ok().map(str::to_owned));
    let filter = filters.reduce(|first, second| format!("({first}) and ({second})"));
    let filter = filter.map(|filter| columns.condition(parse_condition(&filter))).transpose()?.map(literal);
    let kind = kind.trim_start_matches("dbt_utils.");
    if kind == "recency" {
        if is_warning || filter.is_some() {
            return Err("a service level cannot just warn, or have a filter".to_owned());
        }
        return add_freshness(
            arguments.text("field")?,
            arguments.number("interval")?,
            arguments.text("datepart")?,
            columns,
        );
    }
    let mut rule = match column {
        Some(name) => of_column(kind, arguments, name, names, columns)?,
        None => of_table(kind, arguments, names, columns)?,
    };
    if let Ok(condition) = arguments.text(if is_warning { "warn_if" } else { "error_if" }) {
        let counts_rows = rule.threshold == Threshold::NONE_ALLOWED;
        rule.threshold.comparison =
            passing(condition).filter(|_| counts_rows).ok_or(format!("it fails if `{condition}`"))?;
    }
    if !is_warning && arguments.get("warn_if").is_some() {
        columns.note(column, "`warn_if` on a test that can fail is left out");
    }
    rule.severity = if is_warning { Severity::Warning } else { Severity::Error };
    rule.filter = filter;
    match rule.check {
        Check::ForeignKey { .. } if !is_absolute(&rule) => {
            return Err("a relationship in ODCS has no severity, filter or tolerance".to_owned());
        }
        Check::ForeignKey { .. } => {}
        _ => {
            rule.label = arguments.text("name").map_or(rule.label, str::to_owned);
            rule.description = description(&arguments.0["description"]);
        }
    }
    columns.add(rule);
    Ok(())
}

/// The counts that pass, from a condition such as `>10` on those that fail.
fn passing(failing: &str) -> Option<Comparison> {
    let (operator, count) = failing.split_at(failing.find(|c: char| c.is_ascii_digit())?);
    let count = f64::from(count.trim().parse::<u32>().ok()?);
    match operator.trim() {
        ">" => Some(Comparison::AtMost(count)),
        ">=" => Some(Comparison::Below(count)),
        "!=" | "<>" => Some(Comparison::Is(count)),
        _ => None,
    }
}

fn of_column(kind: &str, arguments: Arguments, name: &str, names: &Names, columns: &mut Columns) -> Outcome<Rule> {
    let at_least = |aggregate, least| Ok(measured(Some(name), Check::Aggregate(aggregate), Comparison::AtLeast(least)));
    let check = match kind {
        "not_null" => Check::NullValues,
        "unique" => Check::DuplicateValues(vec![name.to_owned()]),
        "accepted_values" => columns.in_set(name, arguments.list("values")?)?,
        "not_accepted_values" => columns.not_in_set(name, arguments.list("values")?)?,
        "relationships" => {
            let to = names.reference(arguments.text("to")?, vec![arguments.text("field")?.to_owned()])?;
            Check::ForeignKey { from: vec![name.to_owned()], to }
        }
        "accepted_range" => {
            let is_open = !arguments.flag("inclusive", true)?;
            let [low, high] = ["min_value", "max_value"].map(|key| arguments.get(key).map(|value| (value, is_open)));
            // dbt pastes a bound into its query, so a string is SQL: a quoted date, a column or a formula.
            if [low, high].iter().flatten().all(|(value, _)| value.is_number()) {
                columns.range(name, low, high)?
            } else {
                let sides = [(low, '>'), (high, '<')].into_iter().filter_map(|(end, sign)| {
                    let limit = end?.0.as_str().map_or(end?.0.to_string(), str::to_owned);
                    Some(comparison(&identifier(name), sign, is_open, &limit))
                });
                expression(columns.condition(parse_condition(&sides.collect::<Vec<_>>().join(" and ")))?)
            }
        }
        "expression_is_true" => {
            let condition = format!("{} {}", identifier(name), arguments.text("expression")?);
            expression(columns.condition(parse_condition(&condition))?)
        }
        "not_empty_string" => {
            let column = columns.sql_text(name);
            let text = if arguments.flag("trim_whitespace", true)? { format!("btrim({column})") } else { column };
            expression(format!("{text} <> ''"))
        }
        "not_null_proportion" if arguments.optional_number("at_most")?.is_none_or(|share| share >= 1.0) => {
            return Ok(Rule {
                threshold: tolerance(arguments.number("at_least")?)?,
                ..rule(Some(name), Check::NullValues)
            });
        }
        "at_least_one" => return at_least(Aggregate::Count, 1.0),
        "not_constant" => return at_least(Aggregate::DistinctCount, 2.0),
        _ => return of_table(kind, arguments, names, columns),
    };
    Ok(rule(Some(name), check))
}

fn of_table(kind: &str, arguments: Arguments, names: &Names, columns: &mut Columns) -> Outcome<Rule> {
    let check = match kind {
        "expression_is_true" => expression(columns.condition(parse_condition(arguments.text("expression")?))?),
        "unique_combination_of_columns" => {
            let listed = arguments.texts("combination_of_columns")?;
            Check::DuplicateValues(listed.into_iter().map(|name| columns.resolve(name)).collect())
        }
        "equal_rowcount" => Check::Reconcile { with: names.reference(arguments.text("compare_model")?, Vec::new())? },
        _ => return Err("Weir has no translation for it".to_owned()),
    };
    Ok(rule(None, check))
}

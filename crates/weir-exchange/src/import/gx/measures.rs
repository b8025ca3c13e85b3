//! Expectations on a measurement of a whole column or table.

use serde_json::Value;
use weir_contract::{Aggregate, Buckets, Check, Comparison, DriftMeasure, Reference, Rule};

use super::Expectation;
use crate::constraints::{literal, rule};
use crate::import::arguments::{Arguments, Outcome, items, literals};
use crate::import::columns::{Columns, End, NUMBER, measured, percent_beyond, within};

/// `None` for an expectation of another kind.
pub(super) fn rules(expectation: &Expectation, columns: &mut Columns) -> Outcome<Option<Vec<Rule>>> {
    match expectation.column() {
        Ok(name) => of_column(expectation, name, columns),
        Err(_) => of_table(expectation, columns),
    }
}

fn of_column(expectation: &Expectation, name: &str, columns: &mut Columns) -> Outcome<Option<Vec<Rule>>> {
    let arguments = expectation.arguments;
    let mut listed = || {
        let values = arguments.list("value_set")?;
        columns.imply_from(name, values);
        literals(values)
    };
    let on_column = |check| rule(Some(name), check);
    Ok(Some(match expectation.kind.trim_start_matches("column_") {
        "distinct_values_to_contain_set" => vec![on_column(Check::Contains(listed()?))],
        "distinct_values_to_equal_set" => {
            vec![on_column(Check::Contains(listed()?)), on_column(columns.in_set(name, arguments.list("value_set")?)?)]
        }
        "most_common_value_to_be_in_set" => {
            let check = Check::MostCommon(listed()?);
            columns.note(Some(name), "of values that tie for most common, all must now be listed");
            vec![on_column(check)]
        }
        "to_exist" => {
            if arguments.get("column_index").is_some() {
                columns.note(Some(name), "`column_index` is left out");
            }
            must_exist(name, columns);
            Vec::new()
        }
        "proportion_of_non_null_values_to_be_between" => {
            let [low, high] = numbers(expectation.ends()?)?.map(|end| end.map(|(it, open)| (percent_beyond(it), open)));
            let mut rules = between(Some(name), Check::NullValues, [high, low])?;
            rules.iter_mut().for_each(|rule| rule.threshold.percent = true);
            rules
        }
        "quantile_values_to_be_between" => {
            columns.imply(name, NUMBER);
            quantiles(name, Arguments(&arguments.0["quantile_ranges"]))?
        }
        "kl_divergence_to_be_less_than" => vec![drift(name, arguments, columns)?],
        kind => match aggregate(kind) {
            Some(aggregate) => of_aggregate(expectation, name, aggregate, columns)?,
            None => return Ok(None),
        },
    }))
}

fn must_exist(name: &str, columns: &mut Columns) {
    if !columns.get(name).required {
        columns.note(Some(name), "it is declared, but its absence fails a check only if it is `required`");
    }
}

fn aggregate(kind: &str) -> Option<Aggregate> {
    Some(match kind.strip_suffix("_to_be_between")? {
        "min" => Aggregate::Min,
        "max" => Aggregate::Max,
        "mean" => Aggregate::Mean,
        "median" => Aggregate::Quantile(0.5),
        "sum" => Aggregate::Sum,
        "stdev" => Aggregate::Stddev,
        "unique_value_count" => Aggregate::DistinctCount,
        "proportion_of_unique_values" => Aggregate::DistinctShare,
        _ => return None,
    })
}

fn of_aggregate(
    expectation: &Expectation,
    name: &str,
    aggregate: Aggregate,
    columns: &mut Columns,
) -> Outcome<Vec<Rule>> {
    let [low, high] = expectation.ends()?;
    let check = Check::Aggregate(aggregate);
    if !matches!(aggregate, Aggregate::DistinctCount | Aggregate::DistinctShare) {
        columns.imply_from_ends(name, low, high);
    }
    match numbers([low, high]) {
        // A threshold is a number, so dates are compared in SQL.
        Err(_) if matches!(aggregate, Aggregate::Min | Aggregate::Max) => {
            let condition = within(&format!("{}({})", check.name(), columns.sql(name)), low, high)?;
            let query = format!("select case when {condition} then 1 else 0 end from {{object}}");
            Ok(vec![Rule {
                label: check.name().into(),
                ..measured(Some(name), Check::Sql(literal(query)), Comparison::Is(1.0))
            }])
        }
        ends => between(Some(name), check, ends?),
    }
}

fn quantiles(name: &str, ranges: Arguments) -> Outcome<Vec<Rule>> {
    let (shares, ranges) = (ranges.numbers("quantiles")?, ranges.list("value_ranges")?);
    if shares.len() != ranges.len() || !shares.iter().all(|share| (0.0..=1.0).contains(share)) {
        return Err("it needs one range for each quantile from 0 to 1".to_owned());
    }
    let mut rules = Vec::new();
    for (share, range) in shares.into_iter().zip(ranges).filter(|(_, range)| !items(range).iter().all(Value::is_null)) {
        let ends = [&range[0], &range[1]].map(|end| (!end.is_null()).then_some((end, false)));
        rules.extend(between(Some(name), Check::Aggregate(Aggregate::Quantile(share)), numbers(ends)?)?);
    }
    Ok(rules)
}

fn drift(name: &str, arguments: Arguments, columns: &mut Columns) -> Outcome<Rule> {
    let partition = Arguments(&arguments.0["partition_object"]);
    let weights = partition.numbers("weights")?;
    let (buckets, count) = match partition.list("values") {
        Ok(values) => {
            columns.imply_from(name, values);
            let values = literals(values)?;
            (Buckets::Values(values.clone()), values.len())
        }
        Err(_) => {
            columns.imply(name, NUMBER);
            let edges = partition.numbers("bins")?;
            (Buckets::Edges(edges.clone()), if edges.is_sorted_by(|a, b| a < b) { edges.len() - 1 } else { 0 })
        }
    };
    if count != weights.len() || weights.iter().any(|weight| *weight < 0.0) || weights.iter().sum::<f64>() <= 0.0 {
        return Err("its weights do not match its values or bins".to_owned());
    }
    let holds_out = |key| arguments.number(key).is_ok_and(|weight| weight != 0.0);
    if partition.get("tail_weights").is_some()
        || holds_out("tail_weight_holdout")
        || holds_out("internal_weight_holdout")
    {
        columns.note(Some(name), "the tail and holdout weights of a KL divergence are left out");
    }
    let check = Check::Drift { measure: DriftMeasure::KullbackLeibler, buckets, weights };
    Ok(measured(Some(name), check, Comparison::AtMost(arguments.number("threshold")?)))
}

fn of_table(expectation: &Expectation, columns: &mut Columns) -> Outcome<Option<Vec<Rule>>> {
    let arguments = expectation.arguments;
    let exactly = || arguments.number("value").map(|value| [Some((value, false)); 2]);
    Ok(Some(match expectation.kind.trim_start_matches("table_") {
        "row_count_to_be_between" => between(None, Check::RowCount, numbers(expectation.ends()?)?)?,
        "row_count_to_equal" => between(None, Check::RowCount, exactly()?)?,
        "column_count_to_be_between" => between(None, Check::ColumnCount, numbers(expectation.ends()?)?)?,
        "column_count_to_equal" => between(None, Check::ColumnCount, exactly()?)?,
        "columns_to_match_set" if !arguments.flag("exact_match", true)? => {
            arguments.texts("column_set")?.into_iter().for_each(|name| must_exist(name, columns));
            Vec::new()
        }
        kind @ ("columns_to_match_set" | "columns_to_match_ordered_list") => {
            let ordered = kind.ends_with("list");
            let names = arguments.texts(if ordered { "column_list" } else { "column_set" })?;
            let names = names.into_iter().map(|name| columns.get(name).name.clone()).collect();
            vec![rule(None, Check::Columns { names, ordered })]
        }
        "row_count_to_equal_other_table" => {
            let object = arguments.text("other_table_name")?.to_owned();
            let file = format!("{object}.odcs.yaml");
            columns
                .note(None, format!("the table that its row count must equal is taken to have the contract `{file}`"));
            vec![rule(None, Check::Reconcile { with: Reference { file: Some(file), object, properties: Vec::new() } })]
        }
        "unexpected_rows_expectation" => {
            let rows =
                arguments.text("unexpected_rows_query")?.trim().trim_end_matches(';').replace("{batch}", "{object}");
            columns.note(None, "a query is copied as it stands; it must be DataFusion SQL, on declared columns");
            // The bracket has its own line, since the query may end in a comment.
            vec![rule(None, Check::Sql(literal(format!("select count(*) from (\n{rows}\n) as unexpected"))))]
        }
        "query_results_to_match_comparison" => {
            return Err("it reads another data source; write a `reconcile` or an SQL rule".to_owned());
        }
        _ => return Ok(None),
    }))
}

fn numbers([low, high]: [End<&Value>; 2]) -> Outcome<[End<f64>; 2]> {
    let number = |end: End<&Value>| {
        end.map(|(value, open)| Ok((value.as_f64().ok_or("a bound is not a number")?, open)))
            .transpose()
            .map_err(|it: &str| it.to_owned())
    };
    Ok([number(low)?, number(high)?])
}

/// One rule, or two where an end is open, since ODCS's `mustBeBetween` holds both ends.
fn between(name: Option<&str>, check: Check, [low, high]: [End<f64>; 2]) -> Outcome<Vec<Rule>> {
    let comparisons = match (low, high) {
        (None, None) => return Err("it has no bound".to_owned()),
        (Some((low, false)), Some((high, false))) if low == high => vec![Comparison::Is(low)],
        (Some((low, false)), Some((high, false))) if low < high => vec![Comparison::Between(low, high)],
        _ => {
            let above = low.map(|(at, open)| if open { Comparison::Above(at) } else { Comparison::AtLeast(at) });
            let below = high.map(|(at, open)| if open { Comparison::Below(at) } else { Comparison::AtMost(at) });
            above.into_iter().chain(below).collect()
        }
    };
    Ok(comparisons.into_iter().map(|comparison| measured(name, check.clone(), comparison)).collect())
}

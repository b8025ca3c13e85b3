//! Expectations that judge each value of one column.

use weir_contract::{Check, OutlierLimit, Pattern};

use super::{Expectation, unknown};
use crate::constraints::limit_length;
use crate::import::arguments::{Outcome, scalar};
use crate::import::columns::{Columns, NUMBER, expression, within};
use crate::sql;

/// `None` where the property itself now says it.
pub(super) fn check(expectation: &Expectation, name: &str, columns: &mut Columns) -> Outcome<Option<Check>> {
    let arguments = expectation.arguments;
    let kind = expectation.kind.trim_start_matches("column_");
    Ok(Some(match kind {
        "values_to_not_be_null" => Check::NullValues,
        "values_to_be_null" => expression(format!("{} is null", columns.sql(name))),
        "values_to_be_unique" => Check::DuplicateValues(vec![name.to_owned()]),
        "values_to_be_in_set" | "distinct_values_to_be_in_set" => columns.in_set(name, arguments.list("value_set")?)?,
        "values_to_not_be_in_set" => columns.not_in_set(name, arguments.list("value_set")?)?,
        "values_to_be_between" => {
            let [low, high] = expectation.ends()?;
            columns.range(name, low, high)?
        }
        "values_to_be_increasing" | "values_to_be_decreasing" => {
            columns.ordered(name);
            let strictly = arguments.flag("strictly", false)?;
            Check::Order { decreasing: kind.ends_with("decreasing"), strictly, per: Vec::new() }
        }
        "value_lengths_to_be_between" | "value_lengths_to_equal" => return lengths(expectation, name, columns),
        "value_z_scores_to_be_less_than" | "values_to_not_be_outliers" => {
            let limit = outlier_limit(expectation)?;
            if !arguments.flag("double_sided", true)? {
                columns.note(Some(name), "a one-sided z-score test now counts outliers on both sides");
            }
            columns.imply(name, NUMBER);
            Check::Outliers(limit)
        }
        _ if kind.starts_with("values_to_") && kind.contains("match_") => matches(expectation, name, columns)?,
        _ => return unknown(),
    }))
}

fn outlier_limit(expectation: &Expectation) -> Outcome<OutlierLimit> {
    let arguments = expectation.arguments;
    let is_z_score = expectation.kind.contains("z_scores");
    let limit = if is_z_score {
        arguments.number("threshold")?
    } else {
        arguments.optional_number("multiplier")?.unwrap_or(1.5)
    };
    match arguments.text("method") {
        _ if limit <= 0.0 => Err("its limit is not above 0".to_owned()),
        Ok("std") => Ok(OutlierLimit::ZScore(limit)),
        _ if is_z_score => Ok(OutlierLimit::ZScore(limit)),
        _ => Ok(OutlierLimit::Iqr(limit)),
    }
}

fn lengths(expectation: &Expectation, name: &str, columns: &mut Columns) -> Outcome<Option<Check>> {
    let [low, high] = match expectation.arguments.get("value") {
        Some(length) => [Some((length, false)); 2],
        None => expectation.ends()?,
    };
    let condition = within(&format!("char_length({})", columns.sql_text(name)), low, high)?;
    let ends = [low, high].map(|end| end.and_then(|(length, is_open)| Some((scalar(length)?, is_open))));
    let is_stated = expectation.is_absolute() && limit_length(columns.get(name), ends);
    Ok((!is_stated).then(|| expression(condition)))
}

/// The eight expectations on regular expressions and LIKE patterns.
fn matches(expectation: &Expectation, name: &str, columns: &mut Columns) -> Outcome<Check> {
    let arguments = expectation.arguments;
    let key = expectation.kind.rsplit("match_").next().unwrap_or_default();
    let patterns = match key {
        "regex" | "like_pattern" => vec![arguments.text(key)?],
        "regex_list" | "like_pattern_list" => arguments.texts(key)?,
        _ => return unknown(),
    };
    if arguments.get("escape").is_some_and(|escape| escape != "\\") {
        return Err("its `escape` is not a backslash".to_owned());
    }
    let is_regex = key.starts_with("regex");
    let is_negated = expectation.kind.contains("_not_");
    let needs_all = !is_negated && arguments.text("match_on") == Ok("all");
    let column = columns.sql_text(name);
    // Python's flags and anchors are not ECMA-262, but SQL's regexp_like reads most of them.
    let is_shared = |source: &&str| ![r"\A", r"\Z", "(?P", "(?i)"].iter().any(|odd| source.contains(odd));
    if is_regex && !is_negated && (patterns.len() == 1 || !needs_all) && patterns.iter().all(is_shared) {
        let pattern =
            Pattern::new(&patterns.join("|")).map_err(|cause| format!("its pattern is not valid: {cause}"))?;
        return Ok(Check::InvalidValues { valid: None, pattern: Some(pattern) });
    }
    if is_regex && patterns.iter().any(|source| ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|it| source.contains(it))) {
        return Err("SQL's regular expressions cannot look ahead or behind".to_owned());
    }
    let tests = patterns.iter().map(|pattern| match is_regex {
        true => format!("regexp_like({column}, {})", sql::string(&pattern.replace(r"\Z", r"\z"))),
        false => format!("{column} like {}", sql::string(pattern)),
    });
    let condition = tests.collect::<Vec<_>>().join(if needs_all { " and " } else { " or " });
    Ok(expression(if is_negated { format!("not ({condition})") } else { condition }))
}

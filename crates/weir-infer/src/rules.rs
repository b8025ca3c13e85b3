//! Rules that only today's data speaks for. They warn, so that tomorrow's good data still gets in.

use weir_contract::{Bound, Check, Rule, Severity, Type};

use crate::guess::{Field, literal};
use crate::survey::{MOST_LABELS, Seen};
use crate::{names, roles};

/// Fewer values than this say little about the next one.
const LEAST_VALUES: u64 = 20;
const LONGEST_LABEL: usize = 40;

pub(crate) fn warning(check: Check, property: Option<&str>) -> Rule {
    let rule = Rule::implied(check.name(), check.clone(), check.usual_dimension(), Default::default());
    Rule { property: property.map(str::to_owned), severity: Severity::Warning, ..rule }
}

/// A rule for the column's values, and a comment on what was seen.
pub(crate) fn for_values(field: &Field, seen: &Seen, rows: u64) -> Option<(Rule, Option<String>)> {
    let values = rows - seen.nulls;
    if values < LEAST_VALUES || names::is_identifier(field.name()) {
        return None;
    }
    let (check, comment) = match (field.data_type(), seen.range) {
        (Type::Number { .. }, Some((least, most))) => {
            (range(field, least, most)?, Some(format!("Seen: {least} to {most}")))
        }
        (Type::String, _) => (enumeration(seen, values)?, None),
        _ => return None,
    };
    Some((warning(check, Some(field.name())), comment))
}

/// Twice the span that was seen on either side, in round numbers.
fn range(field: &Field, least: f64, most: f64) -> Option<Check> {
    // A total passes any bound in time, and a few codes are no measurement.
    let only_grows = roles::share_of_steps(field, |step| step >= 0.0) >= 0.99;
    if only_grows || roles::is_counter(field) || field.column.values.distinct() < 10 {
        return None;
    }
    let margin = (2.0 * (most - least)).max(least.abs().max(most.abs()) / 10.0);
    if !(1e-12..1e15).contains(&margin) {
        return None;
    }
    let exponent = margin.log10().floor() as i32;
    let (unit, places) = (10_f64.powi(exponent), (-exponent).max(0) as usize);
    let bound = |units: f64| Some(Bound { value: literal(format!("{:.places$}", units * unit)), exclusive: false });
    // What comes close to zero and never passes it, as speed and rain do, is taken to end there.
    let lowest = if (0.0..=(most - least) / 10.0).contains(&least) { 0.0 } else { ((least - margin) / unit).floor() };
    Some(Check::Range { minimum: bound(lowest), maximum: bound(((most + margin) / unit).ceil()) })
}

fn enumeration(seen: &Seen, values: u64) -> Option<Check> {
    let count = seen.labels.len();
    let is_label = |label: &String| !label.trim().is_empty() && label.len() <= LONGEST_LABEL;
    let is_enumeration =
        (2..=MOST_LABELS).contains(&count) && values >= 5 * count as u64 && seen.labels.iter().all(is_label);
    let mut labels: Vec<_> = seen.labels.iter().collect();
    labels.sort();
    is_enumeration
        .then(|| Check::InvalidValues { valid: Some(labels.into_iter().map(literal).collect()), pattern: None })
}

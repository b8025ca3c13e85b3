//! Cells that stand for "no value": words such as `NULL`, and numbers such as `-9999`.

use indexmap::IndexMap;
use weir_contract::Type;
use weir_core::text;
use weir_sensor::is_conventional_marker;

use super::{Field, Guesser, most_strays};
use crate::names::is_among;
use crate::sample::Values;

/// Programs write these, so one is enough to show a convention.
const WRITTEN: &str = r"NULL null Null \N NA NaN nan NAN NaT None MM <NA>";
/// People type these, so a few are mistakes for `check` to point at.
const TYPED: &str = "n/a n.a. na #n/a nil none missing - -- --- ? . m nd n.d.";

pub(crate) fn is_known(text: &str) -> bool {
    is_among(text, WRITTEN) || is_among(&text.to_lowercase(), TYPED)
}

/// In a column of text, `NA` may be Namibia.
pub(super) fn is_never_text(marker: &str) -> bool {
    matches!(marker, "NULL" | "null" | r"\N")
}

/// The words that are markers, if the rest of the column has a type.
pub(super) fn words(values: &Values) -> Vec<String> {
    let known =
        values.iter().map(|(cell, count)| (cell.text.trim(), count)).filter(|(it, _)| it.len() < 8 && is_known(it));
    let typed: u64 = known.clone().filter(|(text, _)| !is_among(text, WRITTEN)).map(|(_, count)| count).sum();
    let is_habit = typed > most_strays(values.total());
    known.filter(|(text, _)| is_habit || is_among(text, WRITTEN)).map(|(text, _)| text.to_owned()).collect()
}

/// The numbers that are no measurements: they have the look of a marker, and lie well apart from the rest.
///
/// It takes less where another column has shown a number to be one of the `established`.
pub(super) fn sentinels(numbers: &[(f64, u64)], established: &[f64]) -> Vec<f64> {
    let ends = |numbers: &mut dyn Iterator<Item = f64>| {
        numbers.fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), it| (least.min(it), most.max(it)))
    };
    let (least, most) = ends(&mut numbers.iter().map(|(number, _)| *number));
    let is_round = |number: f64| number < 0.0 && number % 100.0 == 0.0;
    let mut candidates: Vec<_> = [least, most]
        .into_iter()
        .filter(|end| end.is_finite() && (is_conventional_marker(*end) || is_round(*end)))
        .collect();
    candidates.dedup();
    let rest = numbers.iter().map(|(number, _)| *number).filter(|number| !candidates.contains(number));
    let (variety, (rest_least, rest_most)) = (rest.clone().count(), ends(&mut { rest }));
    candidates.retain(|&candidate| {
        let times: u64 = numbers.iter().filter(|(number, _)| *number == candidate).map(|(_, count)| count).sum();
        let gap = if candidate < 0.0 { rest_least - candidate } else { candidate - rest_most };
        let is_apart = gap > candidate.abs() / 2.0;
        let is_far = is_apart && variety >= 3 && gap > 3.0 * (rest_most - rest_least);
        match candidate {
            _ if established.contains(&candidate) && candidate < 0.0 => is_apart || (times > 2 && candidate < -1000.0),
            ..=-999.0 if is_conventional_marker(candidate) => is_apart,
            _ if is_conventional_marker(candidate) => is_far && times >= 2,
            _ => is_far && times >= 3,
        }
    });
    candidates
}

/// Moves markers from properties to the file, where that changes no value: a sensor that worked today fails tomorrow.
pub(super) fn share(fields: &mut [Field], guesser: &Guesser, notes: &mut Vec<String>) -> Vec<String> {
    let mut users: IndexMap<String, Vec<usize>> = IndexMap::new();
    for (index, field) in fields.iter().enumerate() {
        field.guess.property.notation.missing.iter().for_each(|it| users.entry(it.clone()).or_default().push(index));
    }
    let mut shared = Vec::new();
    for (marker, users) in users {
        let names: Vec<_> = users.iter().map(|index| fields[*index].name()).collect();
        notes.push(format!("Took `{marker}` for a missing value, in {}.", text::listed(&names, 4)));
        let number = marker.parse::<f64>().ok().filter(|number| number.is_finite());
        let holds_it = |field: &Field| {
            let is_number = |cell| number.is_some() && field.data_type().is_numeric() && guesser.number(cell) == number;
            field.column.values.iter().any(|(cell, _)| cell.text.trim() == marker || is_number(cell))
        };
        let is_data_elsewhere = fields.iter().enumerate().any(|(index, it)| !users.contains(&index) && holds_it(it));
        let is_general = match number {
            Some(number) => number <= -999.0 || (number < 0.0 && users.len() > 1),
            None => users.iter().any(|index| *fields[*index].data_type() != Type::String) || is_never_text(&marker),
        };
        if is_general && !is_data_elsewhere {
            users.iter().for_each(|index| fields[*index].guess.property.notation.missing.retain(|it| *it != marker));
            shared.push(marker);
        }
    }
    shared
}

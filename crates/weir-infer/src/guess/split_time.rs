//! A time that is split over several columns becomes one property.

use weir_contract::Type;
use weir_format::raw::{self, Cell, Kind};

use super::{Field, Guesser};
use crate::names;
use crate::sample::Column;

const YEAR: &str = "year yr yy yyyy";
/// In order of size, so that the first `mm` is the month and the next one the minute.
const CALENDAR: [(&str, &str); 2] = [("month mon mo mm", "MM"), ("day dy dd", "dd")];
const ORDINAL: [(&str, &str); 1] = [("doy dayofyear julianday", "DDD")];
const CLOCK: [(&str, &str); 3] = [("hour hr hh", "HH"), ("minute min mn mi mm", "mm"), ("second sec ss", "ss")];

/// The columns, and a pattern if the decoder cannot tell them apart unaided.
struct Parts {
    columns: Vec<usize>,
    pattern: Option<String>,
}

pub(super) fn join(fields: &mut Vec<Field>, rows: usize, guesser: &Guesser, notes: &mut Vec<String>) {
    if fields.iter().any(|field| *field.data_type() == Type::Timestamp && names::is_event_time(field.name())) {
        return;
    }
    let name = names::unused("observed_at", fields.iter().map(Field::name));
    let candidates =
        [date_and_clock(fields), date_and_hour(fields), numbers(fields, &CALENDAR), numbers(fields, &ORDINAL)];
    for Parts { columns, pattern } in candidates.into_iter().flatten() {
        let column = joined(&name, columns.iter().map(|index| &fields[*index].column).collect(), rows);
        let guess = match (column.values.total(), pattern) {
            (0, _) => None,
            (_, Some(pattern)) => guesser.in_pattern(&name, &column.values, &pattern),
            (_, None) => guesser.temporal(&name, &column.values),
        };
        let Some(mut guess) = guess else { continue };
        let from: Vec<_> =
            columns.iter().map(|index| fields[*index].name().trim_start_matches('#').to_owned()).collect();
        notes.push(format!("Joined {} into `{name}`.", from.join(", ")));
        guess.property.notation.from = from;
        let others = std::mem::take(fields).into_iter().enumerate().filter(|(index, _)| !columns.contains(index));
        fields.extend(others.map(|(_, field)| field));
        fields.insert(columns.iter().copied().min().unwrap_or(0), Field { column, guess });
        return;
    }
}

/// A date beside a time of day.
fn date_and_clock(fields: &[Field]) -> Option<Parts> {
    let of_type = |wanted: Type| (0..fields.len()).filter(move |index| *fields[*index].data_type() == wanted);
    let mut pairs = of_type(Type::Date).flat_map(|date| of_type(Type::Time).map(move |clock| [date, clock]));
    let are_plain = |pair: &[usize; 2]| pair.iter().all(|index| names::is_event_time(fields[*index].name()));
    pairs
        .find(|pair| pair[0] + 1 == pair[1] || are_plain(pair))
        .map(|pair| Parts { columns: pair.into(), pattern: None })
}

fn date_and_hour(fields: &[Field]) -> Option<Parts> {
    let date = fields.iter().position(|it| *it.data_type() == Type::Date && it.guess.doubts.is_empty())?;
    let pattern = fields[date].guess.property.notation.time_format.as_ref().map_or("yyyy-MM-dd", |it| &it.text);
    let mut parts = Parts { columns: vec![date], pattern: Some(pattern.to_owned()) };
    (parts.extend(fields, &CLOCK) > 0).then_some(parts)
}

/// A column each for the year, the rest of the date, and as much of the clock as there is.
fn numbers(fields: &[Field], rest_of_date: &[(&str, &str)]) -> Option<Parts> {
    let year = fields.iter().position(|field| is_named(field, YEAR))?;
    let pattern = if fields[year].column.values.text(0).len() == 2 { "yy" } else { "yyyy" };
    let mut parts = Parts { columns: vec![year], pattern: Some(pattern.to_owned()) };
    (parts.extend(fields, rest_of_date) == rest_of_date.len()).then_some(())?;
    parts.extend(fields, &CLOCK);
    Some(parts)
}

impl Parts {
    /// Takes a column for each unit until one is absent, and says how many it took.
    fn extend(&mut self, fields: &[Field], units: &[(&str, &str)]) -> usize {
        let taken = units.iter().map_while(|(names, letters)| {
            let is_free = |index: &usize| !self.columns.contains(index) && is_named(&fields[*index], names);
            let column = (0..fields.len()).find(is_free)?;
            self.columns.push(column);
            self.pattern.get_or_insert_default().extend([" ", letters]);
            Some(())
        });
        taken.count()
    }
}

fn is_named(field: &Field, names: &str) -> bool {
    names::is_among(&raw::loosely(field.name()), names)
}

fn joined(name: &str, parts: Vec<&Column>, rows: usize) -> Column {
    let codes: Vec<_> = parts.iter().map(|part| part.codes(rows)).collect();
    let mut column = Column { name: name.to_owned(), ..Column::default() };
    for row in 0..rows {
        let texts = parts.iter().zip(&codes).map(|(part, codes)| codes[row].map_or("", |code| part.values.text(code)));
        column.push(row as u32, Cell { text: raw::join_parts(texts), kind: Kind::Text });
    }
    column
}

//! Which columns say when a record is from, what it is about, and which record it is.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use weir_contract::Type;
use weir_format::raw::{self, Marks, TimeReader};

use crate::guess::{Field, most_strays};
use crate::names;

const MOST_SERIES_COLUMNS: usize = 3;

/// Indexes into the fields. The sample suggests these; the survey says whether the key holds.
#[derive(Default)]
pub(crate) struct Roles {
    pub time: Option<usize>,
    pub series: Vec<usize>,
    pub key: Vec<usize>,
}

impl Roles {
    pub fn find(fields: &[Field], rows: usize) -> Self {
        let table = Table { fields, rows };
        let time = table.time();
        let series = time.map(|time| table.series(time)).unwrap_or_default();
        let key = table.identifier(&series).unwrap_or_else(|| series.iter().copied().chain(time).collect());
        Self { time, series, key }
    }
}

/// Whether the column numbers the rows. Such numbers start again with the next file.
pub(crate) fn is_counter(field: &Field) -> bool {
    let counts_up = || share_of_steps(field, |step| step.abs() == 1.0) >= 0.9;
    field.guess.is_digits
        && (names::is_counter(field.name()) || (!names::identifies_something(field.name()) && counts_up()))
}

/// The share of the steps from one number to the next of which something holds.
pub(crate) fn share_of_steps(field: &Field, holds: impl Fn(f64) -> bool) -> f64 {
    share_of_pairs(field, |text| raw::float(text, Marks::STANDARD).ok(), |earlier, later| holds(later - earlier))
}

fn share_of_pairs<T: Copy>(field: &Field, read: impl Fn(&str) -> Option<T>, holds: impl Fn(T, T) -> bool) -> f64 {
    let values: Vec<_> = field.column.values.texts().map(read).collect();
    let in_order: Vec<_> = field.column.cells.iter().filter_map(|(_, code)| values[*code as usize]).collect();
    let holding = in_order.windows(2).filter(|pair| holds(pair[0], pair[1])).count();
    holding as f64 / in_order.len().saturating_sub(1).max(1) as f64
}

struct Table<'a> {
    fields: &'a [Field],
    rows: usize,
}

impl Table<'_> {
    /// The columns that nearly every row fills.
    fn filled(&self) -> impl Iterator<Item = usize> + Clone {
        let least = (self.rows - most_strays(self.rows as u64) as usize).max(1);
        (0..self.fields.len()).filter(move |index| self.fields[*index].column.cells.len() >= least)
    }

    /// The columns that could name something.
    fn labels(&self) -> Vec<usize> {
        let is_label =
            |field: &Field| *field.data_type() == Type::String || (field.guess.is_digits && !is_counter(field));
        self.filled().filter(|index| is_label(&self.fields[*index])).collect()
    }

    fn distinct(&self, column: usize) -> usize {
        self.fields[column].column.values.distinct()
    }

    /// How many rows have the same values in the columns as an earlier one.
    fn repeats(&self, columns: impl IntoIterator<Item = usize>) -> usize {
        let mut hashes = vec![0; self.rows];
        for column in columns {
            for (hash, code) in hashes.iter_mut().zip(self.fields[column].column.codes(self.rows)) {
                *hash = FixedState::default().hash_one((*hash, code));
            }
        }
        self.rows - hashes.into_iter().collect::<HashSet<_>>().len()
    }

    fn is_nearly_unique(&self, columns: impl IntoIterator<Item = usize>) -> bool {
        self.repeats(columns) <= self.rows / 100
    }

    /// A date that neither its name nor the order of rows singles out, such as a birthday, is not the record's time.
    fn time(&self) -> Option<usize> {
        let candidates = self.filled().filter_map(|index| {
            let field = &self.fields[index];
            let has_clock = *field.data_type() == Type::Timestamp;
            (has_clock || *field.data_type() == Type::Date).then_some(())?;
            let reader = TimeReader::new(&field.guess.property.notation).ok()?;
            let read = |text: &str| Some(reader.timestamp(text).ok()?.micros);
            let is_sorted =
                [i64::le, i64::ge].iter().any(|holds| share_of_pairs(field, read, |a, b| holds(&a, &b)) >= 0.9);
            let is_named = names::is_event_time(field.name());
            let is_singled_out = has_clock || is_named || (is_sorted && self.rows >= 10);
            is_singled_out.then_some((Reverse((is_named && has_clock, is_named, has_clock, is_sorted)), index))
        });
        candidates.min().map(|(_, index)| index)
    }

    /// A device's name belongs in the series even if today's file has one device, or each device once.
    fn series(&self, time: usize) -> Vec<usize> {
        let (labels, mut series) = (self.labels(), Vec::new());
        let name = |column: usize| self.fields[column].name();
        let recurs = |column: usize, times: usize| self.distinct(column) * times <= self.rows;
        let is_snapshot =
            *self.fields[time].data_type() == Type::Timestamp && (recurs(time, 10) || self.distinct(time) == 1);
        let is_text = |column: usize| *self.fields[column].data_type() == Type::String;
        // The one that tells most rows apart, and then the one that does so with the fewest values.
        let best = |series: &[usize], fits: &dyn Fn(usize) -> bool| {
            let candidates = labels.iter().copied().filter(|column| !series.contains(column) && fits(*column));
            candidates.min_by_key(|column| {
                let repeats = self.repeats(series.iter().copied().chain([time, *column]));
                (repeats / (self.rows / 100 + 1), !names::is_identifier(name(*column)), self.distinct(*column))
            })
        };

        let is_thing =
            |it| names::is_thing(name(it)) && (is_text(it) || names::is_identifier(name(it)) || recurs(it, 5));
        let is_recurring_id =
            |it| names::is_identifier(name(it)) && !names::is_code(name(it)) && (recurs(it, 2) || is_snapshot);
        series.extend(best(&[], &is_thing).or_else(|| best(&[], &is_recurring_id)));
        series.extend(best(&series, &|it| names::is_quantity(name(it)) && is_text(it)));

        let (named, repeats) = (series.len(), |series: &[usize]| self.repeats(series.iter().copied().chain([time])));
        while series.len() < MOST_SERIES_COLUMNS && repeats(&series) * 4 >= self.rows {
            let fits = |it| if is_text(it) { recurs(it, 2) || is_snapshot } else { recurs(it, 5) };
            let Some(column) = best(&series, &fits) else { break };
            series.push(column);
        }
        // Columns that only their values spoke for stay if they explain the repeated times.
        if repeats(&series) as u64 > most_strays(self.rows as u64) {
            series.truncate(named);
        }
        series.sort_unstable();
        series
    }

    /// A record's own identifier, or one with a number within it, as an order's lines have.
    fn identifier(&self, series: &[usize]) -> Option<Vec<usize>> {
        let mut identifiers = self.labels();
        identifiers.retain(|column| names::is_identifier(self.fields[*column].name()));
        // In a few rows, any column can be unique by chance.
        let considered =
            if self.rows >= 100 { identifiers.len() } else { usize::from(identifiers.first() == Some(&0)) };
        let mut own = identifiers.iter().copied().take(considered).filter(|column| !series.contains(column));
        if let Some(column) = own.find(|column| self.is_nearly_unique([*column])) {
            return Some(vec![column]);
        }
        let pair = identifiers.first_chunk::<2>().filter(|_| self.rows >= 20 && series.is_empty())?;
        self.is_nearly_unique(*pair).then(|| pair.to_vec())
    }
}

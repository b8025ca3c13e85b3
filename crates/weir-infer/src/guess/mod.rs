//! Guesses each column's type from its sampled values, by trying the decoder's readers on them.

mod decimal;
pub(crate) mod markers;
mod nested;
mod split_time;
mod time;

use arrow::datatypes::DataType;
use weir_contract::{DecimalMark, IntegerFormat, Literal, Property, RESERVED_NAMES, ReadOptions, Type};
use weir_core::text;
use weir_format::raw::{self, Cell, Kind, Marks, SERIAL_DAYS};

use crate::layout::Layout;
use crate::sample::{Column, Sample, Values};
use crate::{Options, names};

/// Beyond this, a 64-bit number no longer holds every integer.
const LARGEST_EXACT: u128 = 1 << 53;

/// A column and what is believed of it.
pub(crate) struct Field {
    pub column: Column,
    pub guess: Guess,
}

#[derive(Default)]
pub(crate) struct Guess {
    pub property: Property,
    /// Every value is written in digits alone.
    pub is_digits: bool,
    /// Some times name no zone.
    pub is_zoneless: bool,
    /// Where the values themselves show it, whether the day comes before the month.
    pub shows_day_first: Option<bool>,
    /// What the user must confirm.
    pub doubts: Vec<String>,
}

impl Guess {
    fn of(name: &str, data_type: Type) -> Self {
        Self { property: Property::new(name, data_type), ..Self::default() }
    }
}

/// What holds for the whole file.
pub(crate) struct Guesser<'a> {
    options: &'a Options,
    marks: Marks,
    day_first: Option<bool>,
    /// Numbers that some column plainly uses for "no value".
    sentinels: Vec<f64>,
    /// The format tells numbers from strings.
    is_typed: bool,
}

/// Also settles `read.decimal` and `read.missing`.
pub(crate) fn fields(
    sample: &Sample,
    layout: &Layout,
    options: &Options,
    read: &mut ReadOptions,
    notes: &mut Vec<String>,
) -> Vec<Field> {
    let is_typed = layout.header.is_empty();
    let delimiter = (!is_typed).then(|| char::from(read.delimiter.unwrap_or(b',')));
    read.decimal = options.read.decimal.or_else(|| decimal::mark(&sample.columns, delimiter, notes));
    let marks = Marks::new(read.decimal, delimiter);
    let mut guesser = Guesser { options, marks, day_first: options.day_first, sentinels: Vec::new(), is_typed };
    let measurements = sample.columns.iter().filter(|column| !names::is_identifier(&column.name));
    guesser.sentinels = measurements.flat_map(|it| markers::sentinels(&guesser.numbers(&it.values), &[])).collect();

    let mut fields: Vec<_> = sample.columns.iter().map(|column| guesser.field(column.clone())).collect();
    if let Some(shown) = fields.iter().find_map(|field| field.guess.shows_day_first) {
        guesser.day_first.get_or_insert(shown);
        for field in fields.iter_mut().filter(|field| !field.guess.doubts.is_empty()) {
            *field = guesser.field(std::mem::take(&mut field.column));
        }
    }
    split_time::join(&mut fields, sample.rows, &guesser, notes);
    for field in &mut fields {
        let place = layout.header.iter().position(|name| *name == field.column.name);
        let unit = place.and_then(|place| layout.units.get(place)).filter(|unit| !unit.is_empty());
        field.set_unit(unit.map(String::as_str).or(names::unit_in(&field.column.name)).map(str::to_owned));
    }
    read.missing = markers::share(&mut fields, &guesser, notes);
    for field in &mut fields {
        field.choose_name(sample);
        notes.append(&mut field.guess.doubts);
    }
    fields
}

impl Field {
    pub fn name(&self) -> &str {
        &self.guess.property.name
    }

    pub fn data_type(&self) -> &Type {
        &self.guess.property.data_type
    }

    fn set_unit(&mut self, unit: Option<String>) {
        let property = &mut self.guess.property;
        let missing = &property.notation.missing;
        // A sensor that is out of order today will send numbers again.
        let is_idle = self.column.values.texts().all(|text| missing.iter().any(|marker| marker == text));
        if unit.is_some() && !missing.is_empty() && is_idle {
            property.data_type = Type::Number { single: false };
        }
        property.unit = unit.filter(|_| matches!(property.data_type, Type::Number { .. }));
    }

    fn choose_name(&mut self, sample: &Sample) {
        let (property, taken) = (&mut self.guess.property, sample.columns.iter().map(|column| column.name.as_str()));
        if RESERVED_NAMES.contains(&property.name.as_str()) {
            let name = names::unused(&format!("source{}", property.name), taken);
            property.physical_name = Some(std::mem::replace(&mut property.name, name));
        } else if let Some(name) = property.name.strip_prefix('#').map(str::trim).filter(|name| !name.is_empty())
            && !taken.chain(RESERVED_NAMES).any(|other| other == name)
        {
            property.name = name.to_owned();
        }
    }
}

impl Guesser<'_> {
    fn field(&self, column: Column) -> Field {
        let declared =
            column.declared.as_ref().and_then(|declared| declared_type(declared, column.values.total() == 0));
        let guess = match declared {
            Some(data_type) => Guess::of(&column.name, data_type),
            None => self.guess(&column.name, &column.values, 0),
        };
        Field { column, guess }
    }

    fn guess(&self, name: &str, values: &Values, depth: usize) -> Guess {
        if values.iter().any(|(cell, _)| cell.kind == Kind::Nested) {
            return self.nested(name, values, depth);
        }
        let missing = markers::words(values);
        let present = values.without(&missing);
        let typed = match present.total() {
            0 => Some(Guess::of(name, if self.is_typed { Type::Any } else { Type::String })),
            _ => self
                .temporal(name, &present)
                .or_else(|| self.numeric(name, &present))
                .or_else(|| boolean(name, &present)),
        };
        let mut guess = typed.unwrap_or_else(|| Guess::of(name, Type::String));
        let is_text = guess.property.data_type == Type::String && present.total() > 0;
        let missing = missing.into_iter().filter(|marker| !is_text || markers::is_never_text(marker));
        guess.property.notation.missing.extend(missing);
        guess
    }

    fn number(&self, cell: &Cell) -> Option<f64> {
        raw::float(&cell.text, if cell.kind == Kind::Text { self.marks } else { Marks::STANDARD }).ok()
    }

    fn numbers(&self, values: &Values) -> Vec<(f64, u64)> {
        let numbers = values.iter().filter_map(|(cell, count)| Some((self.number(cell)?, count)));
        numbers.filter(|(number, _)| number.is_finite()).collect()
    }

    fn numeric(&self, name: &str, values: &Values) -> Option<Guess> {
        // A number with two readings is still a number, and `check` says what would settle it.
        let is_number = |cell: &Cell| raw::float(&cell.text, Marks::new(Some(DecimalMark::Point), None)).is_ok();
        let strays = strays(values, most_strays(values.total()), is_number)?;
        let numbers = self.numbers(values);
        let is_identifier = names::is_identifier(name);
        let sentinels = if is_identifier { Vec::new() } else { markers::sentinels(&numbers, &self.sentinels) };
        let is_reading = |cell: &Cell| self.number(cell).is_some_and(|number| !sentinels.contains(&number));
        let readings: Vec<_> = values.iter().map(|(cell, _)| cell).filter(|cell| is_reading(cell)).collect();
        let is_digits = !readings.is_empty() && readings.iter().all(|cell| digits(&cell.text).is_some());
        let has_zeros =
            readings.iter().filter_map(|cell| digits(&cell.text)).any(|it| it.len() > 1 && it.starts_with('0'));
        let is_quoted = readings.iter().all(|cell| cell.kind == Kind::Text);
        let is_text = (is_digits && has_zeros) || (is_quoted && names::is_code(name));
        let is_labelled = is_identifier && is_quoted && (strays > 0 || has_zeros);
        if is_text || is_labelled || numbers.is_empty() {
            return None;
        }

        if self.is_typed && is_quoted && is_digits {
            let doubt = format!("`{}` stays a string, as the data has its digits in quotes.", text::clipped(name));
            return Some(Guess {
                doubts: Vec::from_iter((!is_identifier).then_some(doubt)),
                ..Guess::of(name, Type::String)
            });
        }

        let whole = |cell: &&Cell| raw::integer(&cell.text, self.marks).map_or(u128::MAX, i128::unsigned_abs);
        let data_type = match is_digits.then(|| readings.iter().map(whole).max()).flatten() {
            Some(largest) if largest >= 10_u128.pow(38) => return None,
            Some(largest) if largest > i64::MAX as u128 => Type::Integer(IntegerFormat { signed: true, bits: 128 }),
            Some(largest) if largest > LARGEST_EXACT || names::is_whole(name) => Type::Integer(IntegerFormat::I64),
            // A measurement that is whole today is 3.5 tomorrow.
            _ => Type::Number { single: false },
        };
        let mut guess = Guess { is_digits, ..Guess::of(name, data_type) };
        guess.property.notation.missing = sentinels.iter().map(f64::to_string).collect();
        if names::is_time(name) && numbers.iter().all(|(number, _)| SERIAL_DAYS.contains(number)) {
            guess.doubts.push(format!(
                "`{}` stays a number, and may be a spreadsheet's count of days; if so, format it as dates and save again.",
                text::clipped(name)
            ));
        }
        Some(guess)
    }
}

/// `yes` and `1` are left alone, as `maybe` and `2` may follow.
fn boolean(name: &str, values: &Values) -> Option<Guess> {
    let is_spelt_out = |cell: &Cell| cell.text.trim().len() > 3 && raw::boolean(&cell.text).is_ok();
    strays(values, most_strays(values.total()), is_spelt_out).map(|_| Guess::of(name, Type::Boolean))
}

/// The types that values written as text would not show.
fn declared_type(declared: &DataType, is_empty: bool) -> Option<Type> {
    use DataType::*;
    Some(match declared {
        Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) => {
            Type::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? }
        }
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Binary,
        Map(..) => Type::FreeObject,
        Timestamp(..) if is_empty => Type::Timestamp,
        numeric if is_empty && numeric.is_numeric() => Type::Number { single: false },
        _ => return None,
    })
}

fn digits(text: &str) -> Option<&str> {
    let text = text.trim();
    Some(text.strip_prefix('-').unwrap_or(text)).filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()))
}

/// How many of a column's cells may be mistakes before the guess is the mistake.
pub(crate) fn most_strays(cells: u64) -> u64 {
    (cells / 20).max(2).min(cells / 3)
}

/// How many cells are not `readable`, unless that is more than `most`.
fn strays(values: &Values, most: u64, readable: impl Fn(&Cell) -> bool) -> Option<u64> {
    let mut unreadable = values.iter().filter(|(cell, _)| !readable(cell));
    unreadable.try_fold(0, |total, (_, count)| Some(total + count).filter(|total| *total <= most))
}

pub(crate) fn literal(text: impl ToString) -> Literal {
    Literal { text: text.to_string(), at: Default::default() }
}

//! Cuts JSON records into cells, one for each of the decoder's slots.

use std::ops::Range;

use jiter::{JiterError, Peek};
use weir_core::limits;

use super::{Outline, Token, is_too_deep, parser};
use crate::FaultKind;
use crate::cells::{Cell, Cells, Kind, Undeclared};
use crate::names::Names;

/// `records`, if given, says where each record lies; otherwise each line that is not blank is one.
pub(crate) fn split<'a>(text: &'a str, records: Option<&[Range<usize>]>, names: &Names) -> Cells<'a> {
    let table = Cells { text, width: names.len(), place_of: vec![None; names.len()], ..Cells::default() };
    let mut splitter = Splitter { table, names, keys: Vec::new(), outline: Outline::default(), targets: Vec::new() };
    match records {
        Some(records) => records.iter().for_each(|record| splitter.record(record.clone())),
        None => lines(text.as_bytes()).for_each(|record| splitter.record(record)),
    }
    splitter.table
}

/// The lines that are not blank.
pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        Some(start..start + bytes[start..end].trim_ascii_end().len()).filter(|line| !line.is_empty())
    })
}

/// The slot that a key answers to. Its index is the key's in `Cells::columns`.
#[derive(Clone, Copy)]
struct Key {
    slot: Option<usize>,
    is_exact: bool,
}

/// Where a member's value goes.
#[derive(Clone, Copy)]
enum Target {
    Slot(usize),
    Undeclared { column: u32 },
}

struct Splitter<'a, 'b> {
    table: Cells<'a>,
    names: &'b Names,
    keys: Vec<Key>,
    outline: Outline,
    /// For each of the outline's values.
    targets: Vec<Target>,
}

struct Malformed(String);

impl From<JiterError> for Malformed {
    fn from(error: JiterError) -> Self {
        Self(format!("not valid JSON: {} at byte {}", error.error_type, error.index + 1))
    }
}

impl Splitter<'_, '_> {
    fn record(&mut self, record: Range<usize>) {
        let text = &self.table.text[record.clone()];
        let outcome = match self.outline.fits(text) {
            true => Ok(fill(&mut self.table, record.start, &self.targets, &self.outline.values)),
            false => self.parse(text).map(|(targets, values)| {
                let has_nested = fill(&mut self.table, record.start, &targets, &values);
                if self.outline.learn(text) {
                    self.targets = targets;
                }
                has_nested
            }),
        };
        if !matches!(outcome, Ok(false)) && is_too_deep(text) {
            let reason = format!("nested more than {} levels deep", limits::NESTING);
            return self.table.break_record(record, FaultKind::TooDeep, reason);
        }
        match outcome {
            Ok(_) => self.table.end_record(record),
            Err(Malformed(reason)) => self.table.break_record(record, FaultKind::Malformed, reason),
        }
    }

    fn parse(&mut self, text: &str) -> Result<(Vec<Target>, Vec<Token>), Malformed> {
        let mut parser = parser(text);
        let first = parser.peek()?;
        if first != Peek::Object {
            let hint = if first == Peek::Array { "; an array of records is JSON, not JSON Lines" } else { "" };
            return Err(Malformed(format!("a record must be a JSON object{hint}")));
        }
        let (mut targets, mut values) = (Vec::with_capacity(self.names.len()), Vec::with_capacity(self.names.len()));
        let mut name = parser.known_object()?;
        while let Some(key) = name {
            let column = self.table.column_index(key);
            if column as usize == self.keys.len() {
                let exact = self.names.exact(key);
                self.keys.push(Key { slot: exact.or_else(|| self.names.loose(key)), is_exact: exact.is_some() });
            }
            targets.push(Target::Undeclared { column });
            let peek = parser.peek()?;
            values.push(Token::read(&mut parser, peek)?);
            name = parser.next_key()?;
        }
        parser.finish()?;

        // An exact name wins over one that is only alike.
        let mut is_taken = vec![false; self.names.len()];
        for exactly in [true, false] {
            for target in &mut targets {
                let Target::Undeclared { column } = *target else { continue };
                let Key { slot: Some(slot), is_exact } = self.keys[column as usize] else { continue };
                if is_exact == exactly && !std::mem::replace(&mut is_taken[slot], true) {
                    (*target, self.table.place_of[slot]) = (Target::Slot(slot), Some(slot));
                } else if is_exact {
                    return Err(Malformed(format!("the record gives `{}` twice", self.table.columns[column as usize])));
                }
            }
        }
        Ok((targets, values))
    }
}

/// Adds the cells of the record at `start`, and says whether it has nested values.
#[inline]
fn fill(table: &mut Cells, start: usize, targets: &[Target], values: &[Token]) -> bool {
    let (row, first, mut has_nested) = (table.rows() as u32, table.cells.len(), false);
    table.cells.resize(first + table.width, Cell::NULL);
    for (target, value) in targets.iter().zip(values) {
        let cell = match value {
            Token::InPlace(range, kind) => Cell::new(start + range.start..start + range.end, *kind),
            Token::Unescaped(value) => table.spill(Kind::Text, |spill| spill.push_str(value)),
        };
        has_nested |= cell.kind == Kind::Nested;
        match *target {
            Target::Slot(slot) => table.cells[first + slot] = cell,
            Target::Undeclared { column } => table.undeclared.push(Undeclared { row, column, cell }),
        }
    }
    has_nested
}

//! Cuts JSON records into cells, one for each of the decoder's slots.

use std::ops::Range;

use jiter::{JiterError, Peek};
use weir_core::limits;

use super::{Token, is_too_deep, parser};
use crate::FaultKind;
use crate::cells::{Cell, Cells, Kind, Undeclared};
use crate::names::Names;

/// `records`, if given, says where each record lies; otherwise each line that is not blank is one.
pub(crate) fn split<'a>(text: &'a str, records: Option<&[Range<usize>]>, names: &Names) -> Cells<'a> {
    let table = Cells { text, width: names.len(), place_of: vec![None; names.len()], ..Cells::default() };
    let mut splitter = Splitter { table, names, keys: Vec::new(), first: 0, filled_in: vec![u32::MAX; names.len()] };
    match records {
        Some(records) => records.iter().for_each(|record| splitter.record(record.clone())),
        None => {
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
                let length = text[start..end].trim_ascii_end().len();
                if length > 0 {
                    splitter.record(start..start + length);
                }
                start = end + 1;
            }
        }
    }
    splitter.table
}

/// What is known of a key that has been seen. Its index is the key's in `Cells::columns`.
#[derive(Clone, Copy)]
struct Key {
    slot: Option<usize>,
    is_exact: bool,
    /// The key that followed last time: records mostly repeat one order, which saves a look-up.
    next: usize,
}

struct Splitter<'a, 'b> {
    table: Cells<'a>,
    names: &'b Names,
    keys: Vec<Key>,
    first: usize,
    /// For each slot, the last row that gave it a value.
    filled_in: Vec<u32>,
}

struct Malformed(String);

impl From<JiterError> for Malformed {
    fn from(error: JiterError) -> Self {
        Self(format!("not valid JSON: {} at byte {}", error.error_type, error.index + 1))
    }
}

impl Splitter<'_, '_> {
    fn record(&mut self, record: Range<usize>) {
        let table = &mut self.table;
        table.cells.resize(table.cells.len() + table.width, Cell::NULL);
        let outcome = self.members(record.clone());
        if !matches!(outcome, Ok(false)) && is_too_deep(&self.table.text[record.clone()]) {
            let reason = format!("nested more than {} levels deep", limits::NESTING);
            return self.table.break_record(record, FaultKind::TooDeep, reason);
        }
        match outcome {
            Ok(_) => self.table.end_record(record),
            Err(Malformed(reason)) => self.table.break_record(record, FaultKind::Malformed, reason),
        }
    }

    /// Fills the row in hand, and says whether it has nested values.
    fn members(&mut self, record: Range<usize>) -> Result<bool, Malformed> {
        let text = self.table.text;
        let mut parser = parser(&text[record.clone()]);
        let first = parser.peek()?;
        if first != Peek::Object {
            let hint = if first == Peek::Array { "; an array of records is JSON, not JSON Lines" } else { "" };
            return Err(Malformed(format!("a record must be a JSON object{hint}")));
        }
        let row = self.table.rows() as u32;
        let (mut previous, mut has_nested, mut alike) = (None, false, Vec::new());
        let mut name = parser.known_object()?;
        while let Some(key) = name {
            let index = self.key_index(key, previous);
            previous = Some(index);
            let peek = parser.peek()?;
            let cell = match Token::read(&mut parser, peek)? {
                Token::InPlace(range, kind) => Cell::new(record.start + range.start..record.start + range.end, kind),
                Token::Unescaped(value) => self.table.spill(Kind::Text, |spill| spill.push_str(&value)),
            };
            has_nested |= cell.kind == Kind::Nested;
            match self.keys[index] {
                Key { slot: Some(slot), is_exact: true, .. } => {
                    if !self.fill(slot, cell) {
                        return Err(Malformed(format!("the record gives `{}` twice", self.table.columns[index])));
                    }
                }
                Key { slot: Some(slot), .. } => alike.push((slot, index, cell)),
                Key { slot: None, .. } => self.table.undeclared.push(Undeclared { row, column: index as u32, cell }),
            }
            name = parser.next_key()?;
        }
        parser.finish()?;
        for (slot, index, cell) in alike {
            if !self.fill(slot, cell) {
                self.table.undeclared.push(Undeclared { row, column: index as u32, cell });
            }
        }
        Ok(has_nested)
    }

    #[inline]
    fn fill(&mut self, slot: usize, cell: Cell) -> bool {
        let row = self.table.rows();
        let is_free = std::mem::replace(&mut self.filled_in[slot], row as u32) != row as u32;
        if is_free {
            self.table.cells[row * self.table.width + slot] = cell;
            self.table.place_of[slot] = Some(slot);
        }
        is_free
    }

    #[inline]
    fn key_index(&mut self, name: &str, previous: Option<usize>) -> usize {
        let expected = previous.map_or(self.first, |previous| self.keys[previous].next);
        if self.table.columns.get_index(expected).is_some_and(|known| known == name) {
            return expected;
        }
        let index = self.table.column_index(name) as usize;
        if index == self.keys.len() {
            let exact = self.names.exact(name);
            self.keys.push(Key { slot: exact.or_else(|| self.names.loose(name)), is_exact: exact.is_some(), next: 0 });
        }
        *previous.map_or(&mut self.first, |previous| &mut self.keys[previous].next) = index;
        index
    }
}

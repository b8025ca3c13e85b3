//! A chunk's records cut into cells, before any is read as a type. Every format comes through here.

use std::ops::Range;

use indexmap::IndexSet;

use crate::FaultKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Null,
    /// From a CSV cell or a JSON string: local spellings such as a decimal comma apply.
    Text,
    /// A JSON number, `true` or `false`.
    Bare,
    /// The text of a JSON object or array.
    Nested,
}

/// A range of the chunk's text or, past its end, of the spill.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cell {
    start: u32,
    end: u32,
    pub kind: Kind,
}

impl Cell {
    pub const NULL: Self = Self { start: 0, end: 0, kind: Kind::Null };

    pub fn new(range: Range<usize>, kind: Kind) -> Self {
        Self { start: range.start as u32, end: range.end as u32, kind }
    }

    /// CSV has no way to tell an empty string from no value.
    #[inline]
    pub fn unless_empty(range: Range<usize>) -> Self {
        let kind = if range.is_empty() { Kind::Null } else { Kind::Text };
        Self::new(range, kind)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Value<'a> {
    pub text: &'a str,
    pub kind: Kind,
}

impl<'a> Value<'a> {
    pub const NULL: Self = Self { text: "", kind: Kind::Null };

    pub fn text(text: &'a str) -> Self {
        Self { text, kind: if text.is_empty() { Kind::Null } else { Kind::Text } }
    }
}

/// A value in a column that the contract does not declare.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Undeclared {
    pub row: u32,
    /// An index into `Cells::columns`.
    pub column: u32,
    pub cell: Cell,
}

#[derive(Default)]
pub(crate) struct Cells<'a> {
    pub text: &'a str,
    /// Values that are not in `text` as they are: unescaped or rendered ones.
    pub spill: String,
    /// Row after row, `width` cells each.
    pub cells: Vec<Cell>,
    pub width: usize,
    /// For each of the decoder's slots, its place in a row.
    pub place_of: Vec<Option<usize>>,
    /// Where each record lies in the chunk.
    pub records: Vec<Range<u32>>,
    /// The data's own column names, in order of appearance.
    pub columns: IndexSet<String, foldhash::fast::RandomState>,
    /// In row order.
    pub undeclared: Vec<Undeclared>,
    /// Records that could not be cut into cells, in row order. Their cells are all null.
    pub broken: Vec<(u32, FaultKind, String)>,
}

impl Cells<'_> {
    pub fn rows(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub fn value(&self, cell: Cell) -> Value<'_> {
        let (start, end) = (cell.start as usize, cell.end as usize);
        let text = match start.checked_sub(self.text.len()) {
            None => &self.text[start..end],
            Some(start) => &self.spill[start..end - self.text.len()],
        };
        Value { text, kind: cell.kind }
    }

    pub fn at(&self, row: usize, slot: usize) -> Cell {
        self.place_of[slot].map_or(Cell::NULL, |place| self.cells[row * self.width + place])
    }

    pub fn spill(&mut self, kind: Kind, write: impl FnOnce(&mut String)) -> Cell {
        let start = self.text.len() + self.spill.len();
        write(&mut self.spill);
        Cell::new(start..self.text.len() + self.spill.len(), kind)
    }

    pub fn column_index(&mut self, name: &str) -> u32 {
        self.columns.get_index_of(name).unwrap_or_else(|| self.columns.insert_full(name.to_owned()).0) as u32
    }

    #[inline]
    pub fn end_record(&mut self, record: Range<usize>) {
        self.records.push(record.start as u32..record.end as u32);
    }

    /// Ends the record in hand as one that cannot be read.
    pub fn break_record(&mut self, record: Range<usize>, kind: FaultKind, reason: String) {
        let row = self.rows();
        self.cells.truncate(row * self.width);
        self.cells.resize((row + 1) * self.width, Cell::NULL);
        self.undeclared.truncate(self.undeclared.partition_point(|it| (it.row as usize) < row));
        self.broken.push((row as u32, kind, reason));
        self.end_record(record);
    }

    /// Withdraws the records that hold any of the byte positions, which are in order.
    pub fn break_records_at(&mut self, positions: &[u32], reason: &str) {
        let holding = |position: &u32| self.records.partition_point(|record| record.end <= *position);
        let holds = |position: &&u32| self.records.get(holding(position)).is_some_and(|it| it.contains(position));
        let mut rows: Vec<_> = positions.iter().filter(holds).map(|position| holding(position) as u32).collect();
        rows.dedup();
        for row in &rows {
            self.cells[*row as usize * self.width..][..self.width].fill(Cell::NULL);
        }
        self.undeclared.retain(|it| rows.binary_search(&it.row).is_err());
        self.broken.retain(|(row, ..)| rows.binary_search(row).is_err());
        self.broken.extend(rows.into_iter().map(|row| (row, FaultKind::Malformed, reason.to_owned())));
        self.broken.sort_by_key(|(row, ..)| *row);
    }
}

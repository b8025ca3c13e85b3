//! Cuts a chunk of delimited text into cells.

use std::ops::Range;

use wide::u8x16;

use super::Dialect;
use super::scan::{Field, Scanner, without_returns};
use crate::FaultKind;
use crate::cells::{Cell, Cells, Kind, Undeclared};
use crate::names::numbered;

const BLOCK: usize = 64;

/// `records`, if given, says where each record lies; otherwise they are found here.
pub(crate) fn split<'a>(
    text: &'a str,
    records: Option<&[Range<usize>]>,
    dialect: &Dialect,
    comment: Option<&str>,
    place_of: Vec<Option<usize>>,
) -> Cells<'a> {
    let width = dialect.header.len();
    let mut splitter = Splitter {
        table: Cells { text, width, place_of, cells: Vec::with_capacity(text.len() / 6), ..Cells::default() },
        dialect,
        named_width: dialect.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
        fields: Vec::new(),
    };
    match records {
        Some(records) => {
            for record in records {
                let rows = splitter.table.rows();
                splitter.scan(record.start, record.end, None);
                if splitter.table.rows() == rows {
                    splitter.table.break_record(record.clone(), FaultKind::Malformed, "the line is empty".to_owned());
                }
            }
        }
        None => {
            let is_plain = dialect.delimiter != ' ' && !dialect.padded && comment.is_none();
            let mut at = 0;
            while at < text.len() {
                if is_plain {
                    at = splitter.plain_lines(at);
                }
                if at < text.len() {
                    at = splitter.scan(at, text.len(), comment);
                }
            }
        }
    }
    splitter.finish()
}

struct Splitter<'a, 'b> {
    table: Cells<'a>,
    dialect: &'b Dialect,
    /// Spreadsheets leave unnamed columns at the right, which a row may lack.
    named_width: usize,
    fields: Vec<Field>,
}

impl<'a> Splitter<'a, '_> {
    /// Takes lines until one has a quote or no line ending, and returns where that one starts.
    fn plain_lines(&mut self, start: usize) -> usize {
        let bytes = self.table.text.as_bytes();
        let (delimiter, newline) = (self.dialect.delimiter as u8, self.dialect.newline as u8);
        let (mut line_start, mut cell_start) = (start, start);
        'blocks: for (index, block) in bytes[start..].chunks(BLOCK).enumerate() {
            let mut marks = find_any(block, [delimiter, newline, b'"']);
            while marks != 0 {
                let at = start + index * BLOCK + marks.trailing_zeros() as usize;
                marks &= marks - 1;
                if bytes[at] == delimiter {
                    self.table.cells.push(Cell::unless_empty(cell_start..at));
                } else if bytes[at] == newline {
                    let end = cell_start + without_returns(&bytes[cell_start..at]).len();
                    self.table.cells.push(Cell::unless_empty(cell_start..end));
                    self.end_record(line_start..end);
                    line_start = at + 1;
                } else {
                    break 'blocks;
                }
                cell_start = at + 1;
            }
        }
        self.table.cells.truncate(self.table.rows() * self.table.width);
        line_start
    }

    /// Takes the record at `start`, and returns where the next one starts.
    fn scan(&mut self, start: usize, limit: usize, comment: Option<&str>) -> usize {
        let text = self.table.text;
        let scanner = Scanner { bytes: &text.as_bytes()[..limit], dialect: self.dialect, is_whole: true, comment };
        let Some(record) = scanner.record(start, &mut self.fields) else { return limit };
        let range = start..start + without_returns(&text.as_bytes()[start..record.end]).len();
        if let Some(fault) = record.fault {
            self.table.break_record(range, FaultKind::Malformed, fault.to_owned());
            return record.end + 1;
        }
        for field in &self.fields {
            let cell = match field.escaped {
                true => self.table.spill(Kind::Text, |spill| {
                    // Quotes here come in pairs, so every other piece is the second of a pair.
                    spill.extend(text[field.range.clone()].split_inclusive('"').step_by(2));
                }),
                false => Cell::unless_empty(field.range.clone()),
            };
            self.table.cells.push(cell);
        }
        if self.table.width == 1 && &text[range.clone()] == "\"\"" {
            // The one way to write a null in a file of one column.
            self.table.end_record(range);
        } else {
            self.end_record(range);
        }
        record.end + 1
    }

    #[inline]
    fn end_record(&mut self, record: Range<usize>) {
        let table = &mut self.table;
        let (first, width) = (table.rows() * table.width, table.width);
        let row = &table.cells[first..];
        let is_blank = |cell: &Cell| table.value(*cell).text.bytes().all(|byte| byte <= b' ');
        if row.iter().all(is_blank) {
            table.cells.truncate(first);
        } else if row.len() == width {
            table.end_record(record);
        } else if row.len() >= self.named_width && row.iter().skip(width).all(is_blank) {
            table.cells.resize(first + width, Cell::NULL);
            table.end_record(record);
        } else {
            let reason = format!("the header has {} cells, and this line has {}", self.named_width, row.len());
            table.break_record(record, FaultKind::Malformed, reason);
        }
    }

    fn finish(self) -> Cells<'a> {
        let mut table = self.table;
        let mut is_declared = vec![false; table.width];
        table.place_of.iter().flatten().for_each(|place| is_declared[*place] = true);
        let mut undeclared = Vec::new();
        for (place, name) in self.dialect.header.iter().enumerate() {
            let is_nameless = name.is_empty() || table.columns.contains(name);
            let mut column = table.cells.iter().skip(place).step_by(table.width);
            if is_nameless && column.all(|cell| cell.kind == Kind::Null) {
                continue;
            }
            let index = table.column_index(&if is_nameless { numbered(place) } else { name.clone() });
            undeclared.extend((!is_declared[place]).then_some((place, index)));
        }
        for row in (0..table.rows()).take_while(|_| !undeclared.is_empty()) {
            for (place, column) in &undeclared {
                let cell = table.cells[row * table.width + place];
                table.undeclared.push(Undeclared { row: row as u32, column: *column, cell });
            }
        }
        table
    }
}

/// One bit for each byte of the block that is among `wanted`.
#[inline]
fn find_any(block: &[u8], wanted: [u8; 3]) -> u64 {
    let Ok(whole) = <&[u8; BLOCK]>::try_from(block) else {
        return block.iter().enumerate().fold(0, |marks, (at, byte)| marks | u64::from(wanted.contains(byte)) << at);
    };
    let [first, second, third] = wanted.map(u8x16::splat);
    whole.as_chunks::<16>().0.iter().enumerate().fold(0, |marks, (index, lanes)| {
        let lanes = u8x16::from_array(*lanes);
        let found = lanes.simd_eq(first) | lanes.simd_eq(second) | lanes.simd_eq(third);
        marks | u64::from(found.to_bitmask()) << (16 * index)
    })
}

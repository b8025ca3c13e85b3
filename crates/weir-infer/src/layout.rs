//! Finds the delimiter, the header and the rows of units in the first lines of a file or a sheet.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use weir_contract::ReadOptions;
use weir_core::{Error, Result, text};
use weir_format::Format;
use weir_format::raw::{DELIMITERS, Head, MOST_LINES_ABOVE, can_follow_header, looks_like_value, numbered};

use crate::data::{Data, not_utf8};
use crate::guess::markers;
use crate::names;

const LINES: usize = 3 * MOST_LINES_ABOVE;
const MOST_ROWS_AFTER_HEADER: usize = 4;

#[derive(Default)]
pub(crate) struct Layout {
    pub read: ReadOptions,
    pub header: Vec<String>,
    /// For each column of the header, if a row gives them.
    pub units: Vec<String>,
    pub notes: Vec<String>,
}

/// `read` holds what the user has settled.
pub(crate) fn find(data: &Data, mut read: ReadOptions) -> Result<Layout> {
    let (heads, mut notes) = (Head::read((data.open)()?, data.format, &read)?, Vec::new());
    let empty = || Error::invalid("it is empty, so there is nothing to draft a contract from");
    let head = heads.iter().min_by_key(|head| Reverse(head.bytes)).ok_or_else(empty)?;
    if read.encoding.is_none() && data.format == Format::Csv && !head.is_text() {
        return Err(not_utf8());
    }
    if let Some(sheet) = head.sheet.as_ref().filter(|_| heads.len() > 1) {
        notes.push(format!("Read `{sheet}`, the largest of {} sheets; --sheet picks another.", heads.len()));
        read.sheet = Some(sheet.clone());
    }

    let given = if data.format == Format::Sheet { Some(b',') } else { read.delimiter };
    let delimiters = given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let tables = delimiters.iter().map(|delimiter| Table::new(head, *delimiter)).filter(|table| table.width > 0);
    let table = tables.max_by_key(Table::rank).ok_or_else(empty)?;
    read.delimiter = Some(table.delimiter).filter(|delimiter| *delimiter != b',');

    let (header, mut units, first_record) = match table.header {
        Some(line) => {
            read.rows_after_header = table.rows_after(line);
            let units = table.rows.get(line + 1).filter(|_| read.rows_after_header > 0).cloned().unwrap_or_default();
            if line > 0 {
                notes.push(format!("Took {} above the header for a title.", text::counted(line as u64, "line")));
            }
            if read.rows_after_header > 0 {
                let rows = text::counted(read.rows_after_header as u64, "row");
                notes.push(format!("Took {rows} below the header for units or notes, not data."));
            }
            (table.rows[line].clone(), units, line + 1 + read.rows_after_header)
        }
        None => {
            read.columns = (0..table.width).map(numbered).collect();
            notes.push("Found no header, so the columns are numbered; `read.columns` names them.".to_owned());
            (read.columns.clone(), Vec::new(), 0)
        }
    };
    if table.rows[first_record..].iter().any(|row| row[0].starts_with('#') && !table.is_record(row)) {
        read.comment = Some("#".to_owned());
        notes.push("Took lines that start with # for comments.".to_owned());
    }
    units.iter_mut().for_each(|unit| *unit = unit.trim_matches(['#', '[', ']', '-']).to_owned());
    Ok(Layout { read, header, units, notes })
}

/// The first lines, as one delimiter cuts them.
struct Table {
    delimiter: u8,
    /// Blank ones are left out.
    rows: Vec<Vec<String>>,
    width: usize,
    /// For each column, whether the records hold numbers or times in it.
    holds_values: Vec<bool>,
    /// How many cells of a record are usually filled.
    usual_fill: usize,
    header: Option<usize>,
}

impl Table {
    fn new(head: &Head, delimiter: u8) -> Self {
        let rows: Vec<_> = head.lines(delimiter).take(LINES).filter(|row| filled(row) > 0).collect();
        let mut cells_by_width = BTreeMap::new();
        rows.iter().for_each(|row| *cells_by_width.entry(row.len()).or_insert(0) += row.len());
        let width = cells_by_width.into_iter().max_by_key(|(_, cells)| *cells).map_or(0, |(width, _)| width);

        // Titles are at the top, so the later half shows what records are like.
        let fitting: Vec<_> = rows.iter().filter(|row| row.len() == width).collect();
        let records = &fitting[fitting.len() / 2..];
        let holds_values = (0..width).map(|column| {
            let cells = records.iter().map(|row| &row[column]).filter(|it| !it.is_empty() && !markers::is_known(it));
            cells.clone().filter(|cell| looks_like_value(cell)).count() * 2 > cells.count()
        });
        let holds_values = holds_values.collect();
        let usual_fill = records.iter().map(|row| filled(row)).sum::<usize>() / records.len().max(1);
        let mut table = Self { delimiter, rows, width, holds_values, usual_fill, header: None };
        table.header = table.find_header();
        table
    }

    /// Higher is likelier. Spaces occur in any text, so they separate only where nothing else does.
    fn rank(&self) -> (u8, usize, bool) {
        let below = &self.rows[self.header.unwrap_or(0)..];
        let fitting = below.iter().filter(|row| self.fits(row)).count();
        let misfits = below.iter().filter(|row| !self.fits(row) && !row[0].starts_with('#')).count();
        let is_even = fitting > misfits;
        let class = match (self.width > 1 && is_even, self.header.is_some(), self.delimiter) {
            (true, true, b' ') if self.holds_values.contains(&true) && fitting >= 9 * misfits => 5,
            (true, true, b' ') => 0,
            (true, true, _) => 6,
            // One column under a name that no delimiter cuts.
            (false, true, _) if self.width == 1 && !self.rows[0][0].contains([',', ';', '\t', '|']) => {
                if self.holds_values[0] { 4 } else { 1 }
            }
            (true, false, b' ') => 2,
            (true, false, _) => 3,
            _ => 0,
        };
        // In a tie, commas are decimal marks; in a single column they may be tomorrow.
        (class, fitting, if self.width == 1 { self.delimiter == b'\t' } else { self.delimiter != b',' })
    }

    /// Spreadsheets add or drop empty cells at the right.
    fn fits(&self, row: &[String]) -> bool {
        let is_spare = |column: usize| self.rows.iter().all(|row| row.get(column).is_none_or(String::is_empty));
        row.iter().skip(self.width).all(String::is_empty) && (row.len()..self.width).all(is_spare)
    }

    fn has_words_over_values(&self, row: &[String]) -> bool {
        let is_word = |cell: &String| !cell.is_empty() && !looks_like_value(cell) && !markers::is_known(cell);
        row.iter().zip(&self.holds_values).any(|(cell, holds_values)| *holds_values && is_word(cell))
    }

    /// Names are words, but for those of a column for each depth or year.
    fn may_be_header(&self, row: &[String]) -> bool {
        let values: Vec<_> = row.iter().filter(|cell| looks_like_value(cell)).collect();
        let year = |cell: &str| cell.parse::<u16>().ok().filter(|year| (1900..2100).contains(year));
        let follows = |pair: &[&String]| year(pair[0]).is_some_and(|first| year(pair[1]) == Some(first + 1));
        let are_years = values.len() > 1 && values.windows(2).all(follows);
        self.fits(row) && (values.is_empty() || are_years || self.has_words_over_values(row))
    }

    fn is_record(&self, row: &[String]) -> bool {
        self.fits(row) && !(self.holds_values.contains(&true) && self.may_be_header(row))
    }

    /// Of the lines above the records, the first with the most different names.
    fn find_header(&self) -> Option<usize> {
        let is_full_record = |row: &Vec<String>| self.is_record(row) && filled(row) * 2 > self.usual_fill;
        let starts_records = |line: &usize| self.rows[*line..].iter().take(3).all(is_full_record);
        let first_record = (0..self.rows.len()).find(starts_records).unwrap_or(self.rows.len());
        // Where all is text, the header looks like a record.
        let end = if self.holds_values.contains(&true) { first_record } else { self.rows.len().min(first_record + 1) };
        let mut candidates =
            (0..end.min(MOST_LINES_ABOVE)).filter(|line| self.may_be_header(&self.rows[*line])).peekable();
        // A record with a stray word in it is no header.
        let first = *candidates.peek()?;
        if first > 0 && is_full_record(&self.rows[0]) && self.rows[first].iter().any(|cell| looks_like_value(cell)) {
            return None;
        }
        candidates.min_by_key(|line| {
            let row = &self.rows[*line];
            let words = row.iter().filter(|cell| !cell.is_empty() && !looks_like_value(cell));
            let is_familiar = end - line <= MOST_ROWS_AFTER_HEADER + 1
                && row.iter().any(|name| names::is_time(name) && !looks_like_value(name) && name != "UTC");
            Reverse((filled(row) * 2 > self.usual_fill, words.collect::<HashSet<_>>().len(), is_familiar))
        })
    }

    /// Rows of units have words, or dashes for none, where records have numbers and times.
    fn rows_after(&self, header: usize) -> usize {
        let has_dashes = |row: &[String]| row.iter().all(|cell| cell.is_empty() || cell == "-");
        let describes = |row: &&Vec<String>| {
            self.fits(row) && can_follow_header(row) && (self.has_words_over_values(row) || has_dashes(row))
        };
        let count = self.rows[header + 1..].iter().take_while(describes).count();
        if count <= MOST_ROWS_AFTER_HEADER { count } else { 0 }
    }
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

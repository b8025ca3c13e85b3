//! Scans one record, whatever it holds. `split` has a faster way through lines with no quotes.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};

use super::Dialect;

/// How far to look for a closing quote before the opening one is taken for a stray.
const MOST_QUOTED_BYTES: usize = 4 << 20;

#[derive(Debug, Clone)]
pub(super) struct Field {
    pub range: Range<usize>,
    /// Holds doubled quotes.
    pub escaped: bool,
}

impl Field {
    pub fn text(&self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(&bytes[self.range.clone()]);
        if self.escaped { text.replace("\"\"", "\"") } else { text.into_owned() }
    }
}

pub(super) struct Record {
    /// Where the record's line ending stands, or the end of the bytes.
    pub end: usize,
    pub fault: Option<&'static str>,
}

pub(super) struct Scanner<'a> {
    pub bytes: &'a [u8],
    pub dialect: &'a Dialect,
    /// No more bytes will follow.
    pub is_whole: bool,
    pub comment: Option<&'a str>,
}

impl Scanner<'_> {
    /// `None` if the record may go on in bytes not yet read. A comment is a record with no fields.
    pub fn record(&self, start: usize, fields: &mut Vec<Field>) -> Option<Record> {
        let (bytes, delimiter, newline) = (self.bytes, self.dialect.delimiter as u8, self.dialect.newline as u8);
        let line_end =
            memchr(newline, &bytes[start..]).map(|at| start + at).or(self.is_whole.then_some(bytes.len()))?;
        let broken = |fault| Some(Record { end: line_end, fault: Some(fault) });
        let is_aligned = delimiter == b' ';
        let skips_space = is_aligned || self.dialect.padded;
        let past_space = |at: usize| {
            at + bytes[at..].iter().take_while(|byte| **byte == b' ' || (is_aligned && **byte == b'\t')).count()
        };
        // The header's own width is not known while it is being read.
        let width = Some(self.dialect.header.len()).filter(|width| *width > 0);
        fields.clear();
        if self.comment.is_some_and(|marker| bytes[start..].starts_with(marker.as_bytes())) {
            return Some(Record { end: line_end, fault: None });
        }

        let mut at = start;
        loop {
            at = if skips_space { past_space(at) } else { at };
            if bytes.get(at) == Some(&b'"') {
                let Some(field) = self.quoted(at + 1)? else { return broken("a quote opens and is never closed") };
                at = past_space(field.range.end + 1);
                let is_separated = is_aligned && at > field.range.end + 1;
                fields.push(field);
                at += bytes[at..].iter().take_while(|byte| newline != b'\r' && **byte == b'\r').count();
                match bytes.get(at) {
                    Some(byte) if *byte == delimiter || *byte == newline => {}
                    None => {}
                    Some(_) if is_separated => continue,
                    Some(_) if at > line_end => return broken("a quote opens and is never closed"),
                    Some(_) => return broken("text follows a closing quote"),
                }
            } else {
                let rest = &bytes[at..];
                let length = match is_aligned {
                    true => rest.iter().position(|byte| matches!(byte, b' ' | b'\t') || *byte == newline),
                    false => memchr2(delimiter, newline, rest),
                };
                let cell = &rest[..length.unwrap_or(rest.len())];
                let kept = match rest.get(cell.len()) {
                    _ if skips_space => cell.trim_ascii_end(),
                    Some(next) if *next == delimiter => cell,
                    _ => without_returns(cell),
                };
                if !(is_aligned && kept.is_empty()) {
                    fields.push(Field { range: at..at + kept.len(), escaped: false });
                }
                at += cell.len();
            }
            if at == bytes.len() && !self.is_whole {
                return None;
            }
            let is_over = at == bytes.len() || bytes[at] == newline;
            let fits = width.is_none_or(|width| fields.len() <= width + 1 && (!is_over || fields.len() >= width));
            if at > line_end && !fits {
                return broken("a quote opens and is never closed");
            }
            if is_over {
                return Some(Record { end: at, fault: None });
            }
            at += 1;
        }
    }

    /// The quoted field whose content starts at `start`, if it closes. The outer `None` asks for more bytes.
    fn quoted(&self, start: usize) -> Option<Option<Field>> {
        let window = &self.bytes[..self.bytes.len().min(start + MOST_QUOTED_BYTES)];
        let (mut at, mut escaped) = (start, false);
        while let Some(quote) = window.get(at..).and_then(|rest| memchr(b'"', rest)).map(|found| at + found) {
            if self.bytes.get(quote + 1) != Some(&b'"') {
                return Some(Some(Field { range: start..quote, escaped }));
            }
            (at, escaped) = (quote + 2, true);
        }
        (self.is_whole || window.len() < self.bytes.len()).then_some(None)
    }
}

/// A line's last cell. Files that were converted twice end their lines with more than one carriage return.
#[inline]
pub(super) fn without_returns(mut cell: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = cell {
        cell = rest;
    }
    cell
}

/// Where the last record that is surely complete ends, in bytes that start with a record.
pub(crate) fn last_boundary(bytes: &[u8], dialect: &Dialect, comment: Option<&str>) -> usize {
    let scanner = Scanner { bytes, dialect, is_whole: false, comment };
    let line_start =
        |from: usize, to| memrchr(dialect.newline as u8, &bytes[from..to]).map_or(from, |at| from + at + 1);
    let (mut boundary, mut fields) = (0, Vec::new());
    while let Some(quote) = memchr(b'"', &bytes[boundary..]) {
        boundary = line_start(boundary, boundary + quote);
        match scanner.record(boundary, &mut fields) {
            Some(record) => boundary = record.end + 1,
            None => return boundary,
        }
    }
    line_start(boundary, bytes.len())
}

/// Where each record lies in bytes that hold whole ones. Blank lines and comments are none.
pub(crate) fn records(bytes: &[u8], dialect: &Dialect, comment: Option<&str>) -> Vec<Range<usize>> {
    let scanner = Scanner { bytes, dialect, is_whole: true, comment };
    let (mut records, mut start, mut fields) = (Vec::new(), 0, Vec::new());
    while let Some(Record { end, fault }) = (start < bytes.len()).then(|| scanner.record(start, &mut fields)).flatten()
    {
        if fault.is_some() || !(fields.is_empty() || without_returns(&bytes[start..end]).is_empty()) {
            records.push(start..end);
        }
        start = end + 1;
    }
    records
}

//! Finds a file's header and dialect: the line and the delimiter that give the most of the contract's names.
//!
//! Only the header decides, so the same records read the same however they are batched.

use memchr::memchr;
use weir_contract::ReadOptions;
use weir_core::{Error, Result, text};

use super::Dialect;
use super::scan::Scanner;
use crate::decoder::NOT_UTF8;
use crate::names::Names;

pub const DELIMITERS: [u8; 5] = *b",;\t| ";
/// Titles and notes may fill this many lines above the header.
pub const MOST_LINES_ABOVE: usize = 100;

/// One way to read a line.
struct Candidate {
    dialect: Dialect,
    next: usize,
}

/// The dialect, and where the records start. `None` for a file with nothing in it.
pub(crate) fn find_header(head: &[u8], names: &Names, options: &ReadOptions) -> Result<Option<(Dialect, usize)>> {
    let newline = newline_of(head);
    let delimiters: Vec<_> = options.delimiter.into_iter().chain(DELIMITERS).collect();
    let readings = |start| delimiters.iter().filter_map(move |delimiter| read_line(head, start, *delimiter, newline));
    let mut starts = std::iter::once(0)
        .chain(memchr::memchr_iter(newline, head).map(|at| at + 1))
        .filter(|start| !head[*start..].split(|byte| *byte == newline).next().unwrap_or(&[]).trim_ascii().is_empty())
        .take(MOST_LINES_ABOVE)
        .peekable();
    let Some(&first) = starts.peek() else { return Ok(None) };

    let mut best: Option<(usize, Candidate)> = None;
    for start in starts {
        for candidate in readings(start) {
            // A sentence in a title can mention names too, so spaces separate only where nearly all words match.
            let (score, width) = (names.count_known(&candidate.dialect.header), candidate.dialect.header.len());
            let is_prose = candidate.dialect.delimiter == ' ' && options.delimiter != Some(b' ') && score * 2 <= width;
            // Below the first line, a name among numbers is a value that happens to look like one.
            let is_record = start != first
                && score < 2
                && score * 2 <= width
                && candidate.dialect.header.iter().any(|it| it.parse::<f64>().is_ok());
            if !is_prose && !is_record && score > best.as_ref().map_or(0, |(score, _)| *score) {
                best = Some((score, candidate));
            }
        }
        if best.as_ref().is_some_and(|(score, best)| *score >= names.len() || heads_a_table(head, best, names)) {
            break;
        }
    }

    // With no names to look for, the first line is the header, cut where it gives the most cells.
    let unguided = readings(first).filter(|it| names.len() == 0 && it.dialect.delimiter != ' ').map(|it| (0, it));
    let best = best.or_else(|| unguided.min_by_key(|(_, it)| std::cmp::Reverse(it.dialect.header.len())));

    if !options.columns.is_empty() && best.as_ref().is_none_or(|(score, _)| score * 2 <= options.columns.len()) {
        let fitting = readings(first).find(|candidate| candidate.dialect.header.len() == options.columns.len());
        let delimiter = options.delimiter.map(char::from).or(fitting.map(|it| it.dialect.delimiter)).unwrap_or(',');
        return Ok(Some((
            Dialect { delimiter, newline: newline.into(), padded: false, header: options.columns.clone() },
            0,
        )));
    }
    let Some((_, Candidate { dialect, mut next })) = best else {
        let line = head[first..].split(|byte| *byte == newline).next().unwrap_or_default();
        if !is_text(line) {
            return Err(Error::invalid(NOT_UTF8));
        }
        let line = text::printable(&text::clipped(String::from_utf8_lossy(line).trim_end()));
        let shown = if names.has_sensitive { String::new() } else { format!("; the first is `{line}`") };
        return Err(Error::invalid(format!("no line names any of the contract's columns{shown}")).hint(format!(
            "expected a header with {}; for a file with none, set `read.columns`",
            text::listed(&names.spellings, 8)
        )));
    };
    // A name that cannot be read would pass for an absent column.
    if dialect.header.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) && !is_text(&head[..next]) {
        return Err(Error::invalid(NOT_UTF8).within("the header"));
    }
    for _ in 0..options.rows_after_header {
        // A sender that leaves the units row out must not lose its first record.
        match read_line(head, next, dialect.delimiter as u8, newline) {
            Some(row) if can_follow_header(&row.dialect.header) => next = row.next,
            _ => break,
        }
    }
    Ok(Some((dialect, next)))
}

/// Whether records may follow the line. If so, no later line is taken for the header: they would be lost as a title.
fn heads_a_table(head: &[u8], line: &Candidate, names: &Names) -> bool {
    let known = names.count_known(&line.dialect.header);
    let filled = |line: &Candidate| line.dialect.header.iter().filter(|cell| !cell.is_empty()).count();
    let (width, Dialect { delimiter, newline, .. }) = (filled(line), &line.dialect);
    let gap = head[line.next..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
    // After an empty line comes either the first record, or the header that this line is the title of.
    let has_row = read_line(head, line.next + gap, *delimiter as u8, *newline as u8)
        .is_some_and(|next| filled(&next) == width && (gap == 0 || names.count_known(&next.dialect.header) <= known));
    // Notes above a header are mostly pairs, such as `Site,North`.
    if known * 2 > width { known > 1 || has_row } else { width > 2 && has_row }
}

fn read_line(head: &[u8], start: usize, delimiter: u8, newline: u8) -> Option<Candidate> {
    let mut dialect =
        Dialect { delimiter: delimiter.into(), newline: newline.into(), padded: true, header: Vec::new() };
    let mut fields = Vec::new();
    let record =
        Scanner { bytes: head, dialect: &dialect, is_whole: true, comment: None }.record(start, &mut fields)?;
    let line = &head[start..record.end];
    let spaced = line.windows(2).filter(|pair| *pair == [delimiter, b' ']).count();
    dialect.padded = delimiter != b' ' && fields.len() > 1 && spaced >= fields.len() - 1;
    dialect.header = fields.iter().map(|field| field.text(head).trim().to_owned()).collect();
    record.fault.is_none().then(|| Candidate { dialect, next: head.len().min(record.end + 1) })
}

/// The first lines as cells. A line that cannot be cut is one cell.
pub(crate) fn first_lines(head: &[u8], delimiter: u8) -> impl Iterator<Item = Vec<String>> {
    let (newline, mut start) = (newline_of(head), 0);
    std::iter::from_fn(move || {
        let line = head.get(start..).filter(|rest| !rest.is_empty())?.split(|byte| *byte == newline).next()?;
        let (cells, next) = match read_line(head, start, delimiter, newline) {
            Some(row) => (row.dialect.header, row.next),
            None => (vec![String::from_utf8_lossy(line).into_owned()], start + line.len() + 1),
        };
        start = next;
        Some(cells)
    })
}

fn newline_of(head: &[u8]) -> u8 {
    if memchr(b'\n', head).is_none() && memchr(b'\r', head).is_some() { b'\r' } else { b'\n' }
}

/// UTF-16 with no byte order mark is valid UTF-8 with a zero in every other byte.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() && memchr::memchr_iter(0, bytes).count() * 4 <= bytes.len()
}

/// Units and processing notes are words, or the unit `1`. An empty line ends them.
pub fn can_follow_header(cells: &[String]) -> bool {
    let is_empty = cells.len() <= 1 && cells.iter().all(String::is_empty);
    !is_empty && !cells.iter().any(|cell| cell != "1" && looks_like_value(cell))
}

/// Whether a cell has the look of a number or a time, as against a name.
pub fn looks_like_value(cell: &str) -> bool {
    cell.trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit())
        && cell.trim_end_matches(['A', 'P', 'M']).bytes().all(|it| it.is_ascii_digit() || b"+-.,:/ TZeE".contains(&it))
}

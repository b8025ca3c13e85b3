//! Delimited text.
//!
//! Weir has its own scanner because a malformed line must cost that line alone. A quoted cell may span lines only
//! if it closes properly and its record has the header's width; otherwise its first line is the fault, and reading
//! resumes on the next.

mod header;
mod scan;
mod split;

use serde::{Deserialize, Serialize};

pub use header::{DELIMITERS, MOST_LINES_ABOVE, can_follow_header, looks_like_value};
pub(crate) use header::{find_header, first_lines, is_text};
pub(crate) use scan::{last_boundary, records};
pub(crate) use split::split;

/// All that is needed to read a file's records apart from the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: char,
    pub newline: char,
    /// Cells are padded with spaces, as in `a, b, c`.
    pub padded: bool,
    pub header: Vec<String>,
}

impl Dialect {
    /// A header line from which `find_header` gets this dialect back, and an empty line, so that no record is taken
    /// for a row of units.
    pub(crate) fn header_line(&self) -> String {
        let separator = format!("{}{}", self.delimiter, if self.padded { " " } else { "" });
        let quoted: Vec<_> = self.header.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect();
        format!("{}{1}{1}", quoted.join(&separator), self.newline)
    }
}

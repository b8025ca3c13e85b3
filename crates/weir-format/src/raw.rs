//! Data before it has a contract, and the decoder's own readers to try on it. Drafts are made from these, so what a
//! draft believes of a cell is what the decoder will do with it.

use std::io::Read;

use arrow::datatypes::SchemaRef;
use weir_contract::ReadOptions;
use weir_core::{Context, Result};

pub use crate::cells::Kind;
use crate::cells::{Cells, Value};
use crate::chunk::Content;
pub use crate::csv::{DELIMITERS, MOST_LINES_ABOVE, can_follow_header, looks_like_value};
use crate::decoder::as_text;
pub use crate::decoder::{NOT_UTF8, join_parts};
use crate::names::Names;
pub use crate::names::{loosely, numbered};
use crate::source::{HEAD_BYTES, utf8_reader};
pub use crate::value::number::{Marks, float, integer};
pub use crate::value::time::{Instant, SERIAL_DAYS, TimeReader};
pub use crate::value::{Problem, boolean};
use crate::{Chunk, Decoder, Format, Input, columnar, csv, json, sheet};

/// The start of a text file or of a sheet.
pub struct Head {
    pub sheet: Option<String>,
    /// Of the whole sheet, or of the start of a file.
    pub bytes: usize,
    text: Vec<u8>,
}

impl Head {
    /// One for a text file, and one for each sheet of a workbook that has cells.
    pub fn read(input: Input, format: Format, options: &ReadOptions) -> Result<Vec<Self>> {
        if format == Format::Sheet {
            let sheets = sheet::sheets(input.into_bytes()?, options.sheet.as_deref())?;
            let heads = sheets.map(|sheet| sheet.map(|(name, text)| Self::new(Some(name), &text)));
            return heads.filter(|head| !head.as_ref().is_ok_and(|head| head.bytes == 0)).collect();
        }
        let mut text = Vec::new();
        let reader = utf8_reader(input, options.encoding.as_deref())?;
        reader.take(HEAD_BYTES as u64 + 1).read_to_end(&mut text).or_invalid("cannot read it")?;
        Ok(vec![Self::new(None, &text)])
    }

    fn new(sheet: Option<String>, text: &[u8]) -> Self {
        let whole_lines = |start: &[u8]| memchr::memrchr2(b'\n', b'\r', start).map_or(start.len(), |at| at + 1);
        let end = if text.len() > HEAD_BYTES { whole_lines(&text[..HEAD_BYTES]) } else { text.len() };
        Self { sheet, bytes: text.len(), text: text[..end].to_vec() }
    }

    pub fn is_text(&self) -> bool {
        csv::is_text(&self.text)
    }

    /// Its lines, cut at the delimiter and trimmed.
    pub fn lines(&self, delimiter: u8) -> impl Iterator<Item = Vec<String>> {
        csv::first_lines(&self.text, delimiter)
    }
}

/// A cell as it was written.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Cell {
    pub text: String,
    pub kind: Kind,
}

impl Cell {
    fn of(value: Value) -> Self {
        Self { text: value.text.to_owned(), kind: value.kind }
    }

    /// The members, if this is an object.
    pub fn members(&self) -> Option<Vec<(String, Self)>> {
        let members = json::members(&self.text).ok()?.into_iter();
        Some(members.map(|(name, token)| (name, Self::of(token.value(&self.text)))).collect())
    }

    /// The items, if this is an array.
    pub fn items(&self) -> Option<Vec<Self>> {
        Some(json::items(&self.text).ok()?.iter().map(|token| Self::of(token.value(&self.text))).collect())
    }
}

/// A chunk's records under the data's own column names.
pub struct Rows {
    pub count: usize,
    pub columns: Vec<String>,
    /// Row, index into `columns`, and cell, in row order. Nulls are left out.
    pub cells: Vec<(u32, u32, Cell)>,
    /// Why each record that could not be cut into cells could not.
    pub broken: Vec<String>,
    /// For formats that declare types.
    pub schema: Option<SchemaRef>,
}

impl Rows {
    fn of(table: Cells, schema: Option<SchemaRef>) -> Self {
        let cells = table.undeclared.iter().filter(|it| it.cell.kind != Kind::Null);
        Self {
            count: table.rows(),
            cells: cells.map(|it| (it.row, it.column, Cell::of(table.value(it.cell)))).collect(),
            columns: table.columns.into_iter().collect(),
            broken: table.broken.into_iter().map(|(.., reason)| reason).collect(),
            schema,
        }
    }
}

impl Decoder {
    /// Cuts a chunk into cells as `decode` does, and reads none as a type.
    pub fn raw_rows(&self, chunk: Chunk) -> Result<Rows> {
        let batch = match chunk.content {
            Content::Text { bytes, dialect, records } => {
                let (text, no_names) = (as_text(&bytes), Names::default());
                return Ok(Rows::of(self.split(&text, records.as_deref(), dialect.as_deref(), &no_names)?, None));
            }
            Content::Parquet(rows) => rows.read()?,
            Content::Batch(batch) => batch,
        };
        Ok(Rows::of(columnar::split(&batch, &[], &[])?, Some(batch.schema())))
    }
}

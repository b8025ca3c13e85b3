//! Text in which `{column}` stands for a row's value. A value is never read as a template itself.

use arrow::array::RecordBatch;
use weir_core::{Error, Result};
use weir_format::Renderer;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Template(Vec<Piece>);

#[derive(Debug, Clone, PartialEq)]
enum Piece {
    Text(String),
    Column(String),
}

impl Template {
    /// `column` gives the name that the stream has for one that is written.
    pub fn new(mut text: &str, column: impl Fn(&str) -> Result<String>) -> Result<Self> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.find(['{', '}']).map(|at| text.split_at(at)) {
            pieces.push(Piece::Text(before.to_owned()));
            let (brace, rest) = rest.split_at(1);
            let piece;
            (piece, text) = match (rest.strip_prefix(brace), rest.split_once('}')) {
                (Some(after), _) => (Piece::Text(brace.to_owned()), after),
                (None, Some((name, after))) if brace == "{" => (Piece::Column(column(name)?), after),
                _ => {
                    return Err(
                        Error::invalid(format!("a `{brace}` is unmatched")).hint("double it to show it as it is")
                    );
                }
            };
            pieces.push(piece);
        }
        pieces.push(Piece::Text(text.to_owned()));
        Ok(Self(pieces))
    }

    pub fn fill(&self, rows: &RecordBatch, row: usize) -> Result<String> {
        self.fill_with(|name| value(rows, name, row))
    }

    pub fn fill_with(&self, value: impl Fn(&str) -> Result<String>) -> Result<String> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Column(name) => value(name),
        };
        self.0.iter().map(text).collect()
    }
}

pub(crate) fn value(rows: &RecordBatch, name: &str, row: usize) -> Result<String> {
    let column = rows.column_by_name(name).ok_or_else(|| Error::invalid(format!("there is no column `{name}`")))?;
    Ok(Renderer::new(column)?.text(row).unwrap_or_else(|| "null".to_owned()))
}

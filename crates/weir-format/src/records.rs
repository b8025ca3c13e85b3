//! A chunk's records one by one, for a file that may still be growing.

use std::ops::Range;

use bytes::Bytes;
use serde::de::IgnoredAny;
use weir_core::Result;

use crate::chunk::Content;
use crate::{Chunk, Decoder, Format, Renderer, csv, json};

/// A quote that is still open this many lines on is a stray one, and no cell that is being written.
const MOST_OPEN_LINES: usize = 20;

/// What may follow a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The rest of any record.
    Growing,
    /// The rest of its last line.
    Quiet,
    /// Other records at most.
    Finished,
}

/// The complete records of a chunk.
pub struct Records {
    content: Content,
    /// Rows of a typed format are in JSON here.
    text: Bytes,
    spans: Vec<Range<usize>>,
    /// Whether the start of another record follows them.
    pub has_remainder: bool,
}

impl Records {
    pub fn of(chunk: Chunk, decoder: &Decoder, ending: Ending) -> Result<Self> {
        let (text, spans, end) = match &chunk.content {
            Content::Parquet(rows) => return Self::of(rows.read()?.into(), decoder, ending),
            Content::Batch(batch) => {
                let (renderer, mut text) = (Renderer::of_rows(batch)?, String::new());
                (0..batch.num_rows()).for_each(|row| text.extend([&renderer.json(row), "\n"]));
                (Bytes::from(text.clone()), json::lines(text.as_bytes()).collect(), text.len())
            }
            Content::Text { bytes, dialect: Some(dialect), .. } => {
                let (comment, newline) = (decoder.read.comment.as_deref(), dialect.newline as u8);
                let whole_lines = memchr::memrchr(newline, bytes).map_or(0, |at| at + 1);
                let end = match ending {
                    Ending::Finished => bytes.len(),
                    Ending::Quiet => whole_lines,
                    Ending::Growing => Some(csv::last_boundary(bytes, dialect, comment))
                        .filter(|end| memchr::memchr_iter(newline, &bytes[*end..]).count() <= MOST_OPEN_LINES)
                        .unwrap_or(whole_lines),
                };
                (bytes.clone(), csv::records(&bytes[..end], dialect, comment), end)
            }
            Content::Text { bytes, records, .. } => {
                let mut spans = records.clone().unwrap_or_else(|| json::lines(bytes).collect());
                let is_unfinished = |last: &mut Range<usize>| {
                    let is_over =
                        ending == Ending::Finished || (ending == Ending::Quiet && bytes[last.end..].contains(&b'\n'));
                    let record = &bytes[last.clone()];
                    !(is_over || record.ends_with(b"}") && serde_json::from_slice::<IgnoredAny>(record).is_ok())
                };
                let end = spans.pop_if(is_unfinished).map_or(bytes.len(), |last| last.start);
                (bytes.clone(), spans, end)
            }
        };
        Ok(Self { has_remainder: !text[end..].trim_ascii().is_empty(), content: chunk.content, text, spans })
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The names of the columns, if the records do not have them.
    pub fn header(&self) -> &[String] {
        if let Content::Text { dialect: Some(dialect), .. } = &self.content { &dialect.header } else { &[] }
    }

    /// Without its line ending.
    pub fn text(&self, record: usize) -> &[u8] {
        self.text[self.spans[record].clone()].trim_ascii_end()
    }

    /// One record that can be read alone: JSON, or CSV under its header.
    pub fn alone(&self, record: usize) -> Bytes {
        let text = self.text.slice(self.spans[record].clone());
        match &self.content {
            Content::Text { dialect: Some(dialect), .. } => [dialect.header_line().as_bytes(), &text].concat().into(),
            _ => text,
        }
    }

    /// The records from this one on, as a request's body. Text is in UTF-8. There must be one at least.
    pub fn body_from(&self, first: usize) -> Result<(Bytes, Format)> {
        let (spans, count) = (&self.spans[first..], self.len() - first);
        let (content, format) = match self.content.clone() {
            Content::Batch(batch) => (Content::Batch(batch.slice(first, count)), Format::Parquet),
            Content::Text { bytes, dialect: dialect @ Some(_), .. } => {
                let bytes = bytes.slice(spans[0].start..spans[count - 1].end);
                (Content::Text { bytes, dialect, records: None }, Format::Csv)
            }
            _ => (
                Content::Text { bytes: self.text.clone(), dialect: None, records: Some(spans.to_vec()) },
                Format::JsonLines,
            ),
        };
        Ok((Chunk::from(content).into_body()?.0, format))
    }
}

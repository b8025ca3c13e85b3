//! Whole records that can be decoded, or sent, apart from the rest of their file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_core::{Error, Result};

use crate::Format;
use crate::columnar::ParquetRows;
use crate::csv::Dialect;
use crate::output::{OutputFormat, Writer};

#[derive(Debug, Clone)]
pub struct Chunk {
    pub(crate) content: Content,
    /// In a wide table, the one column to take from each record, where only some were quarantined.
    pub(crate) only_columns: Vec<Option<String>>,
    /// For records read before: those whose local time was settled as its second occurrence.
    pub(crate) later_rows: Option<Vec<u32>>,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    Text {
        bytes: Bytes,
        /// `None` for JSON.
        dialect: Option<Arc<Dialect>>,
        /// Where each record lies, if that is known already.
        records: Option<Vec<Range<usize>>>,
    },
    Batch(RecordBatch),
    Parquet(ParquetRows),
}

/// What is needed to read a record's original bytes again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Framing {
    /// Absent for JSON. A row of a columnar file is kept as JSON too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csv: Option<Arc<Dialect>>,
    /// In a wide table, the column that the record was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// Its local time occurs twice, and the rows around it said that it is the second.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_later: bool,
    /// Where the bytes are a source's message, which the record was made from: all else that came with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Box<serde_json::Value>>,
}

impl From<Content> for Chunk {
    fn from(content: Content) -> Self {
        Self { content, only_columns: Vec::new(), later_rows: None }
    }
}

impl From<RecordBatch> for Chunk {
    fn from(batch: RecordBatch) -> Self {
        Content::Batch(batch).into()
    }
}

impl Chunk {
    /// Records that were kept with their framing, all with the same `csv`. Each decodes to exactly one row.
    ///
    /// Bytes that were not UTF-8 are read in `encoding`, which the contract may have named since.
    pub fn of_originals(originals: &[(&[u8], &Framing)], encoding: Option<&str>) -> Result<Self> {
        let encoding = encoding.map(crate::source::encoding).transpose()?;
        let (mut bytes, mut records) = (Vec::new(), Vec::new());
        for (original, _) in originals {
            let start = bytes.len();
            match encoding.filter(|_| str::from_utf8(original).is_err()) {
                Some(encoding) => bytes.extend(encoding.decode(original).0.bytes()),
                None => bytes.extend_from_slice(original),
            }
            records.push(start..bytes.len());
            bytes.push(b'\n');
        }
        let dialect = originals.first().and_then(|(_, framing)| framing.csv.clone());
        Ok(Self {
            content: Content::Text { bytes: bytes.into(), dialect, records: Some(records) },
            only_columns: originals.iter().map(|(_, framing)| framing.column.clone()).collect(),
            later_rows: Some((0..).zip(originals).filter(|(_, (_, it))| it.is_later).map(|(row, _)| row).collect()),
        })
    }

    /// Its number of records, where that is known without decoding it.
    pub fn rows(&self) -> Option<usize> {
        match &self.content {
            Content::Parquet(part) => Some(part.rows.len()),
            Content::Text { .. } | Content::Batch(_) => None,
        }
    }

    /// The chunk as a request body that holds the same records, and its `Content-Type`.
    pub fn into_body(self) -> Result<(Bytes, String)> {
        let (body, format) = match self.content {
            Content::Text { bytes, dialect: Some(dialect), .. } => {
                ([dialect.header_line().as_bytes(), &bytes].concat().into(), Format::Csv)
            }
            Content::Text { bytes, records: None, .. } => (bytes, Format::JsonLines),
            Content::Text { bytes, records: Some(records), .. } => {
                let mut lines = Vec::with_capacity(bytes.len());
                for record in records {
                    lines.extend(bytes[record].iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }));
                    lines.push(b'\n');
                }
                (lines.into(), Format::JsonLines)
            }
            Content::Parquet(rows) => return Self::from(rows.read()?).into_body(),
            Content::Batch(batch) => {
                let mut writer = Writer::new(OutputFormat::Parquet, batch.schema(), Vec::new())?;
                writer.write(&batch)?;
                (writer.finish()?.into(), Format::Parquet)
            }
        };
        let media_type = format.media_type().ok_or_else(|| Error::internal("no media type for a chunk"))?;
        Ok((
            body,
            if format == Format::Parquet { media_type.to_owned() } else { format!("{media_type}; charset=utf-8") },
        ))
    }
}

//! Cuts a file or a body into chunks of whole records, in bounded memory.

use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use bytes::Bytes;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use weir_core::{Context, Error, ErrorKind, Result, limits};

use crate::chunk::Content;
use crate::columnar::{ParquetFile, Stored, unpanicking};
use crate::csv::{self, Dialect};
use crate::json::Boundaries;
use crate::{Chunk, Compression, Decoder, Format, sheet};

/// Enough of a file to hold its title and header.
pub(crate) const HEAD_BYTES: usize = 256 << 10;
/// Bounds a chunk's cells when records are short and the contract is wide.
const CHUNK_BYTES_TIMES_WIDTH: usize = 64 << 20;
const CHUNK_CELLS: usize = 1 << 20;

pub enum Input {
    File(PathBuf),
    Memory(Bytes),
    Stream(Box<dyn Read + Send>),
}

impl Input {
    pub fn decompressed(self, compression: Option<Compression>) -> Result<Self> {
        match compression {
            Some(compression) => Ok(Self::Stream(compression.reader(self.into_reader()?)?)),
            None => Ok(self),
        }
    }

    pub fn into_reader(self) -> Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::File(path) => Box::new(File::open(path).or_invalid("cannot open it")?),
            Self::Memory(bytes) => Box::new(Cursor::new(bytes)),
            Self::Stream(reader) => reader,
        })
    }

    pub fn into_bytes(self) -> Result<Bytes> {
        if let Self::Memory(bytes) = self {
            return Ok(bytes);
        }
        let mut bytes = Vec::new();
        self.into_reader()?.read_to_end(&mut bytes).or_invalid("cannot read it")?;
        Ok(bytes.into())
    }
}

#[derive(Debug, Clone)]
pub struct SourceOptions {
    pub format: Format,
    /// About how much text goes in one chunk. The default keeps a chunk and its cells in a core's cache.
    /// Below the default, chunks of typed formats shrink in proportion.
    pub chunk_bytes: usize,
    /// Overrides the contract's `read.encoding`.
    pub encoding: Option<String>,
    /// Refuse a Parquet file whose pages expand beyond this.
    pub most_expanded_bytes: u64,
}

impl SourceOptions {
    pub fn new(format: Format) -> Self {
        Self { format, chunk_bytes: 256 << 10, encoding: None, most_expanded_bytes: u64::MAX }
    }
}

/// The chunks of one input, in order. There is always one if the input names its columns.
pub struct Source {
    chunks: Box<dyn Iterator<Item = Result<Chunk>> + Send>,
    /// For a format that says so beforehand.
    pub rows: Option<u64>,
}

impl Iterator for Source {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        self.chunks.next()
    }
}

impl Source {
    pub fn new(chunks: impl Iterator<Item = Result<Chunk>> + Send + 'static) -> Self {
        Self { chunks: Box::new(chunks), rows: None }
    }

    pub fn open(input: Input, options: &SourceOptions, decoder: &Decoder) -> Result<Self> {
        let most_cells = options.chunk_bytes.saturating_mul(4).min(CHUNK_CELLS);
        match options.format {
            Format::Csv | Format::Json | Format::JsonLines => Ok(Self::new(Text::open(input, options, decoder)?)),
            Format::Sheet => {
                let text = sheet::to_csv(input.into_bytes()?, &decoder.names, &decoder.read)?;
                let options = SourceOptions { format: Format::Csv, encoding: Some("utf-8".into()), ..*options };
                Self::open(Input::Memory(text.into()), &options, decoder)
            }
            Format::Parquet => {
                let file = ParquetFile::open(match input {
                    Input::File(path) => Stored::File(path),
                    other => Stored::Memory(other.into_bytes()?),
                })?;
                if file.uncompressed_bytes() > options.most_expanded_bytes {
                    let most = options.most_expanded_bytes >> 20;
                    return Err(Error::new(ErrorKind::TooLarge, format!("the Parquet pages expand beyond {most} MiB")));
                }
                let (names_only, rows) = (Chunk::from(file.empty_batch()), Some(file.rows()));
                let mut parts = Arc::new(file).parts(most_cells).map(|rows| Content::Parquet(rows).into()).peekable();
                let chunks = parts.peek().is_none().then_some(names_only).into_iter().chain(parts);
                Ok(Self { rows, ..Self::new(chunks.map(Ok)) })
            }
            Format::Avro => {
                let reader = BufReader::new(input.into_reader()?);
                let builder = arrow_avro::reader::ReaderBuilder::new().with_batch_size(8192);
                Ok(Self::of_batches("Avro", most_cells, unpanicking("Avro", || builder.build(reader))?))
            }
            Format::Arrow => {
                let mut reader = input.into_reader()?;
                let mut magic = Vec::new();
                reader.by_ref().take(6).read_to_end(&mut magic).or_invalid("cannot read it")?;
                let (is_file, reader) = (magic == b"ARROW1", Cursor::new(magic).chain(reader));
                Ok(if is_file {
                    let bytes = Cursor::new(Input::Stream(Box::new(reader)).into_bytes()?);
                    Self::of_batches("Arrow", most_cells, unpanicking("Arrow", || FileReader::try_new(bytes, None))?)
                } else {
                    Self::of_batches(
                        "Arrow",
                        most_cells,
                        unpanicking("Arrow", || StreamReader::try_new_buffered(reader, None))?,
                    )
                })
            }
        }
    }

    fn of_batches(
        format: &'static str,
        most_cells: usize,
        mut batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
    ) -> Self {
        let batches = std::iter::from_fn(move || unpanicking(format, || batches.next().transpose()).transpose());
        Self::new(batches.flat_map(move |batch| match batch {
            Ok(batch) => {
                let (rows, step) = (batch.num_rows(), (most_cells / batch.num_columns().max(1)).max(1));
                (0..rows.max(1))
                    .step_by(step)
                    .map(|start| Ok(batch.slice(start, step.min(rows - start)).into()))
                    .collect()
            }
            Err(error) => vec![Err(error)],
        }))
    }
}

pub(crate) fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label(label.as_bytes()).ok_or_else(|| {
        Error::new(ErrorKind::UnsupportedFormat, format!("`{label}` is not a text encoding"))
            .hint("try utf-8, windows-1252 or utf-16")
    })
}

/// The input as UTF-8 with no byte order mark. Bytes that should be UTF-8 and are not stay as they are.
pub(crate) fn utf8_reader(input: Input, label: Option<&str>) -> Result<Box<dyn Read + Send>> {
    let declared = label.map(encoding).transpose()?.filter(|encoding| *encoding != encoding_rs::UTF_8);
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(declared).bom_override(true).utf8_passthru(declared.is_none()).strip_bom(true);
    Ok(Box::new(builder.build(input.into_reader()?)))
}

enum Cut {
    Csv(Arc<Dialect>, Option<String>),
    Lines,
    Json(Boundaries),
}

struct Text {
    reader: Box<dyn Read + Send>,
    cut: Cut,
    /// Read and not yet handed out. It starts at a record.
    pending: Vec<u8>,
    chunk_bytes: usize,
    /// What is left to read, if known: small bodies should not cost a large buffer.
    bytes_left: usize,
    is_whole: bool,
    is_done: bool,
}

impl Text {
    fn open(input: Input, options: &SourceOptions, decoder: &Decoder) -> Result<Self> {
        let mut text = Self {
            bytes_left: if let Input::Memory(bytes) = &input { bytes.len() } else { usize::MAX },
            reader: utf8_reader(input, options.encoding.as_deref().or(decoder.read.encoding.as_deref()))?,
            cut: if options.format == Format::Json { Cut::Json(Boundaries::default()) } else { Cut::Lines },
            pending: Vec::new(),
            chunk_bytes: options.chunk_bytes.min(CHUNK_BYTES_TIMES_WIDTH / decoder.names.len().max(1)).max(1),
            is_whole: false,
            is_done: false,
        };
        if options.format == Format::Csv {
            text.fill(HEAD_BYTES)?;
            match csv::find_header(&text.pending, &decoder.names, &decoder.read)? {
                Some((dialect, start)) => {
                    text.pending.drain(..start);
                    text.cut = Cut::Csv(Arc::new(dialect), decoder.read.comment.clone());
                }
                None if text.is_whole => text.is_done = true,
                None => return Err(Error::invalid("the start of the file is blank, so it has no header")),
            }
        }
        Ok(text)
    }

    fn fill(&mut self, wanted: usize) -> Result<()> {
        let missing = wanted.saturating_sub(self.pending.len());
        if missing > 0 && !self.is_whole {
            self.pending.reserve(missing.min(self.bytes_left.saturating_add(32)));
            let read = self.reader.by_ref().take(missing as u64).read_to_end(&mut self.pending);
            let read = read.or_invalid("cannot read it")?;
            self.bytes_left = self.bytes_left.saturating_sub(read);
            self.is_whole = read < missing;
        }
        Ok(())
    }

    fn next_chunk(&mut self) -> Result<Chunk> {
        let mut wanted = self.chunk_bytes;
        loop {
            self.fill(wanted)?;
            let window = &self.pending[..wanted.min(self.pending.len())];
            let is_last = self.is_whole && window.len() == self.pending.len();
            let (records, end) = match &mut self.cut {
                Cut::Json(boundaries) => boundaries.find(window, is_last).map(|(records, end)| (Some(records), end))?,
                _ if is_last => (None, window.len()),
                Cut::Lines => (None, memchr::memrchr(b'\n', window).map_or(0, |at| at + 1)),
                Cut::Csv(dialect, comment) => (None, csv::last_boundary(window, dialect, comment.as_deref())),
            };
            if end > 0 || is_last {
                self.is_done = is_last;
                let rest = self.pending.split_off(end);
                let bytes = std::mem::replace(&mut self.pending, rest).into();
                let dialect = if let Cut::Csv(dialect, _) = &self.cut { Some(dialect.clone()) } else { None };
                return Ok(Content::Text { bytes, dialect, records }.into());
            }
            if wanted >= limits::RECORD_BYTES {
                let most = limits::RECORD_BYTES >> 20;
                return Err(Error::new(ErrorKind::TooLarge, format!("a record is longer than {most} MiB")));
            }
            wanted = (wanted * 2).min(limits::RECORD_BYTES);
        }
    }
}

impl Iterator for Text {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done).then(|| self.next_chunk().inspect_err(|_| self.is_done = true))
    }
}

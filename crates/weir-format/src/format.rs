//! The formats that Weir reads, and the names that they go by.

use std::io::Read;
use std::str::FromStr;

use weir_core::{Context, Error, ErrorKind, Result, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Csv,
    /// An array of objects, or objects one after another.
    Json,
    JsonLines,
    Parquet,
    Arrow,
    Avro,
    Sheet,
}

/// File extensions, which also name formats in contracts and on the command line.
const NAMES: [(&str, Format); 19] = [
    ("csv", Format::Csv),
    ("tsv", Format::Csv),
    ("txt", Format::Csv),
    ("dat", Format::Csv),
    ("psv", Format::Csv),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
    ("ndjson", Format::JsonLines),
    ("parquet", Format::Parquet),
    ("pq", Format::Parquet),
    ("arrow", Format::Arrow),
    ("arrows", Format::Arrow),
    ("feather", Format::Arrow),
    ("ipc", Format::Arrow),
    ("avro", Format::Avro),
    ("xlsx", Format::Sheet),
    ("xlsm", Format::Sheet),
    ("xls", Format::Sheet),
    ("ods", Format::Sheet),
];

/// The formats that a request may carry. The others cannot be read in bounded memory, so clients convert them.
const MEDIA_TYPES: [(&str, Format); 8] = [
    ("application/json", Format::Json),
    ("application/x-ndjson", Format::JsonLines),
    ("text/csv", Format::Csv),
    ("application/vnd.apache.parquet", Format::Parquet),
    ("application/jsonl", Format::JsonLines),
    ("application/ndjson", Format::JsonLines),
    ("text/tab-separated-values", Format::Csv),
    ("application/x-parquet", Format::Parquet),
];

impl Format {
    /// The format and compression that a name such as `day.csv.gz` stands for.
    pub fn of_file(name: &str) -> (Option<Self>, Option<Compression>) {
        let mut extensions = name.rsplit('.').take(name.matches('.').count()).peekable();
        let compression = extensions.peek().and_then(|last| last.parse().ok());
        (extensions.nth(usize::from(compression.is_some())).and_then(|it| it.parse().ok()), compression)
    }

    /// By a file's first bytes.
    pub fn of_content(bytes: &[u8]) -> Self {
        match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start() {
            [b'P', b'A', b'R', b'1', ..] => Self::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..] => Self::Arrow,
            [b'O', b'b', b'j', 1, ..] => Self::Avro,
            [b'P', b'K', 3, 4, ..] => Self::Sheet,
            [b'{' | b'[', ..] => Self::Json,
            _ => Self::Csv,
        }
    }

    pub fn of_media_type(media_type: &str) -> Result<Self> {
        let found = MEDIA_TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(media_type));
        found.map(|(_, format)| *format).ok_or_else(|| {
            let names: Vec<_> = MEDIA_TYPES[..4].iter().map(|(name, _)| *name).collect();
            Error::new(
                ErrorKind::UnsupportedFormat,
                format!("cannot read the Content-Type `{}`", text::clipped(media_type)),
            )
            .hint(format!("send one of {}", names.join(", ")))
        })
    }

    /// As a contract's `read.format` has it.
    pub fn name(self) -> Option<&'static str> {
        NAMES.iter().find(|(_, format)| *format == self).map(|(name, _)| *name)
    }

    pub fn media_type(self) -> Option<&'static str> {
        MEDIA_TYPES.iter().find(|(_, format)| *format == self).map(|(name, _)| *name)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, format)| *format).ok_or_else(|| {
            Error::new(ErrorKind::UnsupportedFormat, format!("`{name}` is not a format that Weir reads"))
                .hint(text::suggest(name, NAMES.map(|(known, _)| known)))
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn reader<'a>(self, compressed: impl Read + Send + 'a) -> Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(compressed)),
            Self::Zstd => Box::new(zstd::Decoder::new(compressed).context("starting zstd")?),
        })
    }
}

impl FromStr for Compression {
    type Err = Error;

    /// From a file extension or a `Content-Encoding`.
    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "gz" | "gzip" | "x-gzip" => Ok(Self::Gzip),
            "zst" | "zstd" => Ok(Self::Zstd),
            _ => Err(Error::new(ErrorKind::UnsupportedFormat, format!("cannot decompress `{}`", text::clipped(name)))
                .hint("use gzip or zstd")),
        }
    }
}

//! Turns DATA arguments into inputs: files, globs and standard input.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use tempfile::NamedTempFile;
use weir_core::{Context, Error, Result};
use weir_format::{Compression, Decoder, Format, Input, Source, SourceOptions};
use weir_quality::check::DataInput;

#[derive(Debug, Clone, Default, Args)]
pub struct ReadAs {
    /// csv, json, jsonl, parquet, arrow, avro or xlsx [default: by the file's name, or else its first bytes]
    #[arg(long, value_name = "FORMAT")]
    pub input_format: Option<Format>,
    /// Of text that is not UTF-8, such as windows-1252 [default: the contract's `read.encoding`]
    #[arg(long)]
    pub encoding: Option<String>,
}

#[derive(Debug, Clone)]
pub struct DataFile {
    /// As the user knows it.
    pub name: String,
    pub path: PathBuf,
    pub compression: Option<Compression>,
    format: Option<Format>,
    encoding: Option<String>,
    /// Keeps the copy of a pipe, which may have to be read twice.
    _copy: Option<Arc<NamedTempFile>>,
}

impl ReadAs {
    /// The files that an argument stands for, in order of name. `-` is standard input.
    pub fn files(&self, argument: &str) -> Result<Vec<DataFile>> {
        let path = PathBuf::from(argument);
        if argument == "-" {
            return Ok(vec![self.copy_of("standard input", std::io::stdin().lock())?]);
        }
        if path.is_dir() {
            return Err(Error::invalid(format!("{argument} is a folder"))
                .hint(format!("name its files, as in '{argument}/*.csv'")));
        }
        if path.exists() && !path.is_file() {
            return Ok(vec![self.copy_of(argument, Input::File(path).into_reader()?)?]);
        }
        let mut paths = vec![path];
        if !paths[0].exists() {
            let found =
                glob::glob(argument).or_invalid(argument)?.collect::<Result<Vec<_>, _>>().or_invalid(argument)?;
            paths = found.into_iter().filter(|path| path.is_file()).collect();
        }
        if paths.is_empty() {
            return Err(Error::invalid(format!("there is no file {argument}")));
        }
        paths.into_iter().map(|path| self.file(path.display().to_string(), path)).collect()
    }

    pub fn copy_of(&self, name: &str, mut reader: impl Read) -> Result<DataFile> {
        let mut copy = NamedTempFile::new().context("making a temporary file")?;
        std::io::copy(&mut reader, &mut copy).or_invalid(format_args!("cannot read {name}"))?;
        let file = self.file(name.to_owned(), copy.path().to_owned())?;
        Ok(DataFile { _copy: Some(Arc::new(copy)), ..file })
    }

    fn file(&self, name: String, path: PathBuf) -> Result<DataFile> {
        let (format, compression) = Format::of_file(&name);
        let mut file = DataFile { name, path, compression, format, encoding: self.encoding.clone(), _copy: None };
        if format.is_none() && compression.is_none() {
            file.compression = match file.first_bytes()?[..] {
                [0x1f, 0x8b, ..] => Some(Compression::Gzip),
                [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Compression::Zstd),
                _ => None,
            };
        }
        Ok(DataFile { format: self.input_format.or(format), ..file })
    }
}

impl DataFile {
    /// Decompressed.
    pub fn input(&self) -> Result<Input> {
        Input::File(self.path.clone()).decompressed(self.compression)
    }

    /// `declared` is the contract's format, which counts where the name says nothing.
    pub fn options(&self, declared: Option<Format>) -> Result<SourceOptions> {
        let format = self.format.or(declared).map_or_else(|| self.format_by_content(), Ok)?;
        Ok(SourceOptions { encoding: self.encoding.clone(), ..SourceOptions::new(format) })
    }

    pub fn open(&self, decoder: &Decoder) -> Result<Source> {
        Source::open(self.input()?, &self.options(decoder.format())?, decoder)
    }

    fn first_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = |reader: Box<dyn Read + Send>| reader.take(256).read_to_end(&mut bytes).or_invalid("cannot read it");
        self.input().and_then(Input::into_reader).and_then(read).map_err(|error| error.within(&self.name))?;
        Ok(bytes)
    }

    fn format_by_content(&self) -> Result<Format> {
        let bytes = self.first_bytes()?;
        Ok(match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start() {
            [b'P', b'A', b'R', b'1', ..] => Format::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..] => Format::Arrow,
            [b'O', b'b', b'j', 1, ..] => Format::Avro,
            [b'P', b'K', 3, 4, ..] => Format::Sheet,
            [b'{' | b'[', ..] => Format::Json,
            _ => Format::Csv,
        })
    }
}

impl From<DataFile> for DataInput {
    fn from(file: DataFile) -> Self {
        Self { name: file.name.clone(), open: Box::new(move |decoder| file.open(decoder)) }
    }
}

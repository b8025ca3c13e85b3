//! Turns DATA arguments into inputs: files, globs, standard input, and copies of outside data.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use tempfile::TempPath;
use weir_connect::{LocalCopy, delta, postgres, s3};
use weir_core::{Context, Error, ErrorKind, Result};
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
    /// Whether Weir wrote the file, from a table's rows.
    pub is_table: bool,
    format: Option<Format>,
    encoding: Option<String>,
    /// Keeps the copy of a pipe or of outside data, which may have to be read twice.
    _copy: Option<Arc<TempPath>>,
}

impl ReadAs {
    /// The files that an argument stands for, in order of name. `-` is standard input.
    pub fn files(&self, argument: &str) -> Result<Vec<DataFile>> {
        let path = PathBuf::from(argument);
        match scheme_of(argument) {
            Some("s3" | "s3a") => return self.copies(s3::fetch(argument, &s3::Service::default())?),
            Some("postgres" | "postgresql") => return self.copies([postgres::Table::at(argument)?.fetch()?]),
            // The rest of the address may hold a password.
            Some(scheme) => {
                return Err(Error::new(ErrorKind::UnsupportedFormat, format!("cannot read {scheme}:// addresses"))
                    .hint("DATA is a file, a glob, a Delta table, s3://..., postgres://..., or - for standard input"));
            }
            None if argument == "-" => return Ok(vec![self.copy_of("standard input", std::io::stdin().lock())?]),
            None if path.exists() => return Ok(vec![self.local(path)?]),
            None => {}
        }
        let mut paths =
            glob::glob(argument).or_invalid(argument)?.collect::<Result<Vec<_>, _>>().or_invalid(argument)?;
        paths.retain(|path| path.is_file() || delta::is_table(path));
        if paths.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, format!("there is no file {argument}")));
        }
        paths.into_iter().map(|path| self.local(path)).collect()
    }

    pub fn copy_of(&self, name: &str, mut reader: impl Read) -> Result<DataFile> {
        let (mut file, copy) = LocalCopy::create(name.to_owned(), None)?;
        std::io::copy(&mut reader, &mut file).or_invalid(format_args!("cannot read {name}"))?;
        self.copy(copy)
    }

    pub fn copies(&self, copies: impl IntoIterator<Item = LocalCopy>) -> Result<Vec<DataFile>> {
        copies.into_iter().map(|copy| self.copy(copy)).collect()
    }

    fn copy(&self, LocalCopy { name, path: kept, format }: LocalCopy) -> Result<DataFile> {
        let (path, _copy) = (kept.to_path_buf(), Some(Arc::new(kept)));
        Ok(match format {
            Some(_) => {
                let encoding = Some("utf-8".to_owned());
                DataFile { name, path, compression: None, is_table: true, format, encoding, _copy }
            }
            None => DataFile { _copy, ..self.file(name, path)? },
        })
    }

    fn local(&self, path: PathBuf) -> Result<DataFile> {
        let name = path.display().to_string();
        match path {
            _ if path.is_file() => self.file(name, path),
            _ if delta::is_table(&path) => self.copy(delta::fetch(&path)?),
            _ if path.is_dir() => Err(Error::invalid(format!("{name} is a folder"))
                .hint(format!("name its files, as in '{}'", Path::new(&name).join("*.csv").display()))),
            _ => self.copy_of(&name, Input::File(path).into_reader()?),
        }
    }

    fn file(&self, name: String, path: PathBuf) -> Result<DataFile> {
        let (format, compression) = Format::of_file(&name);
        let mut file =
            DataFile { name, path, compression, is_table: false, format, encoding: self.encoding.clone(), _copy: None };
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

/// `s3` for `s3://bucket/key`.
pub fn scheme_of(argument: &str) -> Option<&str> {
    argument.split_once("://").map(|(scheme, _)| scheme).filter(|scheme| !scheme.contains('/'))
}

impl DataFile {
    /// A server's format outranks a file's name, but contracts also say `json` for JSON Lines.
    pub fn declared_as(self, format: Option<Format>) -> Self {
        let stands = self.is_table || (self.format, format) == (Some(Format::JsonLines), Some(Format::Json));
        if stands { self } else { Self { format: format.or(self.format), ..self } }
    }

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
        Ok(Format::of_content(&self.first_bytes()?))
    }
}

impl From<DataFile> for DataInput {
    fn from(file: DataFile) -> Self {
        Self { name: file.name.clone(), open: Box::new(move |decoder| file.open(decoder)) }
    }
}

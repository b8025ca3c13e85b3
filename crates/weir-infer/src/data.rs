//! The files to learn from.

use weir_contract::Object;
use weir_core::{Error, Result};
use weir_format::{Chunk, Decoder, Format, Input, Source, SourceOptions};

/// A file that can be read more than once.
pub struct Data {
    pub name: String,
    pub format: Format,
    /// Gives the bytes, decompressed.
    pub open: Box<dyn Fn() -> Result<Input>>,
}

impl Data {
    pub(crate) fn has_header(&self) -> bool {
        matches!(self.format, Format::Csv | Format::Sheet)
    }

    pub(crate) fn each_chunk(
        &self,
        decoder: &Decoder,
        chunk_bytes: Option<usize>,
        mut take: impl FnMut(Chunk) -> Result<()>,
    ) -> Result<()> {
        let mut options = SourceOptions::new(self.format);
        options.chunk_bytes = chunk_bytes.unwrap_or(options.chunk_bytes);
        let source = (self.open)().and_then(|input| Source::open(input, &options, decoder));
        let outcome = source.and_then(|mut source| source.try_for_each(|chunk| take(chunk?)));
        outcome.map_err(|error| error.within(&self.name))
    }
}

pub(crate) fn decoder(object: &Object) -> Result<Decoder> {
    Decoder::new(object).map_err(|problem| Error { hint: problem.hint, ..Error::invalid(problem.message) })
}

pub(crate) fn not_utf8() -> Error {
    Error::invalid("the text is not UTF-8")
        .hint("name its encoding, such as `--encoding windows-1252`; `--encoding utf-8` takes those rows as bad ones")
}

//! Takes a file's new records.
//!
//! A record's digest covers the header, all records before it, and itself. So it has been seen just if some file began
//! with the same records, and equal lines in one file are each a record of their own.

use std::fs::File;
use std::io::{Read, Seek};
use std::time::{Duration, Instant};

use tokio::task::block_in_place;
use weir_contract::Object;
use weir_core::{Context, Error, ErrorKind, Result, limits, text};
use weir_format::{Decoder, Ending, Format, Input, Records, Source, SourceOptions};
use weir_stream::Push;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use super::listing::Listed;
use super::{Folder, Outcome};
use crate::{Inlet, Message};

const CHUNK_BYTES: usize = 1 << 20;
/// Of a file that cannot be read, quarantine keeps this much.
const MOST_KEPT_BYTES: u64 = 1 << 20;

pub(super) struct Reading<'a> {
    folder: &'a Folder,
    inlet: &'a Inlet,
    file: &'a Listed,
    /// Of the records so far.
    digest: Option<u128>,
    rows: u64,
    has_found_new: bool,
    pub storing: Duration,
}

impl<'a> Reading<'a> {
    pub fn new(folder: &'a Folder, inlet: &'a Inlet, file: &'a Listed) -> Self {
        Self { folder, inlet, file, digest: None, rows: 0, has_found_new: false, storing: Duration::ZERO }
    }

    /// `None` if the file has gone meanwhile. An error is the stream's, and not the file's.
    pub async fn read(&mut self, ending: Ending) -> Result<Option<Outcome>> {
        // Seen once all of the file is, which spares reading it after a restart.
        let whole = xxh3_128(format!("{}\n{:?}", self.inlet.name(), self.file.stamp).as_bytes());
        if self.inlet.have_seen(&[whole]).await?[0] {
            return Ok(Some(Outcome::Whole));
        }
        let definition = self.inlet.definition()?;
        let decoder = &definition.gate.decoder;
        let (mut chunks, ending) = match block_in_place(|| self.open(&definition.gate.object, decoder)) {
            Ok(Some((source, can_grow))) => (source.peekable(), if can_grow { ending } else { Ending::Finished }),
            Ok(None) => return Ok(None),
            Err(error) => return Ok(Some(Outcome::Unreadable(error))),
        };
        let mut has_remainder = false;
        while let Some(chunk) = block_in_place(|| chunks.next()) {
            let is_last = block_in_place(|| chunks.peek().is_none());
            let cut = |chunk| Records::of(chunk, decoder, if is_last { ending } else { Ending::Finished });
            let records = match block_in_place(|| chunk.and_then(cut)) {
                Ok(records) => records,
                Err(error) => return Ok(Some(Outcome::Unreadable(error))),
            };
            has_remainder = records.has_remainder;
            self.take(&records, (is_last && !has_remainder).then_some(whole)).await?;
        }
        Ok(Some(if has_remainder { Outcome::Partial } else { Outcome::Whole }))
    }

    /// Also says whether its end can be the middle of a record, with nothing to show that.
    fn open(&self, object: &Object, decoder: &Decoder) -> Result<Option<(Source, bool)>> {
        let Some(mut file) = self.file.open()? else { return Ok(None) };
        // Rotation and uploads add to a name, as in `log.csv.1.gz`.
        let name = self.file.name.rsplit('/').next().unwrap_or_default();
        let named = name.split('.').skip(1).filter_map(|part| part.split(['-', '_']).next()?.parse().ok()).last();
        let compression = Format::of_file(name).1;
        let input = |file: &mut File| {
            let copy = file.rewind().and_then(|()| file.try_clone()).or_invalid("cannot read it")?;
            Input::Stream(Box::new(copy.take(self.file.stamp.bytes))).decompressed(compression)
        };
        let format = match self.folder.format.or(named).or(decoder.format()) {
            Some(format) => format,
            None => Format::of_content(&start_of(input(&mut file)?.into_reader()?, 256)?),
        };
        let is_text = matches!(format, Format::Csv | Format::Json | Format::JsonLines);
        if !is_text && (compression.is_some() || self.file.stamp.bytes > limits::BODY_BYTES as u64) {
            let message = format!("only text may be compressed, or have more than {} MiB", limits::BODY_BYTES >> 20);
            return Err(Error::new(ErrorKind::TooLarge, message).hint("send it with `weir push`"));
        }
        let options = SourceOptions { chunk_bytes: CHUNK_BYTES, ..SourceOptions::new(format) };
        let source = match Source::open(input(&mut file)?, &options, decoder) {
            // The header need have none of the contract's names, since the mapping gives those.
            Err(_) if self.inlet.batch().is_mapped() => {
                let mut blank = Object::default();
                blank.settings.read = weir_contract::ReadOptions { unpivot: None, ..object.settings.read.clone() };
                let decoder = Decoder::new(&blank).map_err(|diagnostic| Error::invalid(diagnostic.message))?;
                Source::open(input(&mut file)?, &options, &decoder)
            }
            source => source,
        };
        Ok(Some((source?, is_text)))
    }

    async fn take(&mut self, records: &Records, whole: Option<u128>) -> Result<()> {
        let mut digests = block_in_place(|| self.digests(records));
        // Those that were seen come first, so the last one tells of most chunks.
        let first_new = match digests.last() {
            _ if self.has_found_new => 0,
            Some(last) if !self.inlet.have_seen(&[*last]).await?[0] => {
                self.inlet.have_seen(&digests).await?.partition_point(|is_seen| *is_seen)
            }
            _ => records.len(),
        };
        let (start, mut batch) = (Instant::now(), self.inlet.batch());
        if first_new < records.len() {
            self.has_found_new = true;
            if batch.is_mapped() {
                let message = |record| Message::new(&self.file.name, records.alone(record));
                block_in_place(|| (first_new..records.len()).for_each(|record| batch.message(message(record))));
            } else {
                let (body, format) = block_in_place(|| records.body_from(first_new))?;
                let (source, rows_before) = (Some(text::clipped(&self.file.name)), self.rows + first_new as u64);
                batch.body(Push { encoding: Some("utf-8".to_owned()), source, rows_before, ..Push::new(body, format) });
            }
        }
        self.rows += records.len() as u64;
        batch.seen.extend(digests.drain(first_new..).chain(whole));
        if !batch.seen.is_empty() {
            self.inlet.take(batch).await?;
        }
        self.storing += start.elapsed();
        Ok(())
    }

    fn digests(&mut self, records: &Records) -> Vec<u128> {
        // A folder that the pattern or a mapping singles out is another logger's, whose equal lines are other records.
        let is_apart = !self.folder.files.as_str().contains("**") || self.inlet.batch().is_mapped();
        let folder = self.file.name.rsplit_once('/').filter(|_| is_apart).map_or("", |(folder, _)| folder);
        let names = [self.inlet.name(), folder].into_iter().chain(records.header().iter().map(String::as_str));
        let start = || xxh3_128(names.collect::<Vec<_>>().join("\0").as_bytes());
        let (mut digest, mut hasher) = (self.digest.unwrap_or_else(start), Xxh3Default::new());
        let next = |record| {
            hasher.reset();
            hasher.update(&digest.to_le_bytes());
            hasher.update(records.text(record));
            digest = hasher.digest128();
            digest
        };
        let digests = (0..records.len()).map(next).collect();
        self.digest = Some(digest);
        digests
    }

    pub async fn quarantine(&self, error: &Error) -> Result<()> {
        let read = || start_of(self.file.open().ok()??, MOST_KEPT_BYTES).ok();
        let Some(bytes) = block_in_place(read) else { return Ok(()) };
        let mut batch = self.inlet.batch();
        batch.unreadable(Message::new(&self.file.name, bytes.into()), error.clone().within(&self.file.name).message);
        self.inlet.take(batch).await.map(drop)
    }
}

fn start_of(reader: impl Read, most_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(most_bytes).read_to_end(&mut bytes).or_invalid("cannot read it").map(|_| bytes)
}

//! The object store that old table files move to. It may be away at any time, and nothing waits long for it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use weir_core::{Error, ErrorKind, Result};

use super::{Archived, DataFile, damaged_file};

const PATIENCE: Duration = Duration::from_secs(10);
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 32 << 10;
const BETWEEN_PROBES: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 8;
const LEAST_PIECE_BYTES: u64 = 32 << 10;
const MOST_PIECES: u64 = 64;

#[derive(Debug)]
pub struct Archive {
    address: String,
    store: Arc<dyn ObjectStore>,
    /// Words the store's errors, which can quote credentials.
    explain: fn(object_store::Error) -> Error,
    /// From a failed request until a probe succeeds. Reads fail at once meanwhile, since some hold a stream's locks.
    outage: Mutex<Option<Error>>,
}

impl Archive {
    /// `store` takes keys below `address`.
    pub fn new(address: String, store: Arc<dyn ObjectStore>, explain: fn(object_store::Error) -> Error) -> Arc<Self> {
        Arc::new(Self { address, store, explain, outage: Mutex::default() })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn is_away(&self) -> bool {
        self.outage.lock().is_some()
    }

    /// Gives the file as archived, once it has been read back whole.
    pub(super) async fn upload(self: &Arc<Self>, folder: &str, file: &DataFile, bytes: Bytes) -> Result<DataFile> {
        let checksums = bytes.chunks(piece_bytes(file) as usize).map(crc32fast::hash).collect();
        let (key, archived) = (key_of(folder, &file.name), Archived { folder: folder.to_owned(), checksums });
        let patience = PATIENCE + Duration::from_secs(file.bytes / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        // A store that refuses writes may still serve reads, so this begins no outage.
        self.within(patience, self.store.put(&key, bytes.into()))
            .await?
            .ok_or_else(|| self.damaged(&key, NO_BUCKET))?;
        self.read_whole(file, &archived).await?;
        Ok(DataFile { archived: Some(archived), ..file.clone() })
    }

    pub(super) async fn read_whole(self: &Arc<Self>, file: &DataFile, archived: &Archived) -> Result<Bytes> {
        self.read_pieces(file, archived, 0..archived.checksums.len() as u64).await
    }

    /// Fetches only the pieces that the ranges touch.
    pub(super) async fn read(
        self: &Arc<Self>,
        file: &DataFile,
        archived: &Archived,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > file.bytes) {
            return Err(Error::internal(format!("a read goes beyond the end of {}", file.name)));
        }
        let piece = piece_bytes(file);
        let runs = touched_pieces(ranges, piece);
        let reads = stream::iter(runs.clone()).map(|run| self.read_pieces(file, archived, run));
        let fetched: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        let cut = |range: &Range<u64>| {
            let run = runs.partition_point(|run| run.end * piece < range.end);
            let start = runs[run].start * piece;
            fetched[run].slice((range.start - start) as usize..(range.end - start) as usize)
        };
        Ok(ranges.iter().map(|range| if range.is_empty() { Bytes::new() } else { cut(range) }).collect())
    }

    async fn read_pieces(self: &Arc<Self>, file: &DataFile, archived: &Archived, pieces: Range<u64>) -> Result<Bytes> {
        let (key, piece) = (key_of(&archived.folder, &file.name), piece_bytes(file));
        let range = pieces.start * piece..file.bytes.min(pieces.end * piece);
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        // A range past the end of an object that was cut short would look like an outage.
        let options = GetOptions::new().with_range((range != (0..file.bytes)).then_some(range));
        let object = self.ask(self.store.get_opts(&key, options)).await?;
        let mut parts = object.ok_or_else(|| self.damaged(&key, "is missing"))?.into_stream();
        while let Some(part) = self.ask(parts.try_next()).await?.flatten() {
            bytes.extend_from_slice(&part);
        }
        let expected = &archived.checksums[pieces.start as usize..pieces.end as usize];
        match bytes.chunks(piece as usize).map(crc32fast::hash).eq(expected.iter().copied()) {
            true => Ok(bytes.into()),
            false => Err(self.damaged(&key, "fails its checksum")),
        }
    }

    /// The names of the files in one table's folder.
    pub async fn list(self: &Arc<Self>, folder: &str) -> Result<HashSet<String>> {
        let (mut listing, mut names) = (self.store.list(Some(&Path::from(folder))), HashSet::new());
        while let Some(object) = self.ask(listing.try_next()).await?.flatten() {
            names.extend(object.location.filename().map(str::to_owned));
        }
        Ok(names)
    }

    pub(super) async fn remove(&self, folder: &str, name: &str) -> Result<()> {
        self.within(PATIENCE, self.store.delete(&key_of(folder, name))).await.map(drop)
    }

    async fn ask<T>(self: &Arc<Self>, step: impl Future<Output = object_store::Result<T>>) -> Result<Option<T>> {
        self.outage.lock().clone().map_or(Ok(()), Err)?;
        self.within(PATIENCE, step).await.inspect_err(|error| {
            if self.outage.lock().replace(error.clone()).is_none() {
                tracing::warn!(%error, "what needs the archive fails until it is back");
                tokio::spawn(probe_until_back(Arc::downgrade(self)));
            }
        })
    }

    /// `None` if there is no such object.
    async fn within<T>(
        &self,
        patience: Duration,
        step: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>> {
        let cause = match tokio::time::timeout(patience, step).await {
            Ok(Ok(answer)) => return Ok(Some(answer)),
            Ok(Err(object_store::Error::NotFound { .. })) => return Ok(None),
            Ok(Err(error)) => (self.explain)(error),
            Err(_) => Error::internal(format!("it did not answer for {} s", patience.as_secs())),
        };
        let place = format!("the archive {} cannot be used", self.address);
        Err(Error { kind: ErrorKind::Unavailable, ..cause.within(place) })
    }

    fn damaged(&self, key: &Path, how: &str) -> Error {
        damaged_file(format_args!("{}/{key}", self.address), how)
            .hint("check that AWS_ENDPOINT_URL names the store that has the archive; `weir doctor --archive` lists all damage")
    }
}

const NO_BUCKET: &str = "has no bucket to go to";

async fn probe_until_back(archive: Weak<Archive>) {
    loop {
        tokio::time::sleep(BETWEEN_PROBES).await;
        let Some(archive) = archive.upgrade() else { return };
        let answer = archive.within(PATIENCE, archive.store.list(Some(&Path::from("_probe"))).try_next()).await;
        *archive.outage.lock() = answer.as_ref().err().cloned();
        if answer.is_ok() {
            return tracing::info!(archive = archive.address, "the archive is back");
        }
    }
}

fn key_of(folder: &str, name: &str) -> Path {
    Path::from(format!("{folder}/{name}"))
}

fn piece_bytes(file: &DataFile) -> u64 {
    file.bytes.div_ceil(MOST_PIECES).max(LEAST_PIECE_BYTES)
}

/// In order, with neighbours joined.
fn touched_pieces(ranges: &[Range<u64>], piece: u64) -> Vec<Range<u64>> {
    let wanted = ranges.iter().filter(|range| !range.is_empty());
    let mut runs: Vec<_> = wanted.map(|range| range.start / piece..range.end.div_ceil(piece)).collect();
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
        touches
    });
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn any_ranges_come_back_exactly_and_damage_fails_only_those_that_touch_it() {
        let store = Arc::new(object_store::memory::InMemory::new());
        let archive = Archive::new("memory:".into(), store.clone(), |error| Error::internal(error.to_string()));
        let mut bytes: Vec<u8> = (0..200_000_u32).map(|n| (n % 251) as u8).collect();
        let file = DataFile { name: "f".into(), bytes: bytes.len() as u64, ..DataFile::default() };
        let archived = archive.upload("t", &file, bytes.clone().into()).await.unwrap().archived.unwrap();
        let ranges = [199_992..200_000, 0..32_768, 5..5, 98_304..98_305, 32_767..32_769, 10..20];
        let expected = ranges.clone().map(|it| Bytes::copy_from_slice(&bytes[it.start as usize..it.end as usize]));

        bytes[70_000] ^= 1;
        store.put(&key_of("t", "f"), bytes.into()).await.unwrap();
        assert_eq!(archive.read(&file, &archived, &ranges).await.unwrap(), expected);
        let error = archive.read(&file, &archived, &[0..1, 65_536..65_537]).await.unwrap_err();
        assert_eq!(error.message, "the table file memory:/t/f fails its checksum");
    }
}

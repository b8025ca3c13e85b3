//! One table file's keys, sorted by hash, on disk. About three bytes a key stay in memory.
//!
//! The file is a header, a Bloom filter, a directory of buckets, then the entries.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use weir_core::{Context, Error, ErrorKind, Result};
use weir_quality::Holder;
use weir_store::disk::Disk;

/// The last byte is the format. A run of another format is built again.
const MAGIC: [u8; 8] = *b"WEIRKEY\x01";
const HEADER_BYTES: usize = 24;
const ENTRY_BYTES: usize = 16 + 8 * Holder::WORDS;
const KEYS_PER_WORD: usize = 4;
const KEYS_PER_BUCKET: usize = 8;
const BUSY_READS: usize = 1000;

pub(super) struct Run {
    file: File,
    filter: Vec<u64>,
    /// For each bucket, its checksum in the high half and the number of entries up to its end in the low.
    buckets: Vec<u64>,
    /// Since `hold_if_busy` was last called.
    reads: AtomicUsize,
    /// All the entries, while they are much asked for.
    held: Option<Vec<u8>>,
}

/// Keeps the order of digests, so that sorted entries fill slots one after another.
#[inline]
fn slot(digest: u128, slots: usize) -> usize {
    (((digest >> 64) * slots as u128) >> 64) as usize
}

#[inline]
fn filter_bits(digest: u128) -> u64 {
    (0..5).fold(0, |bits, part| bits | 1 << ((digest as u64 >> (6 * part)) & 63))
}

fn sizes(keys: usize) -> (usize, usize) {
    (keys / KEYS_PER_WORD + 1, keys / KEYS_PER_BUCKET + 1)
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

impl Run {
    fn new(file: File, filter: Vec<u64>, buckets: Vec<u64>) -> Self {
        Self { file, filter, buckets, reads: AtomicUsize::new(0), held: None }
    }

    /// Of entries with one digest, the last is kept; or, `by_position`, the one whose position is last.
    pub fn write(disk: &dyn Disk, path: &Path, entries: &[(u128, Holder)], by_position: bool) -> Result<Self> {
        // Entries are large, so their places are sorted instead.
        let mut order: Vec<_> =
            entries.iter().zip(0_u32..).map(|((digest, _), at)| ((digest >> 64) as u64, !at)).collect();
        order.sort_unstable();
        for alike in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
            alike.sort_by_key(|(_, at)| {
                let (digest, holder) = entries[!*at as usize];
                (digest, by_position.then_some(Reverse(holder.position)))
            });
        }
        let mut entries: Vec<_> = order.into_iter().map(|(_, at)| &entries[!at as usize]).collect();
        entries.dedup_by_key(|(digest, _)| *digest);
        let (filter_words, bucket_count) = sizes(entries.len());
        let entries_start = HEADER_BYTES + 8 * (filter_words + bucket_count);
        let (mut filter, mut buckets, mut bytes) = (vec![0; filter_words], Vec::new(), vec![0; entries_start]);
        bytes.reserve(entries.len() * ENTRY_BYTES);
        let mut rest = entries.as_slice();
        for bucket in 0..bucket_count {
            let (start, count) =
                (bytes.len(), rest.iter().take_while(|(it, _)| slot(*it, bucket_count) == bucket).count());
            for (digest, holder) in rest.split_off(..count).unwrap_or_default() {
                filter[slot(*digest, filter_words)] |= filter_bits(*digest);
                bytes.extend_from_slice(&digest.to_le_bytes());
                bytes.extend_from_slice(holder.words().map(u64::to_le_bytes).as_flattened());
            }
            buckets.push(u64::from(crc32fast::hash(&bytes[start..])) << 32 | (entries.len() - rest.len()) as u64);
        }
        let tables: Vec<u8> = filter.iter().chain(&buckets).flat_map(|word| word.to_le_bytes()).collect();
        let header = [MAGIC, (entries.len() as u64).to_le_bytes(), u64::from(crc32fast::hash(&tables)).to_le_bytes()];
        bytes[..entries_start].copy_from_slice(&[header.as_flattened(), &tables].concat());
        let file = disk.replace(path, &bytes).and_then(|()| File::open(path)).context("writing a key index")?;
        Ok(Self::new(file, filter, buckets))
    }

    /// `None` if there is no whole run at `path`.
    pub fn open(path: &Path) -> Option<Self> {
        let (file, mut header) = (File::open(path).ok()?, [0; HEADER_BYTES]);
        file.read_exact_at(&mut header, 0).ok()?;
        let [keys, checksum] = words(header.strip_prefix(&MAGIC)?).collect::<Vec<_>>().try_into().ok()?;
        let (filter_words, bucket_count) = sizes(u32::try_from(keys).ok()? as usize);
        let table_bytes = 8 * (filter_words + bucket_count);
        if file.metadata().ok()?.len() != (HEADER_BYTES + table_bytes) as u64 + keys * ENTRY_BYTES as u64 {
            return None;
        }
        let mut tables = vec![0; table_bytes];
        file.read_exact_at(&mut tables, HEADER_BYTES as u64).ok()?;
        let (filter, buckets) = tables.split_at(8 * filter_words);
        (u64::from(crc32fast::hash(&tables)) == checksum)
            .then(|| Self::new(file, words(filter).collect(), words(buckets).collect()))
    }

    #[inline]
    pub fn get(&self, digest: u128) -> Result<Option<Holder>> {
        let bits = filter_bits(digest);
        if self.filter[slot(digest, self.filter.len())] & bits == bits { self.read(digest) } else { Ok(None) }
    }

    /// Old records that are sent again come a file at a time, and one read then beats a read for each.
    pub fn hold_if_busy(&mut self, may_hold: bool) {
        let is_busy = std::mem::take(self.reads.get_mut()) >= BUSY_READS;
        if !may_hold {
            self.held = None;
        } else if is_busy && self.held.is_none() {
            self.held = self.read_entries(0..self.entries_through(self.buckets.len() - 1)).ok();
        }
    }

    fn entries_through(&self, bucket: usize) -> usize {
        self.buckets[bucket] as u32 as usize
    }

    fn read_entries(&self, entries: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; entries.len() * ENTRY_BYTES];
        let offset = HEADER_BYTES + 8 * (self.filter.len() + self.buckets.len()) + entries.start * ENTRY_BYTES;
        self.file.read_exact_at(&mut bytes, offset as u64).context("reading a key index").map(|()| bytes)
    }

    fn read(&self, digest: u128) -> Result<Option<Holder>> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        let bucket = slot(digest, self.buckets.len());
        let entries =
            bucket.checked_sub(1).map_or(0, |before| self.entries_through(before))..self.entries_through(bucket);
        let bytes = match &self.held {
            Some(all) => Cow::Borrowed(&all[entries.start * ENTRY_BYTES..entries.end * ENTRY_BYTES]),
            None => Cow::Owned(self.read_entries(entries)?),
        };
        if u64::from(crc32fast::hash(&bytes)) != self.buckets[bucket] >> 32 {
            return Err(Error::new(ErrorKind::Overloaded, "a key index was damaged, and will be built again"));
        }
        let found = bytes.chunks_exact(ENTRY_BYTES).find_map(|entry| entry.strip_prefix(&digest.to_le_bytes()));
        Ok(found.map(|fields| {
            let mut fields = words(fields);
            Holder::from(std::array::from_fn(|_| fields.next().unwrap_or_default()))
        }))
    }
}

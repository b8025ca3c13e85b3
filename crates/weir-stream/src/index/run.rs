//! One table file's keys, sorted by hash, on disk. About two bytes a key stay in memory.
//!
//! The file is a header, a Bloom filter, a directory of buckets, then the entries.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use weir_core::{Context, Error, ErrorKind, Result};
use weir_quality::Holder;
use weir_store::disk::Disk;

/// The last byte is the format. A run of another format is built again.
const MAGIC: [u8; 8] = *b"WEIRKEY\x01";
const HEADER_BYTES: usize = 24;
const ENTRY_BYTES: usize = 16 + 8 * Holder::WORDS;
const KEYS_PER_WORD: usize = 4;
const KEYS_PER_BUCKET: usize = 16;

pub(super) struct Run {
    file: File,
    filter: Vec<u64>,
    /// For each bucket, its checksum in the high half and the number of entries up to its end in the low.
    buckets: Vec<u64>,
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
    /// Of entries with one digest, the last is kept.
    pub fn write(disk: &dyn Disk, path: &Path, mut entries: Vec<(u128, Holder)>) -> Result<Self> {
        entries.reverse();
        entries.sort_by_key(|(digest, _)| *digest);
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
        Ok(Self { file, filter, buckets })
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
        (u64::from(crc32fast::hash(&tables)) == checksum).then(|| Self {
            file,
            filter: words(filter).collect(),
            buckets: words(buckets).collect(),
        })
    }

    #[inline]
    pub fn get(&self, digest: u128) -> Result<Option<Holder>> {
        let bits = filter_bits(digest);
        if self.filter[slot(digest, self.filter.len())] & bits == bits { self.read(digest) } else { Ok(None) }
    }

    fn read(&self, digest: u128) -> Result<Option<Holder>> {
        let bucket = slot(digest, self.buckets.len());
        let first = bucket.checked_sub(1).map_or(0, |before| self.buckets[before] as u32 as usize);
        let mut bytes = vec![0; (self.buckets[bucket] as u32 as usize - first) * ENTRY_BYTES];
        let offset = HEADER_BYTES + 8 * (self.filter.len() + self.buckets.len()) + first * ENTRY_BYTES;
        self.file.read_exact_at(&mut bytes, offset as u64).context("reading a key index")?;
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

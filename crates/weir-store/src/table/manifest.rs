//! All that is known of a stream up to one point in the log.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_core::{Context, Error, ErrorKind, Lsn, Position, Result};

use super::Layout;
use crate::log::{Counts, Lane};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub layout: Layout,
    /// Every commit to the stream up to here is in the files.
    pub lsn: Lsn,
    pub counts: Counts,
    pub arrival: i64,
    pub folds: BTreeMap<u64, i64>,
    pub undeclared: BTreeSet<String>,
    pub marks: BTreeMap<String, String>,
    /// In the order of `Lane::ALL`.
    pub lanes: [LaneState; 3],
    /// Set before the first file moves there.
    pub archive: Option<ArchivePlace>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArchivePlace {
    pub address: String,
    /// Below the address. It ends in a random id, so that no other data folder, nor a restored one, has the same.
    pub folder: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LaneState {
    /// Oldest first, with no offset between them but those that retention has removed.
    pub stretches: Vec<Stretch>,
    /// The positions of rows that are not current: superseded, deleted, the record of a deletion, or expired.
    #[serde(with = "bitmap")]
    pub dead: RoaringTreemap,
    /// Each partition's next offset, as of the last time that retention removed rows.
    pub ends_at_expiry: Vec<u64>,
}

/// Consecutive rows of a lane.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    /// For each partition.
    pub offsets: Vec<Range<u64>>,
    /// The least and greatest value of the layout's time column.
    pub times: Option<(i64, i64)>,
    /// The least and greatest `_ingested_at`.
    pub ingested: Option<(i64, i64)>,
    /// Every row that has not expired.
    pub history: DataFile,
    pub live: Live,
}

/// The rows of a stretch that were alive when it was last purged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Live {
    All,
    Some(DataFile),
    None,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
    /// The rows are in order of their series, and not of their offsets.
    pub is_clustered: bool,
    /// CRC-32 of the whole file.
    pub checksum: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archived: Option<Archived>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Archived {
    pub folder: String,
    /// CRC-32 of each piece, so that a part of the file can be checked without the rest.
    pub checksums: Vec<u32>,
}

impl Stretch {
    /// History first.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        std::iter::once(&self.history).chain(self.live_file().filter(|_| self.live != Live::All))
    }

    pub fn live_file(&self) -> Option<&DataFile> {
        match &self.live {
            Live::All => Some(&self.history),
            Live::Some(file) => Some(file),
            Live::None => None,
        }
    }

    pub fn alive(&self, dead: &RoaringTreemap) -> u64 {
        alive_in(&self.offsets, dead)
    }

    /// Whether the live file holds rows that have died since it was written.
    pub fn needs_purge(&self, dead: &RoaringTreemap) -> bool {
        self.live_file().is_some_and(|file| file.rows > self.alive(dead))
    }
}

/// Each partition's offsets as positions.
pub fn positions_of(offsets: &[Range<u64>]) -> impl Iterator<Item = Range<u64>> {
    (0..).zip(offsets).map(|(partition, it)| Position::new(partition, it.start).0..Position::new(partition, it.end).0)
}

pub(crate) fn alive_in(offsets: &[Range<u64>], dead: &RoaringTreemap) -> u64 {
    positions_of(offsets).map(|it| it.end.saturating_sub(it.start) - dead.range_cardinality(it)).sum()
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    checksum: u32,
    #[serde(borrow)]
    manifest: &'a RawValue,
}

impl Manifest {
    /// Each partition's next offset.
    pub fn ends(&self, lane: Lane) -> Vec<u64> {
        let partitions = if lane == Lane::Records { self.layout.partitions } else { 1 };
        let (state, mut ends) = (&self.lanes[lane as usize], vec![0; partitions.into()]);
        let stored = state.stretches.last().into_iter().flat_map(|it| &it.offsets).map(|range| range.end);
        ends.iter_mut().zip(&state.ends_at_expiry).for_each(|(end, at_expiry)| *end = *at_expiry);
        ends.iter_mut().zip(stored).for_each(|(end, stored)| *end = stored.max(*end));
        ends
    }

    /// What the Delta table is to hold.
    pub fn live_files(&self) -> Vec<&DataFile> {
        self.lanes[Lane::Records as usize].stretches.iter().filter_map(Stretch::live_file).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.lanes.iter().flat_map(|lane| &lane.stretches).flat_map(Stretch::files)
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut DataFile> {
        self.lanes.iter_mut().flat_map(|lane| &mut lane.stretches).flat_map(|Stretch { history, live, .. }| {
            std::iter::once(history).chain(if let Live::Some(file) = live { Some(file) } else { None })
        })
    }

    pub fn archived_files(&self) -> impl Iterator<Item = &DataFile> {
        self.files().filter(|file| file.archived.is_some())
    }

    /// A local file's name, or an archived one's whole address.
    pub fn path_of(&self, file: &DataFile) -> String {
        match self.archive.as_ref().zip(file.archived.as_ref()) {
            Some((place, archived)) => format!("{}/{}/{}", place.address, archived.folder, file.name),
            None => file.name.clone(),
        }
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let manifest = serde_json::value::to_raw_value(self).context("encoding a manifest")?;
        let envelope =
            Envelope { format: FORMAT, checksum: crc32fast::hash(manifest.get().as_bytes()), manifest: &manifest };
        serde_json::to_vec(&envelope).context("encoding a manifest")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let envelope: Envelope = serde_json::from_slice(bytes).or_kind(ErrorKind::Damaged, "it is damaged")?;
        crate::check_format("it", envelope.format, FORMAT)?;
        if crc32fast::hash(envelope.manifest.get().as_bytes()) != envelope.checksum {
            return Err(Error::new(ErrorKind::Damaged, "it fails its checksum"));
        }
        serde_json::from_str(envelope.manifest.get()).or_kind(ErrorKind::Damaged, "it is damaged")
    }
}

/// Roaring's portable form, in base64.
mod bitmap {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use roaring::RoaringTreemap;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(bitmap: &RoaringTreemap, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        bitmap.serialize_into(&mut bytes).map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RoaringTreemap, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        RoaringTreemap::deserialize_from(&bytes[..]).map_err(de::Error::custom)
    }
}

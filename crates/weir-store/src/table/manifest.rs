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
    /// In the order of `Lane::ALL`.
    pub lanes: [LaneState; 3],
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LaneState {
    /// Oldest first, with no offset between them.
    pub stretches: Vec<Stretch>,
    /// The positions of rows that are history only: superseded, deleted, or the record of a deletion.
    #[serde(with = "bitmap")]
    pub dead: RoaringTreemap,
}

/// Consecutive rows of a lane.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    /// For each partition.
    pub offsets: Vec<Range<u64>>,
    /// The least and greatest value of the layout's time column.
    pub times: Option<(i64, i64)>,
    /// Every row.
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
    /// CRC-32 of the whole file.
    pub checksum: u32,
}

impl Stretch {
    pub fn live_file(&self) -> Option<&DataFile> {
        match &self.live {
            Live::All => Some(&self.history),
            Live::Some(file) => Some(file),
            Live::None => None,
        }
    }

    pub fn alive(&self, dead: &RoaringTreemap) -> u64 {
        let dead_below = |position: Position| position.0.checked_sub(1).map_or(0, |last| dead.rank(last));
        let dead_in = |(partition, offsets): (u16, &Range<u64>)| {
            dead_below(Position::new(partition, offsets.end)) - dead_below(Position::new(partition, offsets.start))
        };
        self.history.rows - (0..).zip(&self.offsets).map(dead_in).sum::<u64>()
    }

    /// Whether the live file holds rows that have died since it was written.
    pub fn needs_purge(&self, dead: &RoaringTreemap) -> bool {
        self.live_file().is_some_and(|file| file.rows > self.alive(dead))
    }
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
        let last = self.lanes[lane as usize].stretches.last();
        last.map_or_else(|| vec![0; partitions.into()], |it| it.offsets.iter().map(|range| range.end).collect())
    }

    /// What the Delta table is to hold.
    pub fn live_files(&self) -> Vec<&DataFile> {
        self.lanes[Lane::Records as usize].stretches.iter().filter_map(Stretch::live_file).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        let stretches = self.lanes.iter().flat_map(|lane| &lane.stretches);
        stretches.flat_map(|it| [Some(&it.history), it.live_file().filter(|_| it.live != Live::All)]).flatten()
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

//! The bytes of a segment: a header, then frames. `docs/storage.md` has the layout.

use std::path::{Path, PathBuf};

use weir_core::Result;

const FORMAT: u32 = 1;
const SEGMENT_MAGIC: &[u8; 8] = b"WEIRLOG\n";
pub(super) const FRAME_MAGIC: &[u8; 4] = b"WFRM";
pub(super) const SEGMENT_HEADER_BYTES: usize = 24;
pub(super) const FRAME_HEADER_BYTES: usize = 32;

/// A segment is named after the position of its first byte.
pub(super) fn segment_path(folder: &Path, base: u64) -> PathBuf {
    folder.join(format!("{base:020}.log"))
}

fn sealed<const N: usize>(fields: &[&[u8]]) -> [u8; N] {
    let mut bytes = [0; N];
    let body = fields.concat();
    bytes[..N - 4].copy_from_slice(&body);
    bytes[N - 4..].copy_from_slice(&crc32fast::hash(&body).to_le_bytes());
    bytes
}

/// The fields of a header that is whole, without its magic.
fn unsealed<'a>(bytes: &'a [u8], length: usize, magic: &[u8]) -> Option<&'a [u8]> {
    let (body, checksum) = bytes.get(..length)?.split_last_chunk()?;
    body.strip_prefix(magic).filter(|_| crc32fast::hash(body) == u32::from_le_bytes(*checksum))
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// `previous_end` is where the frames of the segment before this one stop.
pub(super) fn segment_header(previous_end: u64) -> [u8; SEGMENT_HEADER_BYTES] {
    sealed(&[SEGMENT_MAGIC, &FORMAT.to_le_bytes(), &previous_end.to_le_bytes()])
}

/// The segment's `previous_end`, if its header is whole.
pub(super) fn read_segment_header(bytes: &[u8]) -> Result<Option<u64>> {
    let Some(mut fields) = unsealed(bytes, SEGMENT_HEADER_BYTES, SEGMENT_MAGIC) else { return Ok(None) };
    crate::check_format("a log segment", take(&mut fields).map_or(0, u32::from_le_bytes), FORMAT)?;
    Ok(take(&mut fields).map(u64::from_le_bytes))
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct FrameHeader {
    pub position: u64,
    /// All below this was durable when the frame was written, so a fault there is damage and not a torn write.
    pub synced: u64,
    /// 0 for a frame that only records `synced`. The next commit overwrites it.
    pub length: u32,
    pub checksum: u32,
}

impl FrameHeader {
    pub fn encode(self) -> [u8; FRAME_HEADER_BYTES] {
        let Self { position, synced, length, checksum } = self;
        sealed(&[
            FRAME_MAGIC,
            &position.to_le_bytes(),
            &synced.to_le_bytes(),
            &length.to_le_bytes(),
            &checksum.to_le_bytes(),
        ])
    }

    /// The header at the start of `bytes`, if it is whole and belongs at `position`.
    pub fn read(bytes: &[u8], position: u64) -> Option<Self> {
        let fields = &mut unsealed(bytes, FRAME_HEADER_BYTES, FRAME_MAGIC)?;
        let header = Self {
            position: u64::from_le_bytes(take(fields)?),
            synced: u64::from_le_bytes(take(fields)?),
            length: u32::from_le_bytes(take(fields)?),
            checksum: u32::from_le_bytes(take(fields)?),
        };
        (header.position == position).then_some(header)
    }

    /// The frame's payload, given the bytes that its header starts, if it is whole.
    pub fn payload(self, bytes: &[u8]) -> Option<&[u8]> {
        bytes[FRAME_HEADER_BYTES..]
            .get(..self.length as usize)
            .filter(|payload| crc32fast::hash(payload) == self.checksum)
    }
}

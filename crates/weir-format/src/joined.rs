//! Small JSON bodies joined into one chunk, with each record just as it would be cut from its own body.

use std::ops::Range;

use weir_core::{Result, limits};

use crate::chunk::Content;
use crate::json::{Boundaries, lines};
use crate::{Chunk, Decoder, Format};

#[derive(Debug, Default)]
pub struct JoinedBodies {
    bytes: Vec<u8>,
    records: Vec<Range<usize>>,
}

impl Decoder {
    /// Whether the body is UTF-8 JSON that gives one row for each record, and cannot be nested too deeply.
    pub fn can_join(&self, body: &[u8], format: Format, charset: Option<&str>) -> bool {
        matches!(format, Format::Json | Format::JsonLines)
            && matches!(body.first(), Some(b'{' | b'['))
            && charset.or(self.read.encoding.as_deref()).is_none_or(|label| label.eq_ignore_ascii_case("utf-8"))
            && self.read.unpivot.is_none()
            && memchr::memchr2_iter(b'{', b'[', body).nth(limits::NESTING).is_none()
    }
}

impl JoinedBodies {
    /// Says how many records the body has. On an error, nothing is added.
    pub fn add(&mut self, body: &[u8], format: Format) -> Result<usize> {
        let (start, before) = (self.bytes.len(), self.records.len());
        let placed = |record: Range<usize>| start + record.start..start + record.end;
        // Most bodies are one flat object, which needs no search for its end.
        if let [b'{', inside @ .., b'}'] = body
            && memchr::memchr3(b'}', b']', b'\n', inside).is_none()
        {
            self.records.push(placed(0..body.len()));
        } else if format == Format::Json {
            self.records.extend(Boundaries::default().find(body, true)?.0.into_iter().map(placed));
        } else {
            self.records.extend(lines(body).map(placed));
        }
        self.bytes.extend_from_slice(body);
        self.bytes.push(b'\n');
        Ok(self.records.len() - before)
    }
}

/// Unlike records read again from quarantine, these are new: their local times are still to be settled.
impl From<JoinedBodies> for Chunk {
    fn from(joined: JoinedBodies) -> Self {
        Content::Text { bytes: joined.bytes.into(), dialect: None, records: Some(joined.records) }.into()
    }
}

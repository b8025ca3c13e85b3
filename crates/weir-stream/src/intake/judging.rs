//! The gate's first stage for many items. Small ones in JSON are joined, since a batch costs far more than a row.

use bytes::Bytes;
use weir_core::{Error, Result, limits};
use weir_format::{Format, JoinedBodies};
use weir_quality::{Gate, Judged, Referenced};

use super::{Content, Item};
use crate::Push;
use crate::push::judge;

const MOST_JOINED_BODY_BYTES: usize = 16 << 10;
const MOST_JOINED_BYTES: usize = 1 << 20;

pub(super) enum Step {
    /// With each row's item.
    Judged(Box<Judged>, Vec<u32>),
    Unreadable {
        item: usize,
        why: String,
    },
}

#[derive(Default)]
struct Joining {
    bodies: JoinedBodies,
    owners: Vec<u32>,
    bytes: usize,
}

impl Joining {
    /// Says whether the item could be joined.
    fn add(&mut self, gate: &Gate, item: usize, content: &Content) -> bool {
        let (body, format, charset) = match content {
            Content::Json(body) => (body, Format::Json, None),
            Content::Mapped(body) => (body, Format::JsonLines, Some("utf-8")),
            Content::Body(push) if push.source.is_none() => (&push.body, push.format, push.encoding.as_deref()),
            _ => return false,
        };
        if body.len() > MOST_JOINED_BODY_BYTES || !gate.decoder.can_join(body, format, charset) {
            return false;
        }
        let Ok(rows) = self.bodies.add(body, format) else { return false };
        self.owners.extend(std::iter::repeat_n(item as u32, rows));
        self.bytes += body.len();
        true
    }

    fn is_full(&self, gate: &Gate) -> bool {
        self.bytes >= MOST_JOINED_BYTES
            || self.owners.len() * gate.object.properties.len() >= limits::REQUEST_CELLS / 16
    }

    fn end(&mut self, gate: &Gate, referenced: &[Referenced]) -> Result<Option<Step>> {
        let Self { bodies, owners, .. } = std::mem::take(self);
        if owners.is_empty() {
            return Ok(None);
        }
        Ok(Some(Step::Judged(gate.judge(gate.decoder.decode(bodies.into())?, referenced)?.into(), owners)))
    }
}

pub(super) fn judge_items(gate: &Gate, items: &[Item], referenced: &[Referenced]) -> Result<Vec<Step>> {
    let (mut steps, mut joining) = (Vec::new(), Joining::default());
    for (number, item) in items.iter().enumerate() {
        let is_joined = joining.add(gate, number, &item.content);
        if !is_joined || joining.is_full(gate) {
            steps.extend(joining.end(gate, referenced)?);
        }
        if is_joined {
            continue;
        }
        match judge_alone(gate, item, referenced) {
            Ok(batches) => steps.extend(batches.into_iter().map(|judged| {
                let owners = vec![number as u32; judged.decoded.rows()];
                Step::Judged(judged.into(), owners)
            })),
            // Rows have no bytes that quarantine could keep.
            Err(error) if matches!(item.content, Content::Rows(_)) && item.message.is_none() => return Err(error),
            Err(error) => steps.push(Step::Unreadable { item: number, why: error.message }),
        }
    }
    steps.extend(joining.end(gate, referenced)?);
    Ok(steps)
}

fn judge_alone(gate: &Gate, item: &Item, referenced: &[Referenced]) -> Result<Vec<Judged>> {
    let text =
        |body: &Bytes, format, encoding| judge(gate, &Push { encoding, ..Push::new(body.clone(), format) }, referenced);
    match &item.content {
        Content::Json(body) | Content::Mapped(body) if body.is_empty() => Ok(Vec::new()),
        Content::Json(body) => text(body, Format::Json, None),
        Content::Mapped(body) => text(body, Format::JsonLines, Some("utf-8".to_owned())),
        Content::Body(push) => {
            let batches = judge(gate, push, referenced)?;
            // One line of anything would pass for a header, and be gone.
            let is_void = push.format == Format::Csv && batches.iter().all(|judged| judged.decoded.rows() == 0);
            match is_void && item.message.is_some() {
                true => Err(Error::invalid("it is neither JSON, nor CSV with a header and rows")),
                false => Ok(batches),
            }
        }
        Content::Rows(rows) => Ok(vec![gate.judge(gate.decoder.decode(rows.clone().into())?, referenced)?]),
        Content::Unreadable(why) => Err(Error::invalid(why)),
    }
}

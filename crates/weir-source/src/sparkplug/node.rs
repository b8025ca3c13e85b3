//! What is known of one edge node, and what each of its messages changes.
//!
//! Births are sent at QoS 0, so one may have been missed while Weir was away, and an alias may have another meaning by
//! now. That is why aliases are only in memory, and a node is asked for them again.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::births::{Birth, Reader};
use super::payload::Payload;
use crate::{Device, Message};

const MOST_DEVICES: usize = 10_000;
const REBIRTH_PAUSE: Duration = Duration::from_secs(5);
/// The first birth ever seen is taken to hold for what came this shortly before, and made Weir ask for it.
const FIRST_BIRTH_REACH_MICROS: i64 = 60_000_000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Birth,
    Data,
    Death,
}

pub(super) struct Address<'a> {
    pub group: &'a str,
    pub node: &'a str,
    /// Empty for the node itself.
    pub device: &'a str,
    pub kind: Kind,
}

/// The node's cursor.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kept {
    session: Option<u64>,
    /// By device: the digest of its last birth, and since when its births have had that.
    eras: BTreeMap<String, (String, i64)>,
}

#[derive(Default)]
pub(super) struct Node {
    pub kept: Kept,
    pub is_kept_changed: bool,
    births: HashMap<String, Birth>,
    next_seq: Option<u8>,
    wants_rebirth: bool,
    asked_at: Option<Instant>,
}

/// The last word on each entity, by id.
#[derive(Default)]
pub(super) struct Devices(pub BTreeMap<String, Device>);

impl Devices {
    fn silence(&mut self, id: String) {
        let unborn = |id: &String| Device { id: id.clone(), parent: None, properties: Vec::new(), is_silent: true };
        self.0.entry(id).or_insert_with_key(unborn).is_silent = true;
    }
}

impl<'a> Address<'a> {
    /// `None` for commands and hosts' states, which carry no readings.
    pub fn of(topic: &'a str) -> Result<Option<Self>, String> {
        let levels: Vec<_> = topic.split('/').skip(1).take(5).collect();
        let (group, kind, node, device) = match levels[..] {
            ["STATE", _] | [_, "NCMD" | "DCMD", ..] => return Ok(None),
            [group, kind, node] => (group, kind.strip_prefix('N'), node, ""),
            [group, kind, node, device] if !device.is_empty() => (group, kind.strip_prefix('D'), node, device),
            _ => ("", None, "", ""),
        };
        let kind = match kind {
            Some("BIRTH") => Kind::Birth,
            Some("DATA") => Kind::Data,
            Some("DEATH") => Kind::Death,
            _ => return Err("its topic is not one of Sparkplug B's".to_owned()),
        };
        Ok(Some(Self { group, node, device, kind }))
    }

    /// Of the node, or of one of its devices. It can end a URI.
    pub fn id_of(&self, device: &str) -> String {
        let parts = [self.group, self.node].into_iter().chain(Some(device).filter(|it| !it.is_empty()));
        parts.map(|part| utf8_percent_encode(part, ESCAPED).to_string()).collect::<Vec<_>>().join(":")
    }
}

impl Node {
    pub fn new(kept: Kept) -> Self {
        Self { kept, ..Self::default() }
    }

    /// The message's readings. What it says of entities is added to `devices`.
    pub fn take(
        &mut self,
        (address, topic): (&Address, &str),
        payload: &Payload,
        now: i64,
        devices: &mut Devices,
    ) -> Result<Vec<Message>, String> {
        let (is_of_node, id) = (address.device.is_empty(), address.id_of(address.device));
        let session = payload.metrics.iter().find(|it| it.name.as_deref() == Some("bdSeq")).and_then(|it| it.integer());
        match (address.kind, is_of_node) {
            (Kind::Death, true) => {
                // The will of an earlier connection can come after the birth of the next.
                let is_earlier = |(ended, current): (u64, u64)| (current.wrapping_sub(ended) as i8) > 0;
                if !session.zip(self.kept.session).is_some_and(is_earlier) {
                    (self.births, self.next_seq) = Default::default();
                    self.kept.eras.keys().for_each(|device| devices.silence(address.id_of(device)));
                }
                return Ok(Vec::new());
            }
            (Kind::Birth, true) => {
                if session != self.kept.session {
                    // Its will may never have been sent. Those that are still there are born again next.
                    let others = self.kept.eras.keys().filter(|device| !device.is_empty());
                    others.for_each(|device| devices.silence(address.id_of(device)));
                }
                self.births.clear();
                (self.kept.session, self.is_kept_changed, self.wants_rebirth) = (session, true, false);
            }
            // What was missed may have been a birth.
            _ if payload.seq.is_some_and(|seq| self.next_seq != Some(seq as u8)) => {
                self.births.clear();
                self.wants_rebirth = true;
            }
            _ => {}
        }
        self.next_seq = payload.seq.map(|seq| (seq as u8).wrapping_add(1));
        match address.kind {
            Kind::Death => {
                self.births.remove(address.device);
                devices.silence(id);
                return Ok(Vec::new());
            }
            Kind::Birth => {
                self.births.remove(address.device);
                let birth = Birth::of(payload)?;
                self.note_era(address.device, &birth, now)?;
                let parent = (!is_of_node).then(|| address.id_of(""));
                let about = json!({"group": address.group, "node": address.node, "metrics": birth.metrics()});
                devices.0.insert(
                    id.clone(),
                    Device { id: id.clone(), parent, properties: vec![("sparkplug", about)], is_silent: false },
                );
                self.births.insert(address.device.to_owned(), birth);
            }
            Kind::Data => {}
        }
        let birth = self.births.get(address.device);
        let readings = Reader::read(payload, birth, (&id, topic), now);
        // Another birth would be no better than this one.
        self.wants_rebirth |= address.kind == Kind::Data && (birth.is_none() || readings.is_err());
        readings
    }

    fn note_era(&mut self, device: &str, birth: &Birth, now: i64) -> Result<(), String> {
        let (digest, eras) = (birth.digest(), &mut self.kept.eras);
        let since = match eras.get(device) {
            Some((known, _)) if *known == digest => return Ok(()),
            Some(_) => now,
            None if eras.len() >= MOST_DEVICES => return Err(format!("the node has over {MOST_DEVICES} devices")),
            None => now - FIRST_BIRTH_REACH_MICROS,
        };
        eras.insert(device.to_owned(), (digest, since));
        self.is_kept_changed = true;
        Ok(())
    }

    /// The birth by which a message of that time reads: the current one, if the last before the message said the same.
    pub fn birth_at(&self, device: &str, time: i64) -> Option<&Birth> {
        self.births.get(device).filter(|_| self.kept.eras.get(device).is_some_and(|(_, since)| *since <= time))
    }

    /// Says so once in a while, until the node is born again.
    pub fn is_to_be_asked(&mut self) -> bool {
        let is_due = self.wants_rebirth && self.asked_at.is_none_or(|time| time.elapsed() >= REBIRTH_PAUSE);
        if is_due {
            (self.asked_at, self.wants_rebirth) = (Some(Instant::now()), false);
        }
        is_due
    }
}

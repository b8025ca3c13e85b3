//! What is asked of the streams, drawn from a seed.

use rand::prelude::*;

use super::model::{Kind, Request, maximum};

#[derive(Debug, Clone)]
pub enum Action {
    /// Requests to different streams at once, so that they may share a sync.
    Push(Vec<Request>),
    Replay(Kind),
    Retract(Kind, i64),
    /// Also trims the log.
    Flush,
    /// Merges, purges, publishes and vacuums.
    Tidy(Kind),
    Change(Kind),
}

pub struct Workload {
    pub random: StdRng,
    last_id: i64,
    sent: Vec<Request>,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), last_id: 100, sent: Vec::new() }
    }

    pub fn action(&mut self, versions: [i64; 3]) -> Action {
        let kind = Kind::ALL[self.random.random_range(0..3)];
        match self.random.random_range(0..20) {
            0..5 => Action::Push(vec![self.request(kind, versions)]),
            5..8 => Action::Push(Kind::ALL.map(|kind| self.request(kind, versions)).into()),
            8 => Action::Push(self.retry().into_iter().collect()),
            9 => Action::Replay(kind),
            10 => Action::Retract(kind, self.known_id(kind)),
            11..16 => Action::Flush,
            16..19 => Action::Tidy(kind),
            _ => Action::Change(kind),
        }
    }

    /// New records, old ones again, and some that only the next version of the contract takes.
    pub fn request(&mut self, kind: Kind, versions: [i64; 3]) -> Request {
        let record = |_| {
            self.last_id += 1;
            match (self.random.random_range(0..6), kind) {
                (0, _) => (-self.last_id, maximum(versions[kind as usize] + 1)),
                (_, Kind::Devices) => (self.random.random_range(0..12), self.random.random_range(0..4)),
                (1, Kind::Readings) => (self.known_id(kind), 1),
                _ => (self.last_id, 1),
            }
        };
        let records = (0..6).map(record).collect();
        self.sent.push_mut(Request { kind, number: self.sent.len(), records }).clone()
    }

    pub fn known_id(&mut self, kind: Kind) -> i64 {
        let ids = self.sent.iter().filter(|it| it.kind == kind).flat_map(|it| it.records.iter().map(|record| record.0));
        ids.filter(|id| *id >= 0).choose(&mut self.random).unwrap_or(0)
    }

    /// An earlier request with its idempotency key, whether or not it got through.
    fn retry(&mut self) -> Option<Request> {
        self.sent.iter().filter(|request| request.kind == Kind::Events).choose(&mut self.random).cloned()
    }
}

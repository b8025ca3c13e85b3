//! Things kept in memory for a while, each under a secret that cannot be guessed.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

pub fn secret() -> String {
    weir_engine::Engine::new_token().replace("weir_", "")
}

/// Secrets are compared by this, so that the time taken says nothing about them.
pub fn fingerprint(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

pub struct Shelf<T> {
    room: usize,
    lifetime: Duration,
    /// The oldest first.
    items: Mutex<IndexMap<[u8; 32], (Instant, T)>>,
}

impl<T: Clone> Shelf<T> {
    pub fn new(room: usize, lifetime: Duration) -> Self {
        Self { room, lifetime, items: Mutex::default() }
    }

    /// On a full shelf, the oldest item makes way.
    pub fn put(&self, item: T) -> String {
        let (secret, mut items) = (secret(), self.items.lock());
        let expired = items.partition_point(|_, (since, _)| since.elapsed() >= self.lifetime);
        let leaving = expired.max((items.len() + 1).saturating_sub(self.room));
        items.drain(..leaving);
        items.insert(fingerprint(&secret), (Instant::now(), item));
        secret
    }

    pub fn get(&self, secret: &str) -> Option<T> {
        self.if_fresh(self.items.lock().get(&fingerprint(secret))?.clone())
    }

    pub fn take(&self, secret: &str) -> Option<T> {
        self.if_fresh(self.items.lock().shift_remove(&fingerprint(secret))?)
    }

    fn if_fresh(&self, (since, item): (Instant, T)) -> Option<T> {
        (since.elapsed() < self.lifetime).then_some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_leave_when_taken_crowded_out_or_old() {
        let shelf = Shelf::new(2, Duration::from_secs(3600));
        let secrets = [1, 2, 3].map(|item| shelf.put(item));
        assert_eq!(secrets.each_ref().map(|secret| shelf.take(secret)), [None, Some(2), Some(3)]);
        assert_eq!(shelf.get(&secrets[2]), None);

        let fleeting = Shelf::new(2, Duration::ZERO);
        assert_eq!(fleeting.get(&fleeting.put(1)), None);
    }
}

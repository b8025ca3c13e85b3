//! What is remembered of a client from one connection to its next, for as long as the server runs.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU16;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use super::greeting::Identity;

/// Beyond this many, a client that leaves is forgotten.
const MOST_CLIENTS: usize = 100_000;

/// Ids are each token's own, so no client can take the place of one that has another token.
type Key = (Identity, String);

#[derive(Clone, Default)]
pub(super) struct Memories(Arc<Mutex<HashMap<Key, Slot>>>);

#[derive(Default)]
struct Slot {
    memory: Arc<tokio::sync::Mutex<Memory>>,
    /// Of the last connection that claimed it.
    taken_over: CancellationToken,
}

#[derive(Default)]
pub(super) struct Memory {
    is_lasting: bool,
    /// Messages of QoS 2 that are stored and not released, each with a hash of its topic and payload.
    pub unreleased: HashMap<NonZeroU16, u128>,
    pub filters: BTreeSet<String>,
}

pub(super) struct Claim {
    memory: OwnedMutexGuard<Memory>,
    pub taken_over: CancellationToken,
    key: Key,
    all: Memories,
}

impl Memories {
    /// Ends the client's earlier connection, and waits until its last messages and its will are stored.
    pub async fn claim(&self, identity: &Identity, client_id: &str) -> Claim {
        let (key, taken_over) = ((identity.clone(), client_id.to_owned()), CancellationToken::new());
        let memory = {
            let mut all = self.0.lock();
            let slot = all.entry(key.clone()).or_default();
            std::mem::replace(&mut slot.taken_over, taken_over.clone()).cancel();
            slot.memory.clone()
        };
        Claim { memory: memory.lock_owned().await, taken_over, key, all: self.clone() }
    }
}

impl Claim {
    pub fn client_id(&self) -> &str {
        &self.key.1
    }
}

impl Memory {
    /// Says whether an earlier session goes on.
    pub fn begin(&mut self, is_clean: bool, is_lasting: bool) -> bool {
        let goes_on = self.is_lasting && !is_clean;
        if !goes_on {
            *self = Self::default();
        }
        self.is_lasting = is_lasting;
        goes_on
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        if !self.taken_over.is_cancelled() && (!self.memory.is_lasting || all.len() > MOST_CLIENTS) {
            all.remove(&self.key);
        }
    }
}

impl Deref for Claim {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.memory
    }
}

impl DerefMut for Claim {
    fn deref_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }
}

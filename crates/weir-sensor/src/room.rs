//! The memory that what is learnt may take, shared by all streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// A stream grows only while it has less than this many times what is free, so one with endless series leaves room for others.
const GREED: isize = 8;
const FILE_BYTES: usize = 4 << 30;

#[derive(Debug, Clone)]
pub struct Room {
    free_bytes: Arc<AtomicIsize>,
}

/// One stream's part, which is given back when it is dropped.
pub(crate) struct Share {
    room: Room,
    bytes: isize,
}

impl Room {
    pub fn new(bytes: usize) -> Self {
        Self { free_bytes: Arc::new(AtomicIsize::new(bytes as isize)) }
    }

    pub fn for_a_file() -> Self {
        Self::new(FILE_BYTES)
    }

    /// What was learnt before is kept, even if there is no room for it.
    pub(crate) fn share(self, bytes: usize) -> Share {
        self.free_bytes.fetch_sub(bytes as isize, Relaxed);
        Share { room: self, bytes: bytes as isize }
    }
}

impl Share {
    pub fn grow(&mut self, bytes: usize) -> bool {
        let wanted = self.bytes + bytes as isize;
        let take = |free: isize| Some(free - bytes as isize).filter(|left| wanted / GREED <= *left);
        let has_grown = self.room.free_bytes.fetch_update(Relaxed, Relaxed, take).is_ok();
        if has_grown {
            self.bytes = wanted;
        }
        has_grown
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.room.free_bytes.fetch_add(self.bytes, Relaxed);
    }
}

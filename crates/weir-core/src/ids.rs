//! Ids are never reused, so stored data outlives renames.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(TenantId(i64));
id!(StreamId(i64));
id!(
    /// Unique within its stream.
    ColumnId(u32)
);
id!(
    /// A place in the log. A commit's `Lsn` is where it ends, so later commits have larger ones.
    Lsn(u64)
);
id!(
    /// A stored row's partition and offset, packed so that sets of rows fit a bitmap.
    Position(u64)
);

impl Position {
    const OFFSET_BITS: u32 = 48;

    pub fn new(partition: u16, offset: u64) -> Self {
        Self(u64::from(partition) << Self::OFFSET_BITS | offset)
    }

    pub fn partition(self) -> u16 {
        (self.0 >> Self::OFFSET_BITS) as u16
    }

    pub fn offset(self) -> u64 {
        self.0 & ((1 << Self::OFFSET_BITS) - 1)
    }
}

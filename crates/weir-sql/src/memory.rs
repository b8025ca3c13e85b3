//! The memory that all running queries share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};

/// What a merge takes for each spill file that it reads, with rows of 500 bytes.
const BYTES_PER_MERGED_FILE: usize = 16 << 20;

pub(crate) fn runtime_within(bytes: usize) -> Result<Arc<RuntimeEnv>> {
    // Left to itself, the first partition's merge opens files until no memory is left for the others.
    let files = (bytes / 2 / partitions_within(bytes) / BYTES_PER_MERGED_FILE).max(2);
    let memory = SharedMemory { pool: GreedyMemoryPool::new(bytes), half: bytes / 2, spillers: AtomicUsize::new(0) };
    RuntimeEnvBuilder::new().with_memory_pool(Arc::new(memory)).with_max_spill_merge_fan_in(files).build_arc()
}

/// One for each core, as long as each has room to merge two spill files.
pub(crate) fn partitions_within(bytes: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (bytes / 2 / (2 * BYTES_PER_MERGED_FILE)).clamp(1, cores)
}

/// First come, first served until half is taken. From then on, what can spill does so beyond its share of that half.
///
/// A sort that took all it could get would leave nothing for its own merge, or for the next query's first batch.
#[derive(Debug)]
struct SharedMemory {
    pool: GreedyMemoryPool,
    half: usize,
    spillers: AtomicUsize,
}

impl SharedMemory {
    fn should_spill(&self, reservation: &MemoryReservation, additional: usize) -> bool {
        let (held, share) = (reservation.size(), self.half / self.spillers.load(Ordering::Relaxed).max(1));
        let is_short = self.reserved().saturating_add(additional) > self.half;
        is_short && reservation.consumer().can_spill() && held > share
    }
}

impl fmt::Display for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.fmt(f)
    }
}

impl MemoryPool for SharedMemory {
    fn name(&self) -> &str {
        "shared"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_add(consumer.can_spill().into(), Ordering::Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_sub(consumer.can_spill().into(), Ordering::Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.pool.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, freed: usize) {
        self.pool.shrink(reservation, freed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if self.should_spill(reservation, additional) {
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{} has had its share",
                reservation.consumer().name()
            )));
        }
        self.pool.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

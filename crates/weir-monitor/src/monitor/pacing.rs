//! When monitors work. Judging a window reads all of it, so that must stay a small share of the time.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, MutexGuard, Semaphore};

/// While records come, a stream is judged again no sooner than this, nor than so many times what that took.
const WHILE_BUSY: Duration = Duration::from_secs(10);
const BUSY_RARITY: u32 = 30;
/// Once they stop, it is judged after this, and as long as that took.
const WHEN_QUIET: Duration = Duration::from_millis(900);
/// All streams together are judged for one part in this many of the time, and may be this far ahead of that.
const RARITY: u32 = 5;
const ADVANCE: Duration = Duration::from_secs(30);
/// Waiting longer for a turn would hold the sensor tests up.
const MOST_WAIT: Duration = Duration::from_millis(500);

/// The time up to which all judging so far is paid for.
static PAID_UNTIL: LazyLock<Mutex<Instant>> = LazyLock::new(|| Mutex::new(Instant::now()));

/// Held while a monitor reads or saves, so that 500 streams do not make 500 threads, each with its rows in memory.
pub(super) async fn core() -> impl Send {
    static CORES: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
    CORES.acquire().await
}

pub(super) struct Pacing {
    read_at: Instant,
    judged_at: Option<Instant>,
    took: Duration,
}

pub(super) struct Turn {
    start: Instant,
    paid_until: Option<MutexGuard<'static, Instant>>,
}

impl Pacing {
    pub fn new() -> Self {
        Self { read_at: Instant::now(), judged_at: None, took: Duration::ZERO }
    }

    pub fn note_records(&mut self) {
        self.read_at = Instant::now();
    }

    /// Pipelines wait for a stream that `is_awaited`, so that waits for no other. A backlog is worked off as fast as is fair.
    pub async fn turn(&self, is_awaited: bool, is_backlog: bool) -> Option<Turn> {
        let since = self.judged_at.map_or(Duration::MAX, |at| at.elapsed());
        if is_awaited {
            return (since >= self.took).then(|| Turn { start: Instant::now(), paid_until: None });
        }
        let is_quiet = self.read_at.elapsed() >= WHEN_QUIET + if is_backlog { Duration::ZERO } else { self.took };
        if !is_quiet && since < WHILE_BUSY.max(self.took * BUSY_RARITY) {
            return None;
        }
        let paid_until = tokio::time::timeout(MOST_WAIT, PAID_UNTIL.lock()).await.ok()?;
        (*paid_until <= Instant::now() + ADVANCE || is_backlog && is_quiet)
            .then(|| Turn { start: Instant::now(), paid_until: Some(paid_until) })
    }

    pub fn note_judged(&mut self, Turn { start, paid_until }: Turn) {
        (self.judged_at, self.took) = (Some(Instant::now()), start.elapsed());
        if let Some(mut paid_until) = paid_until {
            *paid_until = (start.max(*paid_until) + self.took * RARITY).min(start + 2 * ADVANCE);
        }
    }
}

//! Work on every core, with the results taken in order.

use std::collections::BTreeMap;
use std::num::NonZero;

use parking_lot::{Condvar, Mutex};
use weir_core::{Error, Result};

struct Progress<T> {
    /// Finished ahead of their turn.
    waiting: BTreeMap<usize, Result<T>>,
    next: usize,
    failure: Option<Error>,
}

/// Whichever thread finishes the next item in order consumes it, while its data is still in that core's cache.
pub fn map_in_order<I: Send, T: Send>(
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    let (items, consume) = (Mutex::new(items.fuse().enumerate()), Mutex::new(consume));
    let (progress, advanced) =
        (Mutex::new(Progress { waiting: BTreeMap::new(), next: 0, failure: None }), Condvar::new());
    let worker = || {
        while let Some((index, item)) = { items.lock().next() } {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| item.and_then(&work)));
            let mut state = progress.lock();
            state.waiting.insert(index, outcome.unwrap_or_else(|_| Err(Error::internal("a worker failed"))));
            while let Some(outcome) = {
                let next = state.next;
                state.waiting.remove(&next)
            } {
                if state.failure.is_none() {
                    let consumed =
                        parking_lot::MutexGuard::unlocked(&mut state, || outcome.and_then(&mut *consume.lock()));
                    state.failure = consumed.err();
                }
                state.next += 1;
                advanced.notify_all();
            }
            advanced.wait_while(&mut state, |state| state.failure.is_none() && state.waiting.len() >= threads);
            if state.failure.is_some() {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // With fewer threads than asked for, the work is only slower.
            let _ = std::thread::Builder::new().stack_size(weir_sql::STACK_BYTES).spawn_scoped(scope, worker);
        }
        worker();
    });
    progress.into_inner().failure.map_or(Ok(()), Err)
}

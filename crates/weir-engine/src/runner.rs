//! Queries and pipelines run on threads of their own, at a lower priority, so that they cannot starve ingest.

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio_util::task::AbortOnDropHandle;
use weir_core::{Context, Error, Result};

const NICENESS: i32 = 5;

pub(crate) struct Runner(Option<Runtime>);

impl Runner {
    pub fn new(name: &str) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.thread_name(name).thread_stack_size(weir_sql::STACK_BYTES).enable_all();
        // Spare threads take turns, so after a burst none would idle long enough to end and give back its memory.
        builder.thread_keep_alive(Duration::from_millis(100));
        // Only Linux gives each thread a priority of its own; elsewhere this would slow the whole process.
        if cfg!(target_os = "linux") {
            builder.on_thread_start(|| _ = rustix::process::nice(NICENESS));
        }
        Ok(Self(Some(builder.build().context("starting threads")?)))
    }

    /// The work stops when the handle is dropped, as when its client goes away.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<AbortOnDropHandle<T>> {
        let runtime = self.0.as_ref().ok_or_else(|| Error::internal("the server is stopping"))?;
        Ok(AbortOnDropHandle::new(runtime.spawn(work)))
    }

    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        self.spawn(work)?.await.context("running a query")?
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// For changes of several steps, which must not stop halfway because their client went away.
pub(crate) async fn to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.context("making a change")?
}

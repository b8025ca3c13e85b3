use std::sync::Arc;

use async_trait::async_trait;
use weir_core::Result;
use weir_link::Device;
use weir_stream::{Durable, Intake, Stream};

/// What a source needs of its tenant, as the one in whose name it writes.
#[async_trait]
pub trait Host: Send + Sync {
    fn tenant(&self) -> &str;

    /// One that may be written to.
    fn stream(&self, name: &str) -> Result<Arc<Stream>>;

    async fn take_in(&self, stream: &str, intake: &Intake) -> Result<Durable>;

    /// Makes or updates the entities of a source's devices.
    async fn describe(&self, source: &str, stream: &str, devices: &[Device]) -> Result<()>;

    fn listens_to_mqtt(&self) -> bool;

    /// The rows of the current view that meet an SQL condition.
    async fn current(&self, snapshot: &weir_stream::Snapshot, condition: &str) -> Result<weir_sql::Rows>;

    /// The tenant's own schema registry.
    fn registry(&self) -> Arc<dyn weir_registry::Endpoint>;
}

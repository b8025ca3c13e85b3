//! What comes into Weir from brokers, machines, folders and databases.
//!
//! A [`Source`] fills a [`Batch`] and gives it to its [`Inlet`], which returns once the records and the source's cursor
//! are on disk. Only then does the source acknowledge anything.

mod batch;
mod connector;
mod feed;
mod folder;
mod host;
mod inlet;
#[cfg(feature = "kafka")]
mod kafka;
pub mod line_protocol;
mod mapping;
mod mqtt;
#[cfg(feature = "opcua")]
mod opcua;
mod postgres;
mod preview;
mod pushed;
mod reading;
mod running;
mod sparkplug;
mod types;

use async_trait::async_trait;
use weir_core::Result;

pub use batch::Batch;
pub use connector::{Connector, is_source};
pub use host::Host;
pub use inlet::{Durable, Inlet, Status};
pub use mqtt::{Received, Subscriber};
pub use preview::{Preview, Previewed};
pub use pushed::as_pushed;
pub use running::Opened;
pub use sparkplug::NAMESPACE as SPARKPLUG;
pub use weir_link::Device;
pub use weir_stream::{Flag, Message};

#[async_trait]
pub trait Source: Send + Sync {
    /// What it reads, with no secrets. Cursors are kept under it, so one that is pointed elsewhere starts afresh.
    fn origin(&self) -> String;

    /// Connects, and reads for ever. It is called again after a pause if it ends, and may be dropped at any await.
    async fn run(&self, inlet: &Inlet) -> Result<()>;

    /// Reads again, for a replay, a message that went to quarantine as unreadable.
    async fn reread(&self, message: Message, batch: &mut Batch) -> Result<()> {
        batch.message(message);
        Ok(())
    }

    /// For a source that takes its messages from Weir's own MQTT listener.
    fn subscriber(&self) -> Option<&dyn Subscriber> {
        None
    }

    /// Gives back what it holds upstream, when its connector is deleted.
    async fn remove(&self, _: &Inlet) -> Result<()> {
        Ok(())
    }
}

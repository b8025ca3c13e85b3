//! A tenant's monitors, with the flags and incidents that they keep.

mod flags;
mod incidents;
mod running;
mod status;

pub(crate) use running::{MonitorHost, Monitors};
pub use status::{Status, StreamState, StreamStatus};

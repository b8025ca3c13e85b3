//! A tenant's pipelines: planning them together, running them, and what users ask of them.

mod control;
mod planning;
mod running;

pub use control::{PipelineInfo, PipelineState};
pub use planning::Refusal;
pub(crate) use planning::{Planned, Planning};
pub(crate) use running::Pipelines;

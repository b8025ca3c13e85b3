//! Planning and running pipelines.

mod schedule;
mod spec;
pub mod template;

pub use schedule::Schedule;
pub use spec::{Input, Output, Span, Spec};

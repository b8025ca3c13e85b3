//! Planning and running pipelines.
//!
//! A pipeline is ordinary SQL, and its output always comes to equal what that SQL gives over all accepted input.

mod contract;
mod derivation;
mod entities;
mod inputs;
mod join_outline;
mod lookup;
mod order;
mod outline;
mod plan;
mod run;
mod spec;
pub mod template;
pub mod trace;
mod tree;

pub use contract::DERIVED;
pub use derivation::{Derivation, InputColumn};
pub use entities::{EntityOutput, Written};
pub use inputs::{ENTITIES, FLAGS, Known};
pub use join_outline::{JoinOutline, JoinedInput};
pub use lookup::plan_lookup;
pub use order::in_order;
pub use outline::{InputOutline, Outline};
pub use plan::Plan;
pub use run::{Cause, Host, Progress, Run, Running};
pub use spec::{Input, Output, Span, Spec};

//! Holds records to a contract. A stream and `weir check` use the same [`Gate`], so they give one verdict.

pub mod check;
mod gate;
mod lint;
pub mod parallel;

pub use gate::*;
pub use lint::{Compiled, compile, lint};

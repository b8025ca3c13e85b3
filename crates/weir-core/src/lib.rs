//! What every other crate shares: ids, the clock, errors and stated limits.

pub mod clock;
mod error;
mod ids;
pub mod limits;
pub mod text;

pub use error::{Context, Error, ErrorKind, Result};
pub use ids::{ColumnId, Lsn, Position, StreamId, TenantId};

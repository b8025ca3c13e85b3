//! Bytes to Arrow batches, by the contract, with a fault per bad row.
//!
//! A [`Source`] cuts its input into [`Chunk`]s at record boundaries. Chunks decode independently, so on any
//! thread: [`Decoder::decode`] splits one into cells, then reads each column's cells as the contract's type.

mod cells;
mod chunk;
mod column;
mod columnar;
mod csv;
mod decoded;
mod decoder;
mod format;
#[cfg(test)]
mod fuzz;
mod joined;
mod json;
mod names;
pub mod output;
pub mod raw;
mod records;
mod render;
mod schema;
mod series;
mod sheet;
mod source;
#[cfg(test)]
mod tests;
mod value;
mod workbook;

pub use chunk::{Chunk, Framing};
pub use column::read_literals;
pub use decoded::{Decoded, Fault, FaultKind, Fold};
pub use decoder::Decoder;
pub use format::{Compression, Format};
pub use joined::JoinedBodies;
pub use names::{answers_to, property_finder};
pub use records::{Ending, Records};
pub use render::Renderer;
pub use schema::{arrow_field, arrow_type, timestamp_type};
pub use series::{SERIES_SEPARATOR, series_names};
pub use source::{Input, Source, SourceOptions};
pub use value::time::epoch as read_epoch;

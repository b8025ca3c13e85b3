//! Contracts from and to other schema and test formats. What cannot be carried over is listed, never dropped.

mod constraints;
mod export;
mod format;
mod import;
mod notes;
mod sql;

pub use export::{Exported, export, export_objects, postgres_type};
pub use format::{ExportFormat, ImportFormat};
pub use import::{Imported, Neighbours, check_protobuf_nesting, import, import_among};

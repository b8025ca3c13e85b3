//! What leaves Weir: alerts, deliveries and lookups.

mod spec;

pub use spec::{Alert, Field, FieldType, Lookup, Span};

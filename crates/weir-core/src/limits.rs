//! Stated limits. Each is far above real use; `docs/http.md` lists them for users.

const MIB: usize = 1 << 20;

/// A push body, both as sent and after decompression.
pub const BODY_BYTES: usize = 256 * MIB;
/// Any other request body: SQL, contracts.
pub const DOCUMENT_BYTES: usize = 16 * MIB;
pub const RECORD_BYTES: usize = 16 * MIB;
pub const REQUEST_ROWS: usize = 4_000_000;
/// Rows times the contract's columns: a body of `{}` lines is small, and its batch is not.
pub const REQUEST_CELLS: usize = 64_000_000;
/// Levels of objects and arrays, in a record.
pub const NESTING: usize = 64;
/// Levels that a contract may declare. Each is several levels in the log's and the manifest's record of a type.
pub const DECLARED_NESTING: usize = 20;
pub const PARTITIONS: u16 = 1024;

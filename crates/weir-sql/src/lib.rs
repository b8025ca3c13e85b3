//! DataFusion sessions, and what a query may touch: the tables that it is given, and nothing else.

mod asof;
mod condition;
mod dialect;
mod distinct_texts;
mod engine;
mod flagged;
mod large_joins;
mod memory;
mod names;
mod narrowed;
mod optimizer;
mod profile;
mod statement;
mod streamed;
#[cfg(test)]
mod tests;
pub mod time;

use datafusion::error::DataFusionError;
use weir_core::{Error, ErrorKind};

pub use asof::AsOfJoin;
pub use condition::Condition;
pub use datafusion::catalog::TableProvider;
pub use datafusion::execution::SendableRecordBatchStream as Rows;
pub use engine::{Outline, SqlEngine, TableName, Tables, execute, tables_in};
pub use flagged::{FLAGS_SCHEMA, FlagKeys};
pub use narrowed::{Narrowing, narrowed_table};
pub use statement::{condition_text, names_in};
pub use streamed::streamed_table;

/// The stack that threads need to plan the longest query allowed.
pub const STACK_BYTES: usize = 32 << 20;

/// A name as SQL, whatever characters it has.
pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Says whose fault a DataFusion error is.
pub fn sql_error(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => {
            Error::new(ErrorKind::TooLarge, "the query needs more memory than it may use")
                .hint("narrow it, or start the server with a larger --query-memory")
        }
        DataFusionError::IoError(_)
        | DataFusionError::ObjectStore(_)
        | DataFusionError::ParquetError(_)
        | DataFusionError::External(_) => Error::from_cause(ErrorKind::Internal, &error),
        DataFusionError::SQL(cause, _) => Error::invalid(cause.to_string()),
        cause => Error::invalid(cause.message()),
    }
}

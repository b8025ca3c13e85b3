//! As-of joins: each left row with the right row that is nearest in time.

mod exec;
mod index;
mod node;
mod push_down;
mod syntax;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub use node::AsOfJoin;
pub(crate) use push_down::FilterLeftFirst;
pub(crate) use syntax::{mark_joins, plan_marked_join};

pub(crate) fn with_joins(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    builder.scalar_functions().get_or_insert_default().push(Arc::new(syntax::MatchCondition.into()));
    builder.with_query_planner(Arc::new(exec::Planner))
}

//! Functions over series in time, as `docs/sql.md` describes them.

mod arguments;
mod date_bin;
mod deadband;
mod gap_fill;
mod gap_steps;
mod hop;
mod local_bin;
mod session;
mod weighted;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub use arguments::{interval_micros, time_type};
pub(crate) use deadband::check_deadband;
pub(crate) use gap_fill::{IS_FILLED, gap_fill_input, table_as_query};
pub(crate) use hop::expand_hops;
pub(crate) use session::check_session;

pub const DEADBAND: &str = "deadband";
/// `gap_steps(time, next_time, every, max_gap)`, which `gap_fill` unnests.
pub const GAP_STEPS: &str = "gap_steps";
/// `hop_starts(size, slide, time)`, which `hop` unnests.
pub const HOP_STARTS: &str = "hop_starts";
pub const LOCAL_BIN: &str = "local_bin";
pub const SESSION_START: &str = "session_start";

pub(crate) fn with_functions(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let scalars = [
        date_bin::DateBin.into(),
        hop::Hop.into(),
        hop::HopStarts.into(),
        gap_steps::GapSteps.into(),
        local_bin::LocalBin.into(),
    ];
    builder.scalar_functions().get_or_insert_default().extend(scalars.map(Arc::new));
    let windows = [session::SessionStart.into(), deadband::Deadband.into()];
    builder.window_functions().get_or_insert_default().extend(windows.map(Arc::new));
    builder.aggregate_functions().get_or_insert_default().push(Arc::new(weighted::TimeWeightedAvg.into()));
    builder.with_relation_planners(vec![Arc::new(gap_fill::GapFill)])
}

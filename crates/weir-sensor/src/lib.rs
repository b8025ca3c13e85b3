//! Sensor tests. Files, streams and `infer` all feed the same [`Sensors`], so the same readings get the same flags.
//!
//! A record first goes to its series' `pace`, which tests its time, and then to a `channel` for each number in it.
//! Throughout, NaN stands for a value or a limit that is not there, since no comparison with it holds.

mod case;
mod channel;
mod findings;
mod group;
mod hours;
mod learnt;
mod master;
mod pace;
mod plan;
mod quiet;
mod readings;
mod room;
mod sensors;
mod sizes;
mod table;
#[cfg(test)]
mod tests;
mod trouble;
pub mod wording;

pub use channel::is_conventional_marker;
pub use findings::{Findings, Flag, Grade, Trouble};
pub use hours::Hours;
pub use learnt::{Learnt, SeriesState};
pub use plan::Plan;
pub use quiet::{QuietHours, Waiting};
pub use readings::{Arrived, micros};
pub use room::Room;
pub use sensors::{Heard, Memory, Rejection, Sensors};
pub use table::{flag_column_name, flag_keys, reading_columns};

use self::sizes::Sizes;

const MICROS: f64 = 1e6;
const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;

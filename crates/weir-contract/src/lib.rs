//! Data contracts in the Open Data Contract Standard (ODCS), 3.0 to 3.2.

mod deadline;
mod diagnostic;
mod diff;
mod edit;
mod link;
mod model;
mod pattern;
mod read;
mod rename;
mod rule;
mod schedule;
mod sensor;
mod settings;
pub mod variables;
mod watch;
mod write;
pub mod yaml;

pub use deadline::{Deadline, Timetable, is_partner_name};
pub use diagnostic::{Diagnostic, Document, Level, Span};
pub use diff::{Change, diff, diff_objects};
pub use edit::ChangedLine;
pub use link::{ContextSource, Link, Unknown};
pub use model::*;
pub use pattern::Pattern;
pub use read::{Reading, read, type_of_physical};
pub use rename::{Edited, Rename};
pub use rule::*;
pub use schedule::Schedule;
pub use sensor::{Sensor, SensorTest, Term};
pub use settings::*;
pub use watch::{Calendar, MINUTES_PER_DAY, Watch};
pub use write::{epoch_name, write, write_with_comments, zone_name};

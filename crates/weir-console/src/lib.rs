//! What people see: the web console, and the reports of a check.

mod guide;
mod html;
mod junit;
mod live;
mod terminal;
mod wording;

pub use guide::partner_guide;
pub use html::html_report;
pub use junit::junit_report;
pub use live::{Console, Site};
pub use terminal::terminal_report;

//! Reports for people, and for their CI systems.

mod html;
mod junit;
mod terminal;
mod wording;

pub use html::html_report;
pub use junit::junit_report;
pub use terminal::terminal_report;

//! Reports for people.

mod terminal;

pub use terminal::terminal_report;

//! The forms that a check's report is printed in.

use clap::ValueEnum;
use weir_core::Result;
use weir_quality::check::Report;

use crate::terminal;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    /// XML for a CI system, with a test for each rule
    Junit,
    /// One page that needs no other file, for people who do not read contracts
    Html,
}

impl ReportFormat {
    pub fn print(self, report: &Report) -> Result<()> {
        match self {
            Self::Text => terminal::print(&weir_console::terminal_report(report)),
            Self::Json => terminal::print_json(report),
            Self::Junit => terminal::print(&weir_console::junit_report(report)?),
            Self::Html => terminal::print(&weir_console::html_report(report)),
        }
    }
}

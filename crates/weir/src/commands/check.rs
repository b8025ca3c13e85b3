use std::path::PathBuf;

use clap::Args;
use weir_core::Result;
use weir_quality::check::{RowFiles, Verdict, check};

use super::Status;
use crate::data::ReadAs;
use crate::datasets::Wanted;
use crate::project;
use crate::report_format::ReportFormat;

/// Check data against a contract, and name the rows that break it
#[derive(Args)]
#[command(after_help = "Example:\n  weir check readings.odcs.yaml 'day-*.csv' --bad-rows bad.csv")]
pub struct Check {
    contract: PathBuf,
    #[command(flatten)]
    wanted: Wanted,
    #[arg(long, value_enum, default_value = "text")]
    format: ReportFormat,
    /// Write the rows that a stream would accept to a .csv, .json, .jsonl or .parquet file
    #[arg(long, value_name = "FILE")]
    good_rows: Option<PathBuf>,
    /// Write every other row, with its reasons
    #[arg(long, value_name = "FILE")]
    bad_rows: Option<PathBuf>,
    #[command(flatten)]
    read_as: ReadAs,
}

impl Check {
    pub fn run(self) -> Result<Status> {
        let compiled = project::compile(&self.contract)?;
        let found = self.wanted.find(&self.contract, &compiled, &self.read_as)?;
        let mut row_files = RowFiles::new(self.good_rows, self.bad_rows, found.checked().count() > 1)?;
        row_files.reserve(found.checked(), &found.paths)?;
        let mut report = check(&found.datasets, &mut row_files)?;
        row_files.finish()?;
        found.add_gaps_to(&mut report);
        report.notices.splice(..0, compiled.notices);
        report.contract = compiled.contract.as_ref().into();
        self.format.print(&report)?;
        Ok(match report.verdict {
            Verdict::Pass | Verdict::Warn => Status::Passed,
            Verdict::Fail => Status::Failed,
            Verdict::Error => Status::CouldNotRun,
        })
    }
}

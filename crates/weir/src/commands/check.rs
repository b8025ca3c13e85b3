use std::path::PathBuf;

use clap::Args;
use weir_core::{Error, Result};
use weir_quality::check::{Dataset, RowFiles, Verdict, check};

use super::Status;
use crate::data::ReadAs;
use crate::project;
use crate::report_format::ReportFormat;

/// Check data against a contract, and name the rows that break it
#[derive(Args)]
#[command(after_help = "Example:\n  weir check readings.odcs.yaml 'day-*.csv' --bad-rows bad.csv")]
pub struct Check {
    contract: PathBuf,
    /// Files, globs, or - for standard input
    data: Vec<String>,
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
        let [gate] = &compiled.gates[..] else {
            return Err(Error::invalid("the contract must have one schema object"));
        };
        let mut inputs = Vec::new();
        for argument in &self.data {
            inputs.extend(self.read_as.files(argument)?.into_iter().map(Into::into));
        }
        if inputs.is_empty() {
            return Err(Error::invalid("name the data to check"));
        }
        let mut row_files = RowFiles::new(self.good_rows, self.bad_rows, false)?;
        let mut report = check(&[Dataset { gate: gate.clone(), inputs, foreign_file: None }], &mut row_files)?;
        row_files.finish()?;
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

use std::path::PathBuf;

use clap::Args;
use reqwest::Method;
use weir_core::{Result, clock};
use weir_quality::Compiled;
use weir_quality::check::{ObjectReport, Report, RowFiles, Verdict, check};

use super::Status;
use crate::client::Connection;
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
    /// Run every sensor test, with limits learnt from the data where the contract has none, and write their flags
    #[arg(long, value_name = "FILE")]
    flags: Option<PathBuf>,
    /// Store the result in the server, where its scores trend and a failure is an incident. A name tells checks apart
    #[arg(long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "check")]
    publish: Option<String>,
    #[command(flatten)]
    read_as: ReadAs,
    #[command(flatten)]
    connection: Connection,
}

impl Check {
    pub fn run(self) -> Result<Status> {
        let compiled = project::compile(&self.contract)?;
        let report = match self.report(&compiled) {
            Ok(report) => report,
            Err(error) => {
                let unpublished = self.publish(&could_not_run(&compiled, &error.message)).err();
                unpublished.iter().for_each(crate::terminal::report_error);
                return Err(error);
            }
        };
        self.format.print(&report)?;
        self.publish(&report)?;
        Ok(match report.verdict {
            Verdict::Pass | Verdict::Warn => Status::Passed,
            Verdict::Fail => Status::Failed,
            Verdict::Error => Status::CouldNotRun,
        })
    }

    fn report(&self, compiled: &Compiled) -> Result<Report> {
        let found = self.wanted.find(&self.contract, compiled, &self.read_as)?;
        let paths = [&self.good_rows, &self.bad_rows, &self.flags].map(Clone::clone);
        let mut row_files = RowFiles::new(paths, found.checked().count() > 1)?;
        row_files.reserve(found.checked(), &found.paths)?;
        let mut report = check(&found.datasets, &mut row_files)?;
        row_files.finish()?;
        found.add_gaps_to(&mut report);
        report.notices.splice(..0, compiled.notices.clone());
        Ok(Report { contract: compiled.contract.as_ref().into(), ..report })
    }

    fn publish(&self, report: &Report) -> Result<()> {
        let Some(name) = &self.publish else { return Ok(()) };
        let client = self.connection.open()?;
        let sent = client.send(client.request(Method::POST, &["checks", name]).json(report));
        sent.map(drop).map_err(|error| error.within("the result is not published"))
    }
}

/// Data that cannot be read must not leave the last good result standing.
fn could_not_run(compiled: &Compiled, reason: &str) -> Report {
    let names = compiled.contract.objects.iter().map(|object| object.name.clone());
    Report {
        verdict: Verdict::Error,
        objects: names.map(|name| ObjectReport { name, ..ObjectReport::default() }).collect(),
        notices: vec![reason.to_owned()],
        contract: compiled.contract.as_ref().into(),
        checked_at: clock::to_rfc3339(clock::now_micros()),
        ..Report::default()
    }
}

use std::path::PathBuf;

use clap::Args;
use weir_core::text::counted;
use weir_core::{Context, Result};
use weir_store::doctor::{self, Finding, Report};

use super::Status;
use crate::discovery::DATA_FOLDER;
use crate::terminal::Output;

/// Verify a data folder, and change nothing
#[derive(Args)]
#[command(after_help = "Example:\n  weir doctor --data /var/lib/weir\n\nExit status: 1 if anything is damaged.")]
pub struct Doctor {
    /// The data folder. Its server may be running
    #[arg(long, env = "WEIR_DATA", value_name = "DIR", default_value = DATA_FOLDER)]
    data: PathBuf,
    /// Also read the files in the server's archive, s3://BUCKET/PREFIX
    #[arg(long, env = "WEIR_ARCHIVE", value_name = "URL")]
    archive: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Doctor {
    pub fn run(self) -> Result<Status> {
        let runtime = tokio::runtime::Runtime::new().context("starting threads")?;
        let archive = self.archive.as_deref().map(weir_connect::s3::archive).transpose()?;
        let report = runtime.block_on(doctor::examine(&self.data, archive))?;
        self.output.show(&report, || lines(&report))?;
        Ok(Status::failed_if(!report.damage.is_empty()))
    }
}

fn lines(Report { streams, commits, files, damage, notices }: &Report) -> Vec<String> {
    let line = |label: &str, Finding { file, problem }: &Finding| format!("{label}: {file}: {problem}");
    let verdict = match damage.len() {
        0 => "no damage".to_owned(),
        count => format!("damage in {}", counted(count as u64, "place")),
    };
    let (streams, files, commits) =
        (counted(*streams, "stream"), counted(*files, "table file"), counted(*commits, "commit"));
    let findings = damage.iter().map(|it| line("damaged", it)).chain(notices.iter().map(|it| line("notice", it)));
    findings.chain([format!("Checked {streams}, {files} and {commits} in the log: {verdict}.")]).collect()
}

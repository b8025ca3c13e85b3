use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use weir_contract::{Level, variables};
use weir_core::text::counted;
use weir_core::{Error, Result};

use super::Status;
use crate::project;
use crate::terminal::Output;

/// Find what is invalid in a contract, and what would check nothing
#[derive(Args)]
#[command(after_help = "Example:\n  weir lint contracts/")]
pub struct Lint {
    /// Contracts, or folders to look for them in
    #[arg(required = true)]
    contracts: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Lint {
    pub fn run(self) -> Result<Status> {
        let files =
            self.contracts.iter().map(|path| project::find_contracts(path)).collect::<Result<Vec<_>>>()?.concat();
        if files.is_empty() {
            return Err(Error::invalid("found no contract to lint"));
        }
        let (mut findings, mut lines, mut faults) = (Vec::new(), Vec::new(), 0);
        for file in &files {
            let reading = weir_quality::lint(project::read_document(file)?, &variables::environment);
            let document = &reading.contract.document;
            for it in &reading.diagnostics {
                faults += u64::from(it.level > Level::Note);
                let line = document.line_of(it.at);
                findings.push(json!({"file": document.name, "line": line, "level": it.level, "message": it.message, "hint": it.hint}));
                lines.extend(document.render(it).lines().map(str::to_owned));
            }
        }
        let verdict = if faults == 0 { "valid".to_owned() } else { counted(faults, "fault") };
        lines.push(format!("{}: {verdict}", counted(files.len() as u64, "contract")));
        self.output.show(&json!({"valid": faults == 0, "findings": findings}), || lines)?;
        Ok(Status::failed_if(faults > 0))
    }
}

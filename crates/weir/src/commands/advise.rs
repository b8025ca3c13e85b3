use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use weir_core::Result;

use super::Status;
use crate::advice::{self, Questions, Starter};
use crate::terminal::Output;

/// Answer a few questions, learn which way of guarding data suits you, and get its starter files
#[derive(Args)]
#[command(after_help = "Examples:\n  weir advise\n  \
    weir advise --relied-on yes --upstream-cost no --partners hauliers,depots --leverage hauliers\n\n\
    What no flag answers is asked. Answers may be piped in, one a line.")]
pub struct Advise {
    /// Where the starter files go. A file that is there already is kept
    #[arg(long, default_value = ".", value_name = "DIR")]
    dir: PathBuf,
    /// Give the advice, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    questions: Questions,
}

impl Advise {
    pub fn run(self) -> Result<Status> {
        let answers = self.questions.ask()?;
        let advice = advice::advise(&answers);
        let mut files = Vec::new();
        for file in Starter::all(&advice) {
            files.push((file.write(&self.dir, self.dry_run)?, file.path));
        }
        let listed: Vec<_> = files.iter().map(|(outcome, path)| json!({"path": path, "outcome": outcome})).collect();
        self.output.show(&json!({"answers": answers, "advice": advice, "files": listed}), || {
            let mut lines = Vec::new();
            for it in &advice {
                let verdict = if it.adopt { "Adopt" } else { "Not now" };
                lines.extend([format!("{verdict}: {}", it.title), format!("  {}", it.reason)]);
                lines.extend(it.guide.iter().map(|guide| format!("  Start with {guide}")).chain([String::new()]));
            }
            lines.extend(files.iter().map(|(outcome, path)| format!("{outcome} {}", self.dir.join(path).display())));
            lines.extend(files.is_empty().then(|| "No files are needed yet.".to_owned()));
            lines
        })?;
        Ok(Status::Passed)
    }
}

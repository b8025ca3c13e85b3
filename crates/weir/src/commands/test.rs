use std::path::PathBuf;

use clap::Args;
use weir_core::text::counted;
use weir_core::{Error, Result};

use super::Status;
use crate::terminal::Output;
use crate::{project, project_test};

/// Run a project's pipelines on given input, and compare their output with what is expected. Needs no server
#[derive(Args)]
#[command(after_help = "Example:\n  weir test .")]
pub struct Test {
    /// The project's folder
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Run only the tests whose names have this text
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// A server on which to make scratch databases, for tests that are given a table
    #[arg(long, value_name = "URL", env = "WEIR_TEST_POSTGRES", hide_env_values = true)]
    postgres: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Test {
    pub fn run(self) -> Result<Status> {
        if self.path.is_file() {
            return Err(Error::invalid("`weir test` takes the project's folder").hint("choose tests in it with --only"));
        }
        let files = project::find(&self.path, |kind| kind.eq_ignore_ascii_case("Test"))?;
        let read = |file: &PathBuf| project_test::Case::read(file, &self.only, self.postgres.as_deref()).transpose();
        let cases = files.iter().filter_map(read).collect::<Result<Vec<_>>>()?;
        if cases.is_empty() {
            return Err(Error::invalid(format!("found no test to run in {}", self.path.display()))
                .hint("a test is a YAML file with `kind: Test`, `given` and `expect`"));
        }
        let resources = project::resources(&self.path)?;
        let runtime = super::serve::runtime()?;
        let run = |case: &project_test::Case| runtime.block_on(case.run(resources.clone()));
        let outcomes = cases.iter().map(run).collect::<Result<Vec<_>>>()?;

        let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
        self.output.show(&outcomes, || {
            let mut lines = Vec::new();
            for outcome in &outcomes {
                lines.push(format!("{} {}", if outcome.passed { "pass" } else { "FAIL" }, outcome.name));
                lines.extend(outcome.faults.iter().map(|fault| format!("  {fault}")));
            }
            [lines, vec![format!("{}, {failed} failed", counted(outcomes.len() as u64, "test"))]].concat()
        })?;
        Ok(Status::failed_if(failed > 0))
    }
}

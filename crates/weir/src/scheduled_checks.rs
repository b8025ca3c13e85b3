//! Checks of outside tables, which `weir serve` runs on their schedules.
//!
//! They read the server's files and environment, so they come from the operator's project folder and never from `apply`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Deserialize;
use weir_contract::Schedule;
use weir_core::{Context, Error, ErrorKind, Result, clock};

use crate::client::Connection;

pub const KIND: &str = "Check";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScheduledCheck {
    #[serde(rename = "kind")]
    _kind: String,
    name: String,
    /// Relative to the check's own file, as `data` is.
    contract: PathBuf,
    #[serde(default)]
    data: Vec<String>,
    server: Option<String>,
    schedule: Schedule,
    #[serde(skip)]
    folder: PathBuf,
}

impl ScheduledCheck {
    pub fn read(path: &Path, text: &str) -> Result<Self> {
        let parse = || {
            let check: Self =
                serde_saphyr::from_str(text).map_err(|error| Error::invalid(error.without_snippet().to_string()))?;
            let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned();
            check.schedule.next_after(clock::now_micros())?;
            crate::project::compile(&folder.join(&check.contract))?;
            Ok(Self { folder, ..check })
        };
        parse().map_err(|error: Error| Error { kind: ErrorKind::Contract, ..error.within(path.display()) })
    }

    /// Each run is a process of its own, so that a large table takes none of the server's memory.
    fn run_once(&self, server: &Connection) -> Result<()> {
        let mut command = Command::new(std::env::current_exe().context("finding this program")?);
        command
            .arg("check")
            .arg(format!("--publish={}", self.name))
            .args(self.server.iter().map(|it| format!("--server={it}")));
        command.arg("--").arg(&self.contract).args(&self.data).current_dir(&self.folder);
        let settings = [("WEIR_URL", &server.url), ("WEIR_TOKEN", &server.token)];
        command.envs(settings.map(|(name, value)| (name, value.clone().unwrap_or_default()))).env_remove("WEIR_TENANT");
        let output = command.stdin(Stdio::null()).stdout(Stdio::null()).output().context("starting a check")?;
        match output.status.code() {
            Some(0 | 1) => Ok(()),
            _ => Err(Error::invalid(format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr).trim()))),
        }
    }

    /// Times that pass while it runs are skipped.
    pub fn start(self, server: Connection) {
        std::thread::spawn(move || {
            while let Ok(due) = self.schedule.next_after(clock::now_micros()) {
                while let wait @ 1.. = due - clock::now_micros() {
                    std::thread::sleep(Duration::from_micros(wait as u64).min(Duration::from_secs(10)));
                }
                if let Err(error) = self.run_once(&server) {
                    tracing::warn!(check = self.name, %error, "a scheduled check could not run");
                }
            }
        });
    }
}

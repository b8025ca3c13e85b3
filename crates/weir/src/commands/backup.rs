use std::fs::File;
use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::HumanBytes;
use reqwest::Method;
use tempfile::NamedTempFile;
use weir_core::text::counted;
use weir_core::{Context, Error, Result};
use weir_store::backup;
use weir_store::disk::{Disk, LocalDisk};

use super::Status;
use crate::client::Connection;
use crate::discovery::DATA_FOLDER;
use crate::terminal;

/// Save all that a running server holds in one file
#[derive(Args)]
#[command(after_help = "Example:\n  weir backup monday.tar")]
pub struct Backup {
    /// One that is there already is replaced only by a whole backup
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

/// Make a data folder from a backup
#[derive(Args)]
#[command(after_help = "Example:\n  weir restore monday.tar --data /var/lib/weir")]
pub struct Restore {
    file: PathBuf,
    /// A folder that is empty, or not there yet
    #[arg(long, env = "WEIR_DATA", value_name = "DIR", default_value = DATA_FOLDER)]
    data: PathBuf,
}

impl Backup {
    pub fn run(self) -> Result<Status> {
        let cannot = format!("cannot write {}", self.file.display());
        if self.file.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(Error::invalid(format!("{cannot}: it is not a plain file")));
        }
        let folder = self.file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        // Only its owner can read it.
        let mut unfinished = NamedTempFile::new_in(folder).or_invalid(&cannot)?;
        let client = self.connection.open()?;
        let mut response = client.send(client.request(Method::GET, &["backup"]))?;
        let copied = std::io::copy(&mut response, &mut unfinished).context("the backup did not finish");
        let bytes = copied.map_err(|error| error.hint("if the fault is the server's, its log says what it is"))?;
        unfinished.as_file().sync_all().context(&cannot)?;
        let files = backup::verify(unfinished.reopen().context(&cannot)?)?;
        unfinished.persist(&self.file).context(&cannot)?;
        LocalDisk.sync_dir(folder).context(&cannot)?;
        terminal::note(&format!(
            "Saved {} ({}) in {}.",
            counted(files, "file"),
            HumanBytes(bytes),
            self.file.display()
        ));
        Ok(Status::Passed)
    }
}

impl Restore {
    pub fn run(self) -> Result<Status> {
        let archive = File::open(&self.file).or_invalid(format_args!("cannot read {}", self.file.display()))?;
        let files = backup::restore(archive, &self.data).map_err(|error| error.within("nothing was restored"))?;
        terminal::note(&format!(
            "Restored {}. Start with: weir serve --data {}",
            counted(files, "file"),
            self.data.display()
        ));
        Ok(Status::Passed)
    }
}

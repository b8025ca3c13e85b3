use std::path::{Path, PathBuf};

use clap::Args;
use weir_contract::{Object, variables};
use weir_core::{Error, Result, text};

use super::Status;
use super::infer::{Settled, data};
use crate::data::ReadAs;
use crate::project;
use crate::terminal::Output;

/// Show each column's statistics and histogram
#[derive(Args)]
#[command(after_help = "Example:\n  weir profile 'day-*.csv' --contract readings.odcs.yaml")]
pub struct Profile {
    /// Files, globs, or - for standard input
    #[arg(required = true)]
    data: Vec<String>,
    /// Read the data by this contract [default: the one that `weir infer` would draft]
    #[arg(long, value_name = "FILE", conflicts_with = "settled")]
    contract: Option<PathBuf>,
    /// The schema object, if the contract has several
    #[arg(long, value_name = "NAME", requires = "contract")]
    object: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settled: Settled,
    #[command(flatten)]
    read_as: ReadAs,
}

impl Profile {
    pub fn run(self) -> Result<Status> {
        let given = self.contract.map(|path| object(&path, self.object.as_deref())).transpose()?;
        let declared = given.as_ref().and_then(|object| object.settings.read.format.as_ref()?.parse().ok());
        let data = data(&self.data, &self.read_as, declared)?;
        let mut object = match given {
            Some(object) => object,
            None => self.settled.draft(&data, None, &self.read_as)?.contract.objects.remove(0),
        };
        object.settings.read.encoding = self.read_as.encoding.or(object.settings.read.encoding);
        let profile = weir_infer::profile(&object, &data)?;
        self.output.show(&profile, || profile.to_string().lines().map(str::to_owned).collect())?;
        Ok(Status::Passed)
    }
}

fn object(path: &Path, name: Option<&str>) -> Result<Object> {
    let (contract, _) = weir_contract::read(project::read_document(path)?, &variables::environment).usable()?;
    match (name, &contract.objects[..]) {
        (Some(name), _) => contract.object(name).cloned(),
        (None, [only]) => Ok(only.clone()),
        (None, objects) => {
            let count = text::counted(objects.len() as u64, "schema object");
            Err(Error::invalid(format!("{} has {count}", path.display())).hint("name one with --object"))
        }
    }
}

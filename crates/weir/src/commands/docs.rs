use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::de::DeserializeOwned;
use serde_json::json;
use weir_console::Site;
use weir_core::{Context, Error, Result, text};
use weir_engine::{StreamDetail, StreamInfo};

use super::Status;
use crate::client::{Client, Connection};
use crate::terminal::{self, Output};
use crate::{discovery, project};

/// Write the contracts, with their latest scores and checks, as a static site
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir docs . --output site\n\nScores and checks come from the server, if there is one."
)]
pub struct Docs {
    /// A contract, or a folder of them [default: the server's streams, or with no server this folder]
    path: Option<PathBuf>,
    /// The folder to write
    #[arg(long, short, default_value = "site", value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    report: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Docs {
    pub fn run(self) -> Result<Status> {
        let has_server = self.connection.url.as_ref().is_some_and(|url| !url.is_empty())
            || discovery::find_server(self.connection.data.as_deref()).is_some();
        let (client, mut site) = (has_server.then(|| self.connection.open()).transpose()?, Site::default());
        match (&self.path, &client) {
            (None, Some(client)) => add_streams(client, &mut site)?,
            (path, _) => {
                for file in project::find_contracts(path.as_deref().unwrap_or(Path::new(".")))? {
                    site.add(&project::compile(&file)?, |_| true)?;
                }
            }
        }
        if site.is_empty() {
            return Err(Error::invalid("there is no contract to write of").hint("`weir infer` drafts one from a file"));
        }
        match &client {
            Some(client) => site.add_history(self.path.is_none(), |query| rows(client, query))?,
            None => terminal::note("No server is running here, so the site has no scores or checks."),
        }
        let files = site.files();
        replace(&self.output, &files)?;
        let index = self.output.join("index.html");
        let told = format!("Wrote {}. Open {}", text::counted(files.len() as u64, "file"), index.display());
        self.report
            .show(&json!({"index": index, "files": Vec::from_iter(files.keys())}), || vec![told])
            .map(|()| Status::Passed)
    }
}

fn rows<T: DeserializeOwned>(client: &Client, query: String) -> Result<Vec<T>> {
    client.post(&["sql"], &json!({"query": query}))
}

fn add_streams(client: &Client, site: &mut Site) -> Result<()> {
    let mut by_contract: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for stream in client.get::<Vec<StreamInfo>>(&["streams"])? {
        by_contract.entry(stream.contract).or_default().insert(stream.name);
    }
    for (first, streams) in by_contract.values().filter_map(|streams| Some((streams.first()?, streams))) {
        let detail: StreamDetail = client.get(&["streams", first])?;
        site.add(&detail.contract.compile()?, |name| streams.contains(name))?;
    }
    Ok(())
}

/// Pages of an earlier run that are no longer wanted go. Nothing that Weir did not write is touched.
fn replace(folder: &Path, files: &BTreeMap<String, String>) -> Result<()> {
    let cannot = format!("cannot write {}", folder.display());
    fs::create_dir_all(folder).or_invalid(&cannot)?;
    let is_own = |path: &Path| fs::read_to_string(path).is_ok_and(|content| Site::wrote(&content));
    if let Some(foreign) = files.keys().map(|name| folder.join(name)).find(|path| path.exists() && !is_own(path)) {
        return Err(Error::invalid(format!("{} is not Weir's", foreign.display())).hint("choose another --output"));
    }
    for entry in fs::read_dir(folder).or_invalid(&cannot)? {
        let (name, path) =
            entry.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path())).or_invalid(&cannot)?;
        if name.ends_with(".html") && !files.contains_key(&name) && is_own(&path) {
            fs::remove_file(path).or_invalid(&cannot)?;
        }
    }
    files.iter().try_for_each(|(name, content)| fs::write(folder.join(name), content).or_invalid(&cannot))
}

//! How clients that start in a project find its server: the address and the token lie in the data folder.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use weir_core::{Context, Result};
use weir_engine::Engine;

pub const DATA_FOLDER: &str = ".weir";
pub const DEMO_FOLDER: &str = ".weir-demo";
pub const TOKEN_FILE: &str = "admin.token";
const URL_FILE: &str = "server.url";

/// The address of a running server. It is withdrawn when this is dropped.
pub struct Announcement(PathBuf);

impl Announcement {
    pub fn new(folder: &Path, url: &str) -> Result<Self> {
        // If the new one cannot be written, a killed server's must not send the token to whoever has its port now.
        let _ = fs::remove_file(folder.join(URL_FILE));
        write_private(&folder.join(URL_FILE), url).map(|()| Self(folder.join(URL_FILE)))
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn write_private(path: &Path, line: &str) -> Result<()> {
    let unfinished = path.with_extension("new");
    let write = || {
        let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&unfinished)?;
        writeln!(file, "{line}")?;
        file.sync_all()?;
        fs::rename(&unfinished, path)
    };
    write().context(format_args!("writing {}", path.display()))
}

fn read_line(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned()).filter(|line| !line.is_empty())
}

pub fn token_from_environment() -> Option<String> {
    std::env::var("WEIR_ADMIN_TOKEN").ok().filter(|token| !token.is_empty())
}

/// The operator's token: from the environment, or else from the data folder, where it is made on first use.
pub fn admin_token(folder: &Path) -> Result<String> {
    let path = folder.join(TOKEN_FILE);
    token_from_environment().or_else(|| read_line(&path)).map(Ok).unwrap_or_else(|| {
        let token = Engine::new_token();
        write_private(&path, &token).map(|()| token)
    })
}

/// The address and token of the server on `folder`, or else of the nearest one at or above the current folder.
pub fn find_server(folder: Option<&Path>) -> Option<(String, Option<String>)> {
    let announced_at = |folder: &PathBuf| folder.join(URL_FILE).metadata().and_then(|file| file.modified()).ok();
    let in_project = |project: &Path| {
        let folders = [DATA_FOLDER, DEMO_FOLDER].map(|name| project.join(name));
        folders.into_iter().filter(|folder| announced_at(folder).is_some()).max_by_key(announced_at)
    };
    let folder =
        folder.map(Path::to_owned).or_else(|| std::env::current_dir().ok()?.ancestors().find_map(in_project))?;
    Some((read_line(&folder.join(URL_FILE))?, read_line(&folder.join(TOKEN_FILE))))
}

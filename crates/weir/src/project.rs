//! Finds and reads a project's files.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use weir_contract::{Document, variables};
use weir_core::{Context, Error, ErrorKind, Result, limits};
use weir_engine::{Kind, Resource, kind_in};
use weir_quality::Compiled;

use crate::scheduled_checks::{self, ScheduledCheck};

const CONTRACT: &str = "DataContract";
/// Folders of other tools, which can be large and hold contracts that are not the project's.
const SKIPPED_FOLDERS: [&str; 4] = ["node_modules", "target", "venv", "__pycache__"];

pub fn read_document(path: &Path) -> Result<Document> {
    let cannot = format!("cannot read {}", path.display());
    if path.metadata().or_invalid(&cannot)?.len() > limits::DOCUMENT_BYTES as u64 {
        return Err(Error::new(ErrorKind::TooLarge, format!("{cannot}: it is too large to be a contract"))
            .hint("the contract comes first, and the data after it"));
    }
    Ok(Document::new(path.display().to_string(), {
        // Windows shells redirect output as UTF-16 with a byte order mark.
        let file = std::fs::File::open(path).map(encoding_rs_io::DecodeReaderBytes::new);
        file.and_then(std::io::read_to_string).or_invalid(&cannot)?
    }))
}

/// Variables come from the environment.
pub fn compile(path: &Path) -> Result<Compiled> {
    weir_quality::compile(read_document(path)?, &variables::environment)
}

/// The contracts in a folder, at any depth; or the file itself.
pub fn find_contracts(path: &Path) -> Result<Vec<PathBuf>> {
    find(path, |kind| kind == CONTRACT)
}

/// The files in a folder, at any depth, whose `kind` is wanted; or the file itself.
pub fn find(path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    if !path.metadata().or_invalid(format_args!("cannot read {}", path.display()))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name))
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_own) {
        match entry {
            Ok(entry) => {
                found.extend(Some(entry.into_path()).filter(|it| kind_of(it).is_some_and(|it| is_wanted(&it))))
            }
            Err(error) => crate::terminal::note(&format!("not searched for contracts: {error}")),
        }
    }
    Ok(found)
}

pub fn scheduled_checks(folder: &Path) -> Result<Vec<ScheduledCheck>> {
    let files = if folder.is_dir() { find(folder, |kind| kind == scheduled_checks::KIND)? } else { Vec::new() };
    files.iter().map(|path| ScheduledCheck::read(path, &read_document(path)?.text)).collect()
}

fn kind_of(path: &Path) -> Option<String> {
    let name = path.file_name().filter(|_| path.is_file())?.to_string_lossy().to_lowercase();
    let is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
    if name.ends_with(".odcs.json") || (is_yaml && name.contains(".odcs.")) {
        return Some(CONTRACT.to_owned());
    }
    let text = is_yaml.then(|| read_document(path).ok()).flatten()?.text;
    // Kubernetes has kinds of the same names, and its files say which API they are for.
    let is_of_another_api = text.lines().any(|line| line.starts_with("apiVersion:"));
    kind_in(&text).filter(|kind| *kind == CONTRACT || !is_of_another_api).map(str::to_owned)
}

/// All under `path` that can be applied, ready to send. A contract's faults are found here, at their lines.
pub fn resources(path: &Path) -> Result<Vec<Resource>> {
    let resource = |file: PathBuf| {
        let name =
            file.strip_prefix(path).ok().filter(|inner| *inner != Path::new("")).or(file.file_name().map(Path::new));
        let (name, text) = (name.unwrap_or(&file).display().to_string(), read_document(&file)?.text);
        Ok(match Kind::of_text(&text) {
            Some(_) => Resource { name, text, variables: Default::default() },
            None => Resource { name, ..Resource::of(&compile(&file)?.contract) },
        })
    };
    find(path, |kind| kind == CONTRACT || Kind::named(kind).is_some())?.into_iter().map(resource).collect()
}

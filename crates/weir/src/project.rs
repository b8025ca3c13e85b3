//! Finds and reads a project's contracts.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use weir_contract::{Document, variables};
use weir_core::{Context, Error, ErrorKind, Result, limits};
use weir_engine::Resource;
use weir_quality::Compiled;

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
            Ok(entry) => found.extend(Some(entry.into_path()).filter(|path| is_contract(path))),
            Err(error) => crate::terminal::note(&format!("not searched for contracts: {error}")),
        }
    }
    Ok(found)
}

fn is_contract(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let declares_itself = |document: Document| {
        let lines = document.text.lines().filter_map(|line| line.strip_prefix("kind:"));
        lines.into_iter().any(|kind| kind.contains("DataContract"))
    };
    let is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
    path.is_file()
        && (name.ends_with(".odcs.json")
            || (is_yaml && (name.contains(".odcs.") || read_document(path).is_ok_and(declares_itself))))
}

/// Each contract under `path` with the variables that it uses, ready to send. Faults are found here, at their lines.
pub fn resources(path: &Path) -> Result<Vec<Resource>> {
    let resource = |file: PathBuf| {
        let name =
            file.strip_prefix(path).ok().filter(|inner| *inner != Path::new("")).or(file.file_name().map(Path::new));
        Ok(Resource { name: name.unwrap_or(&file).display().to_string(), ..Resource::of(&compile(&file)?.contract) })
    };
    find_contracts(path)?.into_iter().map(resource).collect()
}

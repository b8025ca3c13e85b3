//! Finds, on this machine, the files that a schema refers to.

use std::path::{Path, PathBuf};

use weir_core::Result;

use crate::project;

/// A published model lies in a folder of its subject's, beside the other subjects.
const FOLDERS_ABOVE: usize = 2;

/// The text at an address that `schema` names. A URL is looked for by the end of its path, in `folders` and near `schema`.
pub fn read(address: &str, schema: &Path, folders: &[PathBuf]) -> Result<Option<String>> {
    let schema = schema.canonicalize().unwrap_or(schema.to_owned());
    let near = schema.ancestors().skip(1).take(1 + FOLDERS_ABOVE);
    let candidates: Vec<_> = match address.split_once("://") {
        None => near.take(1).chain(folders.iter().map(PathBuf::as_path)).map(|it| it.join(address)).collect(),
        Some((_, location)) => {
            let folders: Vec<_> =
                folders.iter().cloned().chain(near.flat_map(|it| [it.to_owned(), it.join("common")])).collect();
            let endings = location.rmatch_indices('/').take(2).map(|(at, _)| &location[at + 1..]);
            // Every model's file is named so, and only its folder tells which it is.
            let endings: Vec<_> = endings.filter(|it| *it != "schema.json" && !it.starts_with(['/', '.'])).collect();
            endings.iter().rev().flat_map(|ending| folders.iter().map(move |folder| folder.join(ending))).collect()
        }
    };
    candidates.iter().find(|path| path.is_file()).map(|path| Ok(project::read_document(path)?.text)).transpose()
}

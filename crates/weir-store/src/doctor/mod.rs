//! Verifies a data folder, and changes nothing. A server may be using it meanwhile.

mod tables;

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use weir_core::{Context, Error, ErrorKind, Result};

use crate::catalog::{Catalog, SqliteCatalog, StreamRecord};
use crate::disk::LocalDisk;
use crate::folder::{CATALOG_FILE, FORMAT_FILE, check_folder_format};
use crate::log::{self, Lane, StoredCommit};
use crate::table::{Archive, MANIFEST, TableStorage};
use crate::{LOG_FOLDER, TABLES_FOLDER};

const MOST_TRIES: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub streams: u64,
    /// In the log.
    pub commits: u64,
    pub files: u64,
    pub damage: Vec<Finding>,
    /// What a crash or a running server leaves, and Weir puts right by itself.
    pub notices: Vec<Finding>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Within the data folder, or an address in the archive.
    pub file: String,
    pub problem: String,
}

fn finding(file: impl ToString, problem: impl ToString) -> Finding {
    Finding { file: file.to_string(), problem: problem.to_string() }
}

/// Without `archive`, the files in it are not read.
pub async fn examine(folder: &Path, archive: Option<Arc<Archive>>) -> Result<Report> {
    let not_data = format!("{} is not a Weir data folder", folder.display());
    let folder = &folder.canonicalize().or_invalid(&not_data)?;
    let mut report = Report::default();
    match fs::read(folder.join(FORMAT_FILE)) {
        Ok(text) => {
            if let Err(error) = check_folder_format(&String::from_utf8_lossy(&text)) {
                return Ok(Report { damage: vec![finding(FORMAT_FILE, error)], ..report });
            }
        }
        Err(cause) if folder.join(CATALOG_FILE).exists() => report.damage.push(finding(FORMAT_FILE, cause)),
        Err(cause) => return Err(cause).or_invalid(not_data),
    }
    let streams = match steadily(async || read_catalog(folder).await.map_err(|it| finding(CATALOG_FILE, it))).await? {
        Ok(streams) => streams,
        Err(damage) => {
            report.damage.push(damage);
            Vec::new()
        }
    };

    let storage = TableStorage::local(Arc::new(LocalDisk), &folder.join(TABLES_FOLDER), archive)?;
    match steadily(async || check_log(folder, &storage, &streams).await).await? {
        Ok((commits, notice)) => (report.commits, report.notices) = (commits, notice.into_iter().collect()),
        Err(damage) => report.damage.extend(damage),
    }
    let mut locations: Vec<_> = streams.into_iter().map(|stream| stream.location).collect();
    if report.damage.iter().any(|damage| damage.file == CATALOG_FILE) {
        locations = locations_on_disk(&folder.join(TABLES_FOLDER));
    }
    for location in locations {
        tables::examine(&storage.table(&location), &mut report).await?;
    }
    Ok(report)
}

/// A file that a server changes while it is read can look damaged, but not in the same way twice.
async fn steadily<T, E: PartialEq>(check: impl AsyncFn() -> Result<T, E>) -> Result<Result<T, E>> {
    let mut last = None;
    for _ in 0..MOST_TRIES {
        match check().await {
            Err(damage) if last.as_ref() != Some(&damage) => last = Some(damage),
            outcome => return Ok(outcome),
        }
    }
    Err(Error::new(ErrorKind::Conflict, "the data folder changes too fast to be read").hint("stop the server first"))
}

/// Reads a copy: to open the catalog after a crash, SQLite has to roll its journal back.
async fn read_catalog(folder: &Path) -> Result<Vec<StreamRecord>> {
    let scratch = tempfile::tempdir().context("copying the catalog")?;
    let copy = |name: &str| fs::copy(folder.join(name), scratch.path().join(name));
    copy(CATALOG_FILE).context("it cannot be read")?;
    let _ = copy(&format!("{CATALOG_FILE}-journal"));
    let catalog = SqliteCatalog::open(&scratch.path().join(CATALOG_FILE)).await;
    let catalog = catalog.map_err(|error| Error {
        message: error.message.replace(&format!("{}/", scratch.path().display()), ""),
        ..error
    })?;
    let read = async {
        catalog.verify().await?;
        catalog.tokens().await?;
        if catalog.tenants().await?.is_empty() && folder.join(TABLES_FOLDER).exists() {
            return Err(Error::new(ErrorKind::Damaged, "it is empty, and there are tables"));
        }
        catalog.streams().await
    };
    let streams = read.await;
    catalog.close().await;
    streams
}

/// For when the catalog cannot say: each tenant's folders that hold a manifest.
fn locations_on_disk(tables: &Path) -> Vec<String> {
    let folders = walkdir::WalkDir::new(tables).min_depth(2).max_depth(2).sort_by_file_name().into_iter().flatten();
    let tables_only = folders.filter(|folder| folder.path().join(MANIFEST).exists());
    tables_only.filter_map(|folder| Some(folder.path().strip_prefix(tables).ok()?.to_str()?.to_owned())).collect()
}

/// Every frame, and that each stream's commits go on from its manifest. Gives the number of commits.
async fn check_log(
    folder: &Path,
    storage: &TableStorage,
    streams: &[StreamRecord],
) -> Result<(u64, Option<Finding>), Vec<Finding>> {
    let log_folder = folder.join(LOG_FOLDER);
    let (mut states, mut damage) = (HashMap::new(), Vec::new());
    for stream in streams {
        if let Ok(Some(manifest)) = storage.table(&stream.location).manifest().await {
            states.insert(stream.id, (&stream.location, manifest.lsn, Lane::ALL.map(|lane| manifest.ends(lane))));
        }
    }
    let mut visit = |stored: StoredCommit| {
        let (lsn, commit) = (stored.lsn, stored.decode()?);
        if let Some((location, _, ends)) = states.get_mut(&commit.header.stream).filter(|(_, stored, _)| lsn > *stored)
            && !commit.continues(ends)
        {
            damage.push(finding(LOG_FOLDER, format_args!("lacks records of {location} before position {lsn}")));
            states.remove(&commit.header.stream);
        }
        Ok(())
    };
    match log::scan(&log_folder, &mut visit) {
        Ok(scan) if damage.is_empty() => {
            let torn = "ends in a write that was never acknowledged; the next start sets it aside";
            Ok((scan.commits, (!scan.torn.is_empty()).then(|| finding(LOG_FOLDER, torn))))
        }
        Ok(_) => Err(damage),
        Err(error) => {
            let segments = log::damaged_segments(&log_folder).unwrap_or_default().into_iter();
            let named: Vec<_> = segments
                .map(|(path, fault)| finding(path.strip_prefix(folder).unwrap_or(&path).display(), fault))
                .collect();
            Err(if named.is_empty() { vec![finding(LOG_FOLDER, error)] } else { named })
        }
    }
}

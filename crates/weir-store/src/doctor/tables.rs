//! One stream's manifest, files and Delta log.

use weir_core::{Error, ErrorKind, Result};

use super::{Report, finding};
use crate::TABLES_FOLDER;
use crate::log::Lane;
use crate::table::{DELTA_LOG, DataFile, MANIFEST, Manifest, Table, alive_in, read_file};

fn damaged<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Damaged, problem))
}

pub(super) async fn examine(table: &Table, report: &mut Report) {
    let path = |name: &str| format!("{TABLES_FOLDER}/{}", table.path(name));
    let mut note =
        |name: &str, outcome: Result<()>| report.damage.extend(outcome.err().map(|it| finding(path(name), it)));
    report.streams += 1;
    let manifest = match stored(table, MANIFEST).await.and_then(|bytes| Manifest::decode(&bytes)) {
        Ok(manifest) => manifest,
        Err(error) => return note(MANIFEST, Err(error)),
    };
    note(MANIFEST, Lane::ALL.into_iter().try_for_each(|lane| check_offsets(&manifest, lane)));
    for file in manifest.files() {
        report.files += 1;
        note(&file.name, check_file(table, file).await);
    }
    match check_delta(table, &manifest).await {
        Ok(true) => {}
        Ok(false) => report.notices.push(finding(path(DELTA_LOG), "is not up to date; a running server publishes it")),
        Err(error) => note(&first_unreadable_version(table).await.unwrap_or(DELTA_LOG.to_owned()), Err(error)),
    }
}

async fn stored(table: &Table, name: &str) -> Result<bytes::Bytes> {
    table.get(name).await?.map_or_else(|| damaged("is missing"), Ok)
}

/// No offset is used twice, and each is that of a stored row or of one that retention has removed.
fn check_offsets(manifest: &Manifest, lane: Lane) -> Result<()> {
    let (state, ends) = (&manifest.lanes[lane as usize], manifest.ends(lane));
    let (mut next, mut rows, mut alive) = (vec![0; ends.len()], 0, 0);
    for stretch in &state.stretches {
        let follows = stretch.offsets.iter().zip(&next).all(|(it, next)| *next <= it.start && it.start <= it.end);
        let current = stretch.alive(&state.dead);
        if !follows || stretch.offsets.len() != ends.len() || stretch.live_file().map_or(0, |it| it.rows) < current {
            return damaged(format!("the offsets of {} do not fit", stretch.history.name));
        }
        next = stretch.offsets.iter().map(|offsets| offsets.end).collect();
        (rows, alive) = (rows + stretch.history.rows, alive + current);
    }
    let all: Vec<_> = ends.iter().map(|end| 0..*end).collect();
    if alive != alive_in(&all, &state.dead) || (state.ends_at_expiry.is_empty() && rows != ends.iter().sum::<u64>()) {
        return damaged("some offsets are in no file");
    }
    Ok(())
}

async fn check_file(table: &Table, file: &DataFile) -> Result<()> {
    let bytes = stored(table, &file.name).await?;
    if crc32fast::hash(&bytes) != file.checksum {
        return damaged("fails its checksum");
    }
    let rows = read_file(bytes)?.map(|batch| Ok(batch?.num_rows() as u64)).sum::<Result<u64>>()?;
    if rows == file.rows { Ok(()) } else { damaged(format!("has {rows} rows, and its manifest says {}", file.rows)) }
}

/// Says whether the Delta table is up to date.
async fn check_delta(table: &Table, manifest: &Manifest) -> Result<bool> {
    let live = manifest.live_files();
    // Asked before and after, because a server may publish meanwhile.
    let was_published = table.has_published(&live).await?;
    let (named, stored) = (table.published_files().await?, table.list().await?);
    let present: std::collections::HashSet<_> = stored.iter().chain(live.iter().map(|file| &file.name)).collect();
    if let Some(lost) = named.iter().find(|name| !present.contains(name)) {
        return damaged(format!("names {lost}, which is missing"));
    }
    let is_current = named == live.iter().map(|file| file.name.clone()).collect();
    if !is_current && was_published && table.has_published(&live).await? {
        return damaged("names other files than the manifest does");
    }
    Ok(is_current)
}

async fn first_unreadable_version(table: &Table) -> Option<String> {
    let mut names = table.list().await.ok()?;
    names.sort();
    for name in names.into_iter().filter(|name| name.starts_with(DELTA_LOG) && name.ends_with(".json")) {
        let bytes = table.get(&name).await.ok()??;
        if serde_json::Deserializer::from_slice(&bytes).into_iter::<serde_json::Value>().any(|action| action.is_err()) {
            return Some(name);
        }
    }
    None
}

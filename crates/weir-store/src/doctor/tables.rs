//! One stream's manifest, files and Delta log.

use std::collections::BTreeSet;

use weir_core::text::counted;
use weir_core::{Error, ErrorKind, Result};

use super::{Report, finding};
use crate::TABLES_FOLDER;
use crate::log::Lane;
use crate::table::{DELTA_LOG, DataFile, MANIFEST, Manifest, Table, alive_in, read_file};

fn damaged<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Damaged, problem))
}

/// Fails only if the archive is away.
pub(super) async fn examine(table: &Table, report: &mut Report) -> Result<()> {
    let path = |name: &str| format!("{TABLES_FOLDER}/{}", table.path(name));
    let mut note = |file: String, outcome: Result<()>| match outcome {
        Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
        outcome => {
            report.damage.extend(outcome.err().map(|it| finding(file, it)));
            Ok(())
        }
    };
    report.streams += 1;
    let manifest = match stored(table, MANIFEST).await.and_then(|bytes| Manifest::decode(&bytes)) {
        Ok(manifest) => manifest,
        Err(error) => return note(path(MANIFEST), Err(error)),
    };
    note(path(MANIFEST), Lane::ALL.into_iter().try_for_each(|lane| check_offsets(&manifest, lane)))?;
    let (read, unread): (Vec<_>, Vec<_>) =
        manifest.files().partition(|file| file.archived.is_none() || table.archive().is_some());
    for file in read {
        report.files += 1;
        let place = if file.archived.is_some() { manifest.path_of(file) } else { path(&file.name) };
        note(place, check_file(table, file).await)?;
    }
    if let Some(place) = manifest.archive.as_ref().filter(|_| !unread.is_empty()) {
        let files = counted(unread.len() as u64, "archived file");
        let advice = format!("has {files}, which only --archive {} checks", place.address);
        report.notices.push(finding(path(MANIFEST), advice));
    }
    match check_delta(table, &manifest).await {
        Ok(true) => {}
        Ok(false) => report.notices.push(finding(path(DELTA_LOG), "is not up to date; a running server publishes it")),
        Err(error) => note(path(first_unreadable_version(table).await.as_deref().unwrap_or(DELTA_LOG)), Err(error))?,
    }
    Ok(())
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
    let bytes = if file.archived.is_some() { table.get_file(file).await? } else { stored(table, &file.name).await? };
    if crc32fast::hash(&bytes) != file.checksum {
        return damaged("fails its checksum");
    }
    let rows = read_file(bytes)?.map(|batch| Ok(batch?.num_rows() as u64)).sum::<Result<u64>>()?;
    if rows == file.rows { Ok(()) } else { damaged(format!("has {rows} rows, and its manifest says {}", file.rows)) }
}

/// Says whether the Delta table is up to date.
async fn check_delta(table: &Table, manifest: &Manifest) -> Result<bool> {
    let live: BTreeSet<_> = manifest.live_files().into_iter().map(|file| manifest.path_of(file)).collect();
    // Asked before and after, because a server may publish meanwhile.
    let was_published = table.has_published(manifest).await?;
    let (named, stored) = (table.published_files().await?, table.list().await?);
    let present: BTreeSet<_> = stored.iter().chain(&live).collect();
    // A version that is behind may name what the archive still has, which is not listed here.
    if let Some(lost) = named.iter().find(|name| !present.contains(name) && !name.contains("://")) {
        return damaged(format!("names {lost}, which is missing"));
    }
    let is_current = named == live;
    if !is_current && was_published && table.has_published(manifest).await? {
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

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use weir_core::{ErrorKind, Lsn, Result, StreamId};

use super::*;
use crate::disk::LocalDisk;

const SMALL: LogOptions = LogOptions { segment_bytes: 2000, reserve_bytes: 0 };

fn commit(number: i64) -> Commit {
    let rows = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![number; 4])) as _)]).unwrap();
    let part = Part { lane: Lane::Records, offsets: vec![0..1, 0..1, 0..2, 0..0], rows };
    Commit { header: CommitHeader { stream: StreamId(number), ..CommitHeader::default() }, parts: vec![part] }
}

fn open(folder: &Path) -> Result<(SegmentLog, Vec<Commit>)> {
    let mut commits = Vec::new();
    let log = SegmentLog::open(Arc::new(LocalDisk), folder, SMALL, Lsn(0), &mut |stored| {
        commits.push(stored.decode()?);
        Ok(())
    })?;
    Ok((log, commits))
}

async fn fill(log: &dyn Log, numbers: std::ops::Range<i64>) -> Vec<Lsn> {
    let mut ends = Vec::new();
    for number in numbers {
        ends.push(log.append(&commit(number)).unwrap());
        log.wait(ends[ends.len() - 1]).await.unwrap();
    }
    ends
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| !path.to_str().unwrap().ends_with(witness::SUFFIX));
    files.sort();
    files
}

#[tokio::test]
async fn commits_come_back_in_order_across_segments_restarts_and_trims() {
    let folder = tempfile::tempdir().unwrap();
    let ends = fill(&open(folder.path()).unwrap().0, 0..6).await;
    let (log, commits) = open(folder.path()).unwrap();
    assert_eq!(commits, (0..6).map(commit).collect::<Vec<_>>());
    fill(&log, 6..8).await;
    log.trim(ends[5]).unwrap();
    drop(log);
    assert_eq!(open(folder.path()).unwrap().1, [commit(6), commit(7)]);
}

#[tokio::test]
async fn a_flipped_bit_in_any_acknowledged_byte_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let end = fill(&open(folder.path()).unwrap().0, 0..5).await[4];
    let files = files(folder.path());
    let bases: Vec<u64> =
        files.iter().map(|path| path.file_stem().unwrap().to_str().unwrap().parse().unwrap()).collect();
    assert!(files.len() > 1);
    for (index, path) in files.iter().enumerate() {
        let (bytes, used) = (fs::read(path).unwrap(), bases.get(index + 1).unwrap_or(&end.0) - bases[index]);
        for at in (0..used as usize).step_by(7) {
            let mut flipped = bytes.clone();
            flipped[at] ^= 4;
            fs::write(path, flipped).unwrap();
            let error = scan(folder.path(), &mut |_| Ok(())).unwrap_err();
            assert!(
                error.kind == ErrorKind::Damaged && error.message.contains(path.to_str().unwrap()),
                "{at}: {error}"
            );
        }
        fs::write(path, bytes).unwrap();
    }
}

#[tokio::test]
async fn the_newest_segment_is_missed_unless_it_was_trimmed() {
    for commits in [1, 5] {
        let folder = tempfile::tempdir().unwrap();
        let end = fill(&open(folder.path()).unwrap().0, 0..commits).await.pop().unwrap();
        let newest = files(folder.path()).pop().unwrap();
        let bytes = fs::read(&newest).unwrap();
        fs::remove_file(&newest).unwrap();
        let error = open(folder.path()).err().unwrap();
        assert_eq!(error.message, format!("the log is damaged: {} is missing", newest.display()));

        fs::write(&newest, bytes).unwrap();
        open(folder.path()).unwrap().0.trim(end).unwrap();
        assert_eq!((files(folder.path()), open(folder.path()).unwrap().1), (vec![], vec![]));
    }
}

#[tokio::test]
async fn a_torn_last_commit_is_set_aside() {
    let folder = tempfile::tempdir().unwrap();
    let ends = fill(&open(folder.path()).unwrap().0, 0..2).await;
    let path = &files(folder.path())[0];
    fs::write(path, &fs::read(path).unwrap()[..ends[1].0 as usize - 20]).unwrap();
    let (log, commits) = open(folder.path()).unwrap();
    assert_eq!(commits, [commit(0)]);
    assert!(files(folder.path()).iter().any(|path| path.to_str().unwrap().contains("set-aside")));
    fill(&log, 2..3).await;
    drop(log);
    assert_eq!(open(folder.path()).unwrap().1, [commit(0), commit(2)]);
}

//! Damage is named, and never served.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

const TABLE: &str = ".weir/tables/default/readings";

/// A killed server's folder, with a published table, a quarantine, and three segments that no table holds.
fn used_folder() -> Project {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1), reading("b", 0, 1), reading("a", 1, 999)]);
    project.stop();
    for second in 2..5 {
        project.start();
        project.push("readings", &[reading("a", second, 1)]);
        project.kill();
    }
    project
}

fn damaged(project: &Project) -> Vec<PathBuf> {
    let report = project.run(&["doctor", "--format", "json"]).expect(1).json();
    let files = report["damage"].as_array().unwrap().iter().map(|it| it["file"].as_str().unwrap());
    files.map(|file| project.path(".weir").join(file)).collect()
}

fn last_segments(project: &Project) -> [PathBuf; 3] {
    files_under(&project.path(".weir/log"), ".log").last_chunk().unwrap().clone()
}

#[test]
fn a_sound_folder_passes_and_is_left_as_it_was() {
    let mut project = used_folder();
    let contents = || {
        let files = files_under(&project.path(".weir"), "").into_iter();
        files.map(|path| (path.metadata().unwrap().modified().unwrap(), fs::read(&path).ok(), path)).collect::<Vec<_>>()
    };
    let before = contents();
    project.run(&["doctor"]).expect(0).says("1 stream, 2 table files").says("no damage");
    assert!(before == contents());
    project.start();
    project.run(&["doctor"]).expect(0);
    project.run(&["doctor", "--data", "."]).expect(2).says("is not a Weir data folder");
}

#[test]
fn each_damaged_file_is_named() {
    let project = used_folder();
    let [first, _, last] = last_segments(&project);
    let tables = files_under(&project.path(TABLE), ".parquet");
    let version = files_under(&project.path(TABLE), "0.json").remove(0);
    let several = [(first, 100), (last, 100), (tables[1].clone(), 50), (tables[0].clone(), 50), (version, 0)];
    let manifest = [(project.path(TABLE).join("_weir/manifest.json"), 100)];
    let (catalog, format) = ([(project.path(".weir/catalog.sqlite"), 4096)], [(project.path(".weir/FORMAT"), 0)]);
    for flips in [&several[..], &manifest, &catalog, &format] {
        let flip_all = || flips.iter().for_each(|(path, at)| flip_bit(path, |_| *at));
        flip_all();
        assert_eq!(damaged(&project), flips.iter().map(|(path, _)| path.clone()).collect::<Vec<_>>());
        flip_all();
    }
    fs::remove_file(&tables[1]).unwrap();
    assert_eq!(damaged(&project), [tables[1].clone()]);
}

#[test]
fn missing_segments_are_noticed() {
    let project = used_folder();
    let [first, middle, last] = last_segments(&project);
    fs::remove_file(middle).unwrap();
    assert_eq!(damaged(&project), [first]);
    let others = files_under(&project.path(".weir/log"), ".log").into_iter().filter(|segment| *segment != last);
    others.for_each(|segment| fs::remove_file(segment).unwrap());
    project.run(&["doctor"]).expect(1).says("lacks records of default/readings");
}

#[test]
fn a_delta_log_that_was_removed_is_published_again() {
    let mut project = used_folder();
    fs::remove_dir_all(project.path(TABLE).join("_delta_log")).unwrap();
    project.run(&["doctor"]).expect(0).says("is not up to date");
    project.start();
    project.stop();
    assert_eq!(project.run(&["doctor", "--format", "json"]).expect(0).json()["notices"], json!([]));
}

#[test]
fn sql_never_serves_a_damaged_table_file() {
    let mut project = used_folder();
    let file = files_under(&project.path(TABLE), ".parquet").pop().unwrap();
    flip_bit(&file, |bytes| bytes.len() / 4);
    project.start();
    let name = file.file_name().unwrap().to_str().unwrap();
    project.run(&["sql", "select sum(value) from readings"]).expect(2).says(name).says("fails its checksum");
    assert_eq!(project.sql("select _rule from quarantine.readings"), json!([["maximum"]]));
}

//! The watched folder.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

fn source(stream: &str, settings: &str) -> String {
    format!(
        "kind: Connector\nname: logger\ntype: folder\nstream: {stream}\nsettings: {{folder: in, every: 50ms, {settings}}}\n"
    )
}

fn watching(contract: &str, source: &str) -> Project {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", contract);
    project.write("logger.yaml", source);
    fs::create_dir(project.path("in")).unwrap();
    project.start();
    project
}

fn append(project: &Project, name: &str, bytes: impl AsRef<[u8]>) {
    let file = fs::File::options().create(true).append(true).open(project.path(&format!("in/{name}")));
    file.unwrap().write_all(bytes.as_ref()).unwrap();
}

/// The events, once all that is in the folder now has been read: a newer file is read after the others.
#[track_caller]
fn read(project: &Project) -> String {
    let mark = format!("mark{}", project.count("events where what like 'mark%'"));
    project.write(&format!("in/zz-{mark}.csv"), format!("n,what\n0,{mark}\n"));
    eventually("the mark", || (project.count(&format!("events where what = '{mark}'")) == 1).then_some(()));
    let rows =
        project.sql("select concat(n, what) from events where coalesce(what, '') not like 'mark%' order by _offset");
    rows.as_array().unwrap().iter().map(|row| row[0].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_file_that_grows_rotates_and_comes_again_adds_only_its_new_complete_lines() {
    let mut project = watching(&events(), &source("events", ""));
    append(&project, "log.csv", "Exported on Monday\nn,wh");
    assert_eq!(read(&project), "");
    append(&project, "log.csv", "at\n1,a\n1,a\n2,b");
    assert_eq!(read(&project), "1a 1a");
    project.kill();
    append(&project, "log.csv", "c\n1,a\n3,\"two\n");
    project.start();
    assert_eq!(read(&project), "1a 1a 2bc 1a");

    // While the server is away, since it could otherwise list the folder in the middle of this.
    project.kill();
    append(&project, "log.csv", "lines\"\n");
    fs::rename(project.path("in/log.csv"), project.path("in/log.csv.1")).unwrap();
    append(&project, "log.csv", "n,what\n4,d\n1,a\n");
    project.start();
    let so_far = "1a 1a 2bc 1a 3two\nlines 4d 1a";
    assert_eq!(read(&project), so_far);

    // Under another name, with another title and other line ends; cut short; compressed; and cut to nothing in place.
    append(&project, "upload (2).txt", "Exported on Tuesday\r\nn,what\r\n1,a\r\n1,a\r\n2,bc\r\n");
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(b"n,what\n4,d\n1,a\n5,e\n6,cut sho").unwrap();
    project.write("in/log.csv", "");
    append(&project, "log.csv.2.gz", packer.finish().unwrap());
    assert_eq!(read(&project), format!("{so_far} 5e"));
    append(&project, "log.csv", "n,what\n6,f\n");
    project.across_restarts(|project| {
        append(project, "again.dat", "");
        fs::copy(project.path("in/log.csv.1"), project.path("in/again.dat")).unwrap();
        assert_eq!(read(project), format!("{so_far} 5e 6f"));
        assert_eq!(project.sql("select quarantined, duplicates from system.streams"), json!([[0, 0]]));
    });
}

#[test]
fn other_encodings_and_formats_grow_too() {
    let project = watching(&events(), &source("events", ""));
    let wide: Vec<u8> = "\u{feff}n;what\r\n1;é\r\n2;ü\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (json, array) = (b"{\"n\": 3}\n{\"n\": 4, \"what\": \"x\"}", b"[\n{\"n\": 5},\n {\"n\":\n 6}]");
    let files = [("a.csv", &wide[..], wide.len() - 5), ("b.log", json, 20), ("c.json", array, 18)];
    files.iter().for_each(|(name, bytes, cut)| append(&project, name, &bytes[..*cut]));
    assert_eq!(read(&project), "1é 3 5");
    files.iter().for_each(|(name, bytes, cut)| append(&project, name, &bytes[*cut..]));
    assert_eq!(read(&project), "1é 3 5 2ü 4x 6");
    for (name, last) in [("d.parquet", 8), ("e.parquet", 9)] {
        let query = json!({"query": format!("select value as n from generate_series(7, {last}) order by 1")});
        let request = project.request("POST", "/api/v1/sql").header("accept", "application/vnd.apache.parquet");
        append(&project, name, request.json(&query).send().unwrap().bytes().unwrap());
    }
    assert_eq!(read(&project), "1é 3 5 2ü 4x 6 7 8 9");
    assert_eq!(project.count("quarantine.events"), 0);
}

#[test]
fn what_cannot_be_read_is_kept_and_shown_and_blocks_nothing() {
    let project = watching(&events(), &source("events", ""));
    append(&project, "a.csv", "n,what\n1,a\nx,b\n2,\"stray\n3,c\n4,unended");
    append(&project, "b.csv", "Zahl,Was\n5,e\n");
    let rejected = "select _source, _row, _raw from quarantine.events order by 1, 2";
    let expected = json!([["a.csv", 2, "x,b"], ["a.csv", 3, "2,\"stray"], ["b.csv", 1, "Zahl,Was\n5,e\n"]]);
    eventually("the quarantine", || (project.sql(rejected) == expected).then_some(()));
    assert_eq!(read(&project), "1a 3c");
    let status = project.connector_when("logger", |it| it["lag"] == 2 && it["last_error"].is_string());
    assert!(status["last_error"].as_str().unwrap().contains("a.csv: its last line has no line end"), "{status}");

    let german = events().replace("name: n,", "name: n, physicalName: Zahl,").replace("1.0.0", "2.0.0");
    project.apply(&german).expect(0);
    eventually("the file", || (project.count("events where n = 5") == 1).then_some(()));
    project.write("logger.yaml", source("events", "finished_after: 100ms"));
    project.apply(&german).expect(0);
    project.connector_when("logger", |it| it["state"] == "ok" && it["lag"] == 0 && it["last_error"].is_null());
    assert_eq!(project.run(&["replay", "events", "--format", "json"]).json()["released"], 0);
    assert_eq!(read(&project), "1a 3c 5 4unended");
}

#[test]
fn a_mapping_takes_a_field_from_the_path_and_a_preview_stores_nothing() {
    let mapping = "mapping: {format: csv, fields: {n: count, what: {topic: 0}}}\n";
    let project = Project::serving(&[&events()]);
    project.write("in/north/day.csv", "count\n1\n2\n");
    project.write("in/south/day.csv", "count\n1\n2\n");
    project.write("logger.yaml", source("events", "files: '*/*.csv'") + mapping);
    project.run(&["connectors", "test", "logger.yaml", "--count", "2"]).expect(0).says("accepted");
    assert_eq!(project.count("events"), 0);
    project.run(&["apply", "."]).expect(0);
    let expected = json!([["north", 3], ["south", 3]]);
    eventually("both", || {
        (project.sql("select what, sum(n) from events group by 1 order by 1") == expected).then_some(())
    });
}

#[test]
fn an_editor_reads_only_granted_folders() {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", events());
    project.write("granted/in/own.csv", "n,what\n1,own\n");
    project.write("private/other.csv", "n,what\n2,other\n");
    for (link, target) in
        [("granted/in/link.csv", "private/other.csv"), ("granted/in/sub", "private"), ("granted/out", "private")]
    {
        std::os::unix::fs::symlink(project.path(target), project.path(link)).unwrap();
    }
    project.start_with(&["serve", ".", "--grant-folder", "granted"]);
    let editor = project.run(&["token", "create", "--role", "editor"]).out.trim().to_owned();
    let apply = |folder: &str| {
        project.write(
            "logger.yaml",
            source("events", "files: '**/*'").replace("folder: in", &format!("folder: '{folder}'")),
        );
        project.run(&["apply", "logger.yaml", "--token", &editor])
    };
    for outside in ["../private", "out", project.path("private").to_str().unwrap()] {
        assert_ne!(apply(outside).says("not granted").status, 0);
    }
    apply("in").expect(0);
    project.connector_when("logger", |it| it["state"] == "ok" && it["lag"] == 0);
    assert_eq!(project.sql("select what from events"), json!([["own"]]));
}

#[test]
fn files_get_the_verdict_of_a_push() {
    same_verdict_as_push(|project, records| {
        let line = |it: &Value| format!("{},{},{}\n", it["device"], it["at"], it["value"]);
        project.write("in/all.csv", "device,at,value\n");
        project.write("logger.yaml", source("readings", ""));
        project.run(&["apply", "."]).expect(0);
        for piece in records.iter().map(line).collect::<String>().as_bytes().chunks(777) {
            append(project, "all.csv", piece);
            std::thread::sleep(std::time::Duration::from_millis(60));
        }
    });
}

#[test]
fn nothing_is_lost_or_doubled_when_the_server_is_killed_and_the_logger_starts_anew() {
    const LINES: u64 = 60_000;
    let keyed = events().replace("name: n,", "name: n, primaryKey: true,");
    for contract in [events(), keyed] {
        let mut project = watching(&contract, &source("events", ""));
        let folder = project.path("in");
        let logger = std::thread::spawn(move || {
            for part in 0..6 {
                let lines: String =
                    (part * LINES / 6..(part + 1) * LINES / 6).map(|n| format!("{n},reading\n")).collect();
                let mut file = fs::File::create(folder.join("log.csv")).unwrap();
                for piece in format!("n,what\n{lines}").as_bytes().chunks(4096) {
                    file.write_all(piece).unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(15));
                }
                fs::rename(folder.join("log.csv"), folder.join(format!("log.csv.{part}"))).unwrap();
            }
        });
        for (rows, end) in [(3000, Project::kill as fn(&mut _)), (15_000, Project::stop), (30_000, Project::kill)] {
            eventually("some load", || (project.count("events") >= rows).then_some(()));
            end(&mut project);
            project.start();
        }
        logger.join().unwrap();
        eventually("all lines", || (project.count("(select distinct n from events)") == LINES).then_some(()));
        project.connector_when("logger", |it| it["lag"] == 0);
        assert_eq!(project.sql("select received, accepted from system.streams"), json!([[LINES, LINES]]));
    }
}

#[test]
fn a_file_that_is_moved_to_a_folder_below_adds_nothing() {
    let project = watching(&events(), &source("events", "files: '**/*'"));
    append(&project, "a.csv", "n,what\n1,a\n");
    assert_eq!(read(&project), "1a");
    fs::create_dir(project.path("in/old")).unwrap();
    fs::rename(project.path("in/a.csv"), project.path("in/old/a.csv")).unwrap();
    assert_eq!(read(&project), "1a");
}

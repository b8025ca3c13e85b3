//! Old data in a real S3 server, SeaweedFS.

use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::relay::{Line, Relay};
use crate::support::*;
use crate::{python, setting};

const SETTINGS: &str = "time: at, series: [device], archiveAfter: 30d";
const KEY: [&str; 2] =
    ["{name: device, logicalType: string, primaryKey: true}", "{name: at, logicalType: timestamp, primaryKey: true}"];
const SUMS: &str = "select count(*), sum(cast(value as bigint)) from readings";
const READ_DELTA: &str = "
import json, os, sys, deltalake, pyarrow.fs, pyarrow.parquet
s3 = pyarrow.fs.S3FileSystem(endpoint_override=os.environ['WEIR_S3_ENDPOINT'], region='us-east-1',
    access_key=os.environ['WEIR_S3_KEY'], secret_key=os.environ['WEIR_S3_SECRET'])
def read(path):
    if path.startswith('s3://'):
        return pyarrow.parquet.read_table(path[5:], filesystem=s3)
    return pyarrow.parquet.read_table(os.path.join(sys.argv[1], path))
paths = pyarrow.table(deltalake.DeltaTable(sys.argv[1]).get_add_actions())['path'].to_pylist()
values = [int(value) for path in paths for value in read(path)['value'].to_pylist()]
print(json.dumps([[len(values), sum(values)]]), flush=True)
os._exit(0)  # Arrow's threads can abort the interpreter as it shuts down.
";

fn readings_of(version: &str, settings: &str, value_type: &str) -> String {
    contract("readings", version, settings, &[KEY[0], KEY[1], &format!("{{name: value, logicalType: {value_type}}}")])
}

fn aged(days: i64, device: &str, value: u32) -> Value {
    static START: LazyLock<DateTime<Utc>> = LazyLock::new(|| Utc::now().trunc_subsecs(0));
    json!({"device": device, "at": *START - TimeDelta::days(days), "value": value})
}

/// Straight to the bucket `private`.
fn s3(method: &str, path: &str, arguments: &[&str]) -> String {
    let user = format!("{}:{}", setting("WEIR_S3_KEY"), setting("WEIR_S3_SECRET"));
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &user]);
    curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--request", method]).args(arguments);
    run(curl.arg(format!("{}/private{path}", setting("WEIR_S3_ENDPOINT"))), b"").expect(0).out
}

struct Site {
    project: Project,
    relay: Relay,
    prefix: String,
}

impl Site {
    fn new(contract: &str) -> Self {
        let (mut project, relay) = (Project::new(), Relay::to(&setting("WEIR_S3_ENDPOINT")));
        project.write("c0.odcs.yaml", contract);
        project.environment = vec![
            ("AWS_ENDPOINT_URL", relay.url.clone()),
            ("AWS_ACCESS_KEY_ID", setting("WEIR_S3_KEY")),
            ("AWS_SECRET_ACCESS_KEY", setting("WEIR_S3_SECRET")),
        ];
        let prefix = project.path("x").parent().unwrap().file_name().unwrap().to_str().unwrap().replace('.', "");
        let mut site = Self { project, relay, prefix };
        site.start();
        site
    }

    fn address(&self) -> String {
        format!("s3://private/{}", self.prefix)
    }

    fn start(&mut self) {
        let address = self.address();
        self.project.start_with(&[
            "serve",
            ".",
            "--flush-every",
            "50ms",
            "--keep-old-files",
            "1s",
            "--archive",
            &address,
        ]);
    }

    fn restart(&mut self) {
        self.project.kill();
        self.start();
    }

    /// As a file of their own.
    fn store(&self, records: &[Value]) {
        assert_eq!(counts(&self.project.push("readings", records)), [records.len() as u64, 0, 0]);
        self.flushed();
    }

    fn flushed(&self) {
        let unflushed = || self.project.sql("select unflushed from system.streams");
        eventually("a flush", || (unflushed() == json!([[0]])).then_some(()));
    }

    fn objects(&self) -> Vec<String> {
        let listing = s3("GET", &format!("?list-type=2&prefix={}", self.prefix), &[]);
        let keys = listing.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0.to_owned());
        keys.filter(|key| key.ends_with(".parquet")).collect()
    }

    fn local_files(&self) -> usize {
        let files = files_under(&self.project.path(".weir/tables"), ".parquet");
        let paths = files.iter().map(|path| path.to_str().unwrap());
        paths.filter(|path| path.contains("/default/readings") && !path.contains("_weir")).count()
    }

    fn settles_at(&self, local: usize, archived: usize) {
        let is_settled = || (self.local_files(), self.objects().len()) == (local, archived);
        eventually(&format!("{local} local and {archived} archived files"), || is_settled().then_some(()));
    }

    /// In SQL, and soon for a reader of the Delta table.
    #[track_caller]
    fn holds(&self, rows: u32, sum: u32) {
        assert_eq!(self.project.sql(SUMS), json!([[rows, sum]]));
        let table = self.project.path(".weir/tables/default/readings");
        eventually("the Delta table", || (!self.doctor().expect(0).out.contains("not up to date")).then_some(()));
        assert_eq!(python(READ_DELTA, &[table.to_str().unwrap()]), json!([[rows, sum]]));
    }

    fn doctor(&self) -> Ran {
        self.project.run(&["doctor", "--archive", &self.address()])
    }

    fn ask(&self, query: &str) -> (u16, Value) {
        answer(self.project.request("POST", "/api/v1/sql").json(&json!({"query": query})))
    }

    fn offer(&self, record: Value) -> (u16, Value) {
        answer(self.project.push_request("readings", "application/json").json(&record))
    }
}

/// Two old files in the archive, and a young one that stays.
fn with_old_readings() -> Site {
    let site = Site::new(&readings_of("1.0.0", SETTINGS, "integer"));
    site.store(&[aged(200, "b", 1), aged(200, "a", 2)]);
    site.store(&[aged(100, "a", 4), aged(99, "c", 8)]);
    site.store(&[aged(31, "a", 16), aged(1, "a", 32)]);
    site.settles_at(1, 2);
    site
}

#[test]
fn archived_rows_are_read_deduplicated_retracted_migrated_expired_and_deleted() {
    let mut site = with_old_readings();
    site.restart();
    site.holds(6, 63);
    let newest = "select device, last_value(value order by at) from readings group by 1 order by 1";
    assert_eq!(site.project.sql(newest), json!([["a", 32], ["b", 1], ["c", 8]]));
    let tail = site.project.run(&["tail", "readings", "--from", "0", "--no-follow"]).expect(0).out;
    let values: Vec<_> =
        tail.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["value"].clone()).collect();
    assert_eq!(values, [1, 2, 4, 8, 16, 32]);
    assert_eq!(counts(&site.project.push("readings", &[aged(200, "a", 2), aged(99, "c", 9)])), [0, 1, 1]);
    site.project.run(&["doctor"]).expect(0).says("2 archived files");

    let retract = json!({"where": "value = 4", "reason": "wrong"});
    let (_, reply) = answer(site.project.request("POST", "/api/v1/streams/readings/retract").json(&retract));
    assert_eq!(reply["retracted"], 1, "{reply}");
    // The purged copy and the record of the retraction are old too.
    site.settles_at(1, 4);
    site.holds(5, 59);

    let before = site.objects();
    site.project.apply(&readings_of("2.0.0", SETTINGS, "string")).expect(0);
    eventually("the old generation to go", || site.objects().iter().all(|it| !before.contains(it)).then_some(()));
    site.settles_at(1, 4);
    site.holds(5, 59);
    assert_eq!(site.project.sql("select value from readings where device = 'b'"), json!([["1"]]));
    assert_eq!(site.project.count("history.readings"), 7);

    site.project.apply(&readings_of("3.0.0", &format!("{SETTINGS}, retention: 150d"), "string")).expect(0);
    site.settles_at(1, 3);
    site.holds(3, 56);

    site.relay.set(Line::Cut);
    site.project.run(&["delete", "readings", "--yes"]).expect(0);
    site.project.kill();
    site.relay.set(Line::Open);
    site.start();
    site.settles_at(0, 0);
    eventually("the folder to go", || (!site.project.path(".weir/tables/default/readings").exists()).then_some(()));
}

#[test]
fn a_query_fetches_only_what_it_needs() {
    let mut site = Site::new(&readings_of("1.0.0", SETTINGS, "integer"));
    let noise = |row: u64| row.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(row) >> 2;
    let line = |row: u64| format!("d{:03},{},{}\n", row % 100, time(row as u32 / 100), noise(row));
    let body = format!("device,at,value\n{}", (0..300_000).map(line).collect::<String>());
    assert_eq!(answer(site.project.push_request("readings", "text/csv").body(body)).0, 200);
    site.settles_at(0, 1);
    // With the usual pause between chores, and once the monitor has read it, so that only the queries are counted.
    site.project.stop();
    site.project.start_with(&["serve", ".", "--archive", &site.address()]);
    site.project.status_when_current();
    let cost = |query: &str, expected: Value| site.relay.bytes_for(|| assert_eq!(site.project.sql(query), expected));

    let one_device = "select count(*), max(value) from readings where device = 'd042'";
    let part = cost(one_device, json!([[3000, (42..300_000).step_by(100).map(noise).max()]]));
    let latest = cost("select count(*) from (select device, max(at) from readings group by 1)", json!([[100]]));
    let whole = cost("select max(value) from readings where value > 0", json!([[(0..300_000).map(noise).max()]]));
    let others = cost("select count(*) from readings where at > now()", json!([[0]]));
    assert!(whole > 2_000_000 && part < whole * 2 / 3 && latest < whole / 4, "{part} and {latest} of {whole}");
    assert!(others < 2000, "{others}");
}

#[test]
fn an_archive_that_is_away_stops_only_what_needs_it() {
    let mut site = with_old_readings();
    let recent = "readings where at > now() - interval '40 days'";
    for (line, round) in [(Line::Cut, 0), (Line::Silent, 1)] {
        site.relay.set(line);
        site.restart();
        let (status, problem) = site.ask(SUMS);
        assert_eq!(status, 503, "{problem}");
        assert!(
            problem["detail"].as_str().unwrap().contains(&format!("the archive {} cannot be used", site.address()))
        );

        let start = Instant::now();
        assert_eq!(site.offer(aged(200, "a", 2)).0, 503);
        site.store(&[aged(0, &format!("new {round}"), 0)]);
        site.store(&[aged(300 + round, "late", 0)]);
        assert_eq!(site.project.count(recent), 3 + round as u64);
        assert!(start.elapsed() < Duration::from_secs(9), "something waited for the archive");
        site.doctor().expect(2).says("cannot be used");

        site.relay.set(Line::Open);
        eventually("the archive to be back", || (site.ask(SUMS).0 == 200).then_some(()));
        site.settles_at(2 + round as usize, 3 + round as usize);
    }

    // The catalog takes a contract that needs every file rewritten.
    site.relay.set(Line::Cut);
    site.project.apply(&readings_of("2.0.0", SETTINGS, "string")).expect(2).says("cannot be used");
    site.restart();
    assert_eq!((site.project.count(recent), site.offer(aged(0, "z", 64)).0), (4, 503));
    site.relay.set(Line::Open);
    eventually("the stream to catch up", || (site.offer(aged(0, "z", 64)).0 == 200).then_some(()));
    site.flushed();
    site.holds(11, 127);
}

#[test]
fn keys_with_no_time_and_current_rows_need_no_archive() {
    let properties = [KEY[0], "{name: at, logicalType: timestamp}", "{name: value, logicalType: integer}"];
    let mut site = Site::new(&contract("readings", "1.0.0", "mode: upsert, archiveAfter: 1s", &properties));
    site.store(&[aged(9, "a", 1), aged(9, "b", 2)]);
    site.store(&[aged(9, "a", 4)]);
    site.settles_at(2, 1);
    site.relay.set(Line::Cut);
    site.restart();
    assert_eq!(counts(&site.project.push("readings", &[aged(9, "b", 2), aged(9, "c", 8)])), [1, 0, 1]);
    assert_eq!(site.project.sql(SUMS), json!([[3, 14]]));
    assert_eq!(site.ask("select sum(value) from history.readings").0, 503);
}

#[test]
fn a_start_needs_the_same_archive_or_a_whole_copy() {
    let mut site = with_old_readings();
    site.project.stop();
    let refusal = |site: &Site, archive: &[&str]| {
        site.project.run(&[&["serve", ".", "--listen", "127.0.0.1:0"], archive].concat()).expect(2)
    };
    let (first, objects) = (site.address(), site.objects());
    refusal(&site, &[]).says(&format!("start with --archive {first}"));
    refusal(&site, &["--archive", "/mnt/old"]).says("s3://bucket");

    let old_prefix = site.prefix.clone();
    site.prefix = format!("copy/{old_prefix}");
    for key in &objects {
        refusal(&site, &["--archive", &site.address()]).says("lacks").says(&first);
        s3("PUT", &format!("/copy/{key}"), &["--header", &format!("x-amz-copy-source: /private/{key}")]);
    }
    objects.iter().for_each(|key| _ = s3("DELETE", &format!("/{key}"), &[]));
    site.start();
    let manifest = || site.project.read(".weir/tables/default/readings/_weir/manifest.json");
    eventually("the new address", || manifest().contains(&site.address()).then_some(()));
    site.holds(6, 63);

    s3("PUT", &format!("/copy/{}", objects[0]), &["--data", &"x".repeat(20_000)]);
    s3("DELETE", &format!("/copy/{}", objects[1]), &[]);
    site.doctor().expect(1).says("fails its checksum").says("is missing");
    site.restart();
    assert_eq!(site.ask(SUMS).0, 500);
}

#[test]
fn a_backup_needs_no_archive_and_its_server_shares_one_safely() {
    let site = with_old_readings();
    site.project.run(&["backup", "all.tar"]).expect(0);
    let mut restored = Project::new();
    restored.run(&["restore", site.project.path("all.tar").to_str().unwrap()]).expect(0);
    restored.start();
    assert_eq!(restored.sql(SUMS), json!([[6, 63]]));
    restored.stop();

    restored.environment = site.project.environment.clone();
    restored.start_with(&["serve", "--keep-old-files", "1s", "--archive", &site.address()]);
    site.settles_at(1, 4);
    restored.run(&["delete", "readings", "--yes"]).expect(0);
    site.settles_at(1, 2);
    site.holds(6, 63);
}

#[test]
fn killed_while_archiving_it_loses_nothing_and_leaves_nothing() {
    let mut site = Site::new(&readings_of("1.0.0", "time: at, series: [device], archiveAfter: 1s", "integer"));
    for round in 0..40 {
        site.project.push("readings", &[aged(500 - round, "a", 1), aged(500 - round, "b", 2)]);
        std::thread::sleep(Duration::from_millis(round as u64 * 37 % 300));
        site.restart();
        assert_eq!(site.project.sql(SUMS), json!([[2 * (round + 1), 3 * (round + 1)]]));
    }
    assert!(site.project.read("server.log").contains("moved files to the archive"));
    site.flushed();
    let named = || site.project.read(".weir/tables/default/readings/_weir/manifest.json").matches("part-").count();
    eventually("every file to move", || (site.local_files() == 0 && site.objects().len() == named()).then_some(()));
    site.holds(80, 120);
}

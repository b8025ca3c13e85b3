//! What the tests of Kafka and of change capture share.

use std::process::Command;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::in_repository;
use crate::support::*;

/// A server for one test alone, which may restart it.
pub struct OwnService {
    name: &'static str,
    exports: String,
}

impl OwnService {
    pub fn start(name: &'static str) -> Self {
        let mut command = Command::new(in_repository("scripts/services"));
        Self { name, exports: run(command.args(["start", name]).env_remove("WEIR_POSTGRES_PORT"), b"").expect(0).out }
    }

    pub fn setting(&self, name: &str) -> &str {
        self.exports.lines().find_map(|line| line.strip_prefix(&format!("export {name}="))).unwrap()
    }

    fn tell(&self, arguments: &[&str]) -> Ran {
        let mut command = Command::new(in_repository("scripts/services"));
        run(command.args(arguments).env("WEIR_SERVICES", self.setting("WEIR_SERVICES")), b"")
    }

    pub fn crash_and_restart(&self) {
        self.tell(&["restart", self.name]).expect(0);
    }
}

impl Drop for OwnService {
    fn drop(&mut self) {
        self.tell(&["stop"]);
    }
}

impl Project {
    /// `settings` is the inside of a YAML mapping, and `more` is further lines.
    pub fn reading_from(&self, name: &str, type_name: &str, stream: &str, settings: &str, more: &str) {
        let head = format!("kind: Connector\nname: {name}\ntype: {type_name}\nstream: {stream}");
        self.write(&format!("connectors/{name}.yaml"), format!("{head}\nsettings: {{{settings}}}\n{more}"));
    }

    /// Accepted, quarantined and duplicates, once at least so many have been received.
    pub fn counts_after(&self, stream: &str, received: u64) -> [u64; 3] {
        eventually(&format!("{received} records in {stream}"), || {
            let counts = counts(&answer(self.request("GET", &format!("/api/v1/streams/{stream}"))).1["info"]);
            (counts.iter().sum::<u64>() >= received).then_some(counts)
        })
    }

    #[track_caller]
    pub fn await_rows(&self, query: &str, expected: Value) {
        let mut tries = 0;
        eventually(query, || {
            let rows = self.sql(query);
            tries += 1;
            assert!(rows == expected || tries < 1000, "{query}\n gives {rows:.2000}\n not {expected:.2000}");
            (rows == expected).then_some(())
        })
    }

    pub fn await_error(&self, connector: &str, text: &str) {
        self.connector_when(connector, |it| it["last_error"].as_str().is_some_and(|error| error.contains(text)));
    }
}

/// Few keys and values, so that repeats, conflicts and corrected resends are all common.
pub fn dirty_readings() -> Vec<Value> {
    let (mut random, values) = (StdRng::seed_from_u64(1), json!(["1", "1", "2.5", "999", null, "n/a"]));
    let mut record = |_| {
        let device = ["a", "b", "c, \"d\"", "e\nf"].choose(&mut random).unwrap();
        reading(device, random.random_range(0..8), values[random.random_range(0..6)].clone())
    };
    (0..150).map(&mut record).collect()
}

/// The stream `readings` must come to hold what it would if the records were pushed.
pub fn assert_verdicts_as_pushed(project: &Project, contract: &str, records: &[Value]) {
    let pushed = Project::serving(&[contract]);
    let expected = counts(&pushed.push("readings", records));
    assert!(expected.iter().all(|count| *count > 0));
    assert_eq!(project.counts_after("readings", records.len() as u64), expected);
    for query in [
        "select device, at, value, _op from history.readings order by _partition, _offset",
        "select distinct _series, _time, _rule from quarantine.readings order by 1, 2, 3",
    ] {
        assert_eq!(project.sql(query), pushed.sql(query));
    }
}

//! Compares another way in with HTTP push.

use rand::prelude::*;
use serde_json::{Value, json};

use super::{Project, contract, eventually, reading, readings};

/// `send` brings the records into the stream `readings`, in order. Repeats, conflicts and broken rules are all common.
pub fn same_verdict_as_push(send: impl FnOnce(&Project, &[Value])) {
    let (values, mut random) = ([json!(1), json!(1), json!(2.5), json!(999), json!("n/a")], StdRng::seed_from_u64(1));
    let mut record = |_| {
        let (device, value) = (["a", "b", "c"].choose(&mut random).unwrap(), values.choose(&mut random).unwrap());
        reading(device, random.random_range(0..12), value.clone())
    };
    let records: Vec<_> = (0..150).map(&mut record).collect();
    let text = readings("1.0.0", 100);
    let project = Project::serving(&[&text, &text.replace("readings", "pushed")]);
    project.push("pushed", &records);
    send(&project, &records);
    let counts = |stream| {
        project.sql(&format!(
            "select received, accepted, quarantined, duplicates from system.streams where name = '{stream}'"
        ))
    };
    eventually("all records", || (counts("readings")[0][0].as_u64()? >= 150).then_some(()));
    assert_eq!(counts("readings"), counts("pushed"));
    assert!(counts("pushed")[0].as_array().unwrap().iter().all(|count| count.as_u64() > Some(10)));
    for query in [
        "select device, at, value from {} order by 1, 2",
        "select distinct _series, _time, _rules from quarantine.{} order by 1, 2, 3",
    ] {
        assert_eq!(project.sql(&query.replace("{}", "readings")), project.sql(&query.replace("{}", "pushed")));
    }
}

/// A stream with no key.
pub fn events() -> String {
    contract("events", "1.0.0", "", &["{name: n, logicalType: integer}", "{name: what, logicalType: string}"])
}

//! The graph, traces and the catalog, on the real binary.

mod catalog;
mod graph;
mod outside_jobs;
mod tracing;

use serde_json::{Value, json};

use crate::pipelines::pipeline;
use crate::support::*;

fn devices() -> String {
    let key = "{name: id, logicalType: string, primaryKey: true}";
    let properties = [key, "{name: room, logicalType: string}", "{name: scale, logicalType: number}"];
    contract("devices", "1.0.0", "mode: upsert, stage: curated", &properties) + "team: {name: fitters}\n"
}

/// Readings are scaled by their devices, and averaged by room for an alert.
fn plant() -> Vec<String> {
    let scaled =
        "select r.device, r.at, r.value * d.scale as scaled, d.room from readings r join devices d on r.device = d.id";
    let rooms = "select room, date_bin(interval '1 minute', at) as minute, avg(scaled) as mean, count(*) as n \
                 from scaled group by 1, 2";
    vec![
        readings("1.0.0", 100),
        devices(),
        pipeline("scaled", scaled, "owner: data"),
        pipeline("rooms", rooms, "owner: care\noutput: {alert: {when: mean > 50, by: [room]}}"),
    ]
}

impl Project {
    /// Runs a command with `--format json`.
    #[track_caller]
    fn shown(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--format", "json"]].concat()).expect(0).json()
    }

    fn add_devices(&self) {
        self.push(
            "devices",
            &[json!({"id": "a", "room": "hall", "scale": 2}), json!({"id": "b", "room": "yard", "scale": 1})],
        );
    }
}

fn each(list: &Value, member: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[member].clone()).collect()
}

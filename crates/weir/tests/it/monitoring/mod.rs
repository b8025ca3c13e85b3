//! Sensor tests, scores and incidents on the real binary.

mod demo;
mod flags;
mod incidents;
mod windows;

use serde_json::{Value, json};

use crate::support::*;

/// A stream `readings` of `device`, `at` and `value`, which the team `care` owns. `quality` stands on `value`.
pub fn watched(settings: &str, quality: &[&str], more: &[&str]) -> String {
    let value = format!(
        "{{name: value, logicalType: number, logicalTypeOptions: {{maximum: 1000}}, quality: [{}]}}",
        quality.join(", ")
    );
    let own = [
        "{name: device, logicalType: string, primaryKey: true}",
        "{name: at, logicalType: timestamp, primaryKey: true}",
        &value,
    ];
    contract("readings", "1.0.0", &format!("time: at, series: [device], {settings}"), &[&own, more].concat())
        + "team: {name: care}\n"
}

pub fn sensor_test(implementation: &str) -> String {
    format!("{{type: custom, engine: weir, implementation: {{{implementation}}}}}")
}

/// Near 20, and never the same twice in a row.
pub fn wobble(n: u32) -> f64 {
    20.0 + f64::from(n.wrapping_mul(2_654_435_761) % 1000) / 1000.0
}

pub fn reading_now(device: &str, value: f64) -> Value {
    json!({"device": device, "at": chrono::Utc::now().to_rfc3339(), "value": value})
}

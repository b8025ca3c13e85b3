//! Partners: what their tokens reach, their receipts, and their deadlines.

mod deadlines;
mod isolation;
mod receipts;
mod tokens;

use serde_json::{Value, json};

use crate::support::*;

/// Sales of several tills, each with its own numbers.
pub fn sales(version: &str, settings: &str) -> String {
    let properties = [
        "{name: till, logicalType: string, primaryKey: true}",
        "{name: n, logicalType: integer, primaryKey: true}",
        "{name: total, logicalType: number, logicalTypeOptions: {minimum: 0}}",
    ];
    contract("sales", version, settings, &properties)
}

pub fn sale(till: &str, n: u32, total: i32) -> Value {
    json!({"till": till, "n": n, "total": total})
}

pub fn partner(project: &Project, name: &str, stream: &str) -> String {
    project.run(&["token", "create", "--partner", name, "--stream", stream]).expect(0).out.trim().to_owned()
}

fn delivery(project: &Project, token: &str, records: &[Value]) -> reqwest::blocking::RequestBuilder {
    project.request_as(token, "POST", "/api/v1/streams/sales/records").json(&records)
}

#[track_caller]
fn deliver(project: &Project, token: &str, records: &[Value]) -> Value {
    let (status, reply) = answer(delivery(project, token, records));
    assert!(matches!(status, 200 | 422), "{status}: {reply}");
    reply
}

fn get(project: &Project, token: &str, path: &str) -> (u16, Value) {
    answer(project.request_as(token, "GET", &format!("/api/v1/streams/{path}")))
}

//! The demo's plant: the devices in its project, each reporting every few seconds, with faults planted.
//!
//! A reading depends only on the seed, the device and the time, so a restart sends duplicates and not conflicts.

use std::f64::consts::TAU;
use std::path::Path;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_core::clock::{self, MICROS_PER_SECOND};
use weir_core::{Context, ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::client::Client;

const PERIOD_SECONDS: i64 = 5;
const BACKLOG_SECONDS: i64 = 3600;
/// A machine warms up and cools down once in this time.
const CYCLE_SECONDS: f64 = 900.0;

#[derive(Deserialize)]
struct Device {
    device_id: String,
    metric: String,
    unit: String,
    nominal: f64,
}

/// Sends the master data and the last hour, calls `on_started`, then keeps up with the clock until the server stops.
pub fn run(client: &Client, project: &Path, seed: u64, on_started: impl FnOnce()) -> Result<()> {
    let master_data = std::fs::read_to_string(project.join("devices.jsonl")).context("reading the devices")?;
    let devices = master_data
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Device>, _>>()
        .context("reading the devices")?;
    let send = |stream: &str, lines: String| {
        let request = client.request(Method::POST, &["streams", stream, "records"]);
        client.send(request.header("content-type", "application/x-ndjson").body(lines)).map(drop)
    };
    send("devices", master_data)?;

    let tick_now = || clock::now_micros() / MICROS_PER_SECOND / PERIOD_SECONDS;
    let (mut next, mut on_started) = (tick_now() - BACKLOG_SECONDS / PERIOD_SECONDS, Some(on_started));
    loop {
        let ticks = next..tick_now() + 1;
        let readings =
            ticks.clone().flat_map(|tick| devices.iter().flat_map(move |device| readings(device, tick, seed)));
        let lines: String = readings.map(|reading| format!("{reading}\n")).collect();
        match if lines.is_empty() { Ok(()) } else { send("readings", lines) } {
            Ok(()) => next = next.max(ticks.end),
            Err(error) if error.kind == ErrorKind::Overloaded => {}
            Err(error) => return Err(error),
        }
        on_started.take().into_iter().for_each(|started| started());
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// What the device sends at one tick: mostly one good reading.
fn readings(device: &Device, tick: i64, seed: u64) -> Vec<Value> {
    let draw = |purpose: &str, tick: i64| {
        let bits = xxh3_64_with_seed(format!("{purpose} {} {tick}", device.device_id).as_bytes(), seed);
        (bits >> 11) as f64 / (1_u64 << 53) as f64
    };
    let seconds = tick * PERIOD_SECONDS;
    let swing = (TAU * (seconds as f64 / CYCLE_SECONDS + draw("phase", 0))).sin();
    let value = device.nominal * (1.0 + 0.08 * swing + 0.02 * (draw("noise", tick) - 0.5));
    let mut reading = json!({
        "device_id": device.device_id,
        "observed_at": clock::to_rfc3339(seconds * MICROS_PER_SECOND),
        "metric": device.metric,
        "value": (value * 100.0).round() / 100.0,
        "unit": device.unit,
    });
    match (draw("fault", tick) * 1000.0) as u32 {
        0..2 => reading["value"] = Value::Null,
        2..4 => reading["value"] = json!(-999),
        4 => reading["value"] = json!("ERR"),
        5 => reading["unit"] = json!("degF"),
        6 => reading["device_id"] = json!(format!("{}-spare", device.device_id)),
        7..12 => return vec![reading.clone(), reading],
        12..15 => return Vec::new(),
        _ => {}
    }
    vec![reading]
}

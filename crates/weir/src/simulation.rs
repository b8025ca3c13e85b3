//! The demo's plant: the devices in its project, each reporting every few seconds, with faults planted, and the
//! machines that they sit on, which make parts and wear out.
//!
//! A reading depends only on the seed, the device and the time, so a restart sends duplicates and not conflicts.

use std::f64::consts::TAU;
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use weir_core::clock::{self, MICROS_PER_SECOND};
use weir_core::{Context, ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::client::Client;

const PERIOD_SECONDS: i64 = 5;
const BACKLOG_SECONDS: i64 = 3600;
/// A machine warms up and cools down once in this time.
const CYCLE_SECONDS: f64 = 900.0;
/// A part goes into each machine at every so many ticks, and is out before the next.
const TICKS_PER_PART: i64 = 3;
/// A machine that wears is serviced this often.
const SERVICE_SECONDS: i64 = 600;

#[derive(Deserialize)]
struct Device {
    device_id: String,
    machine: String,
    metric: String,
    unit: String,
    nominal: f64,
}

#[derive(Deserialize)]
struct Machine {
    machine: String,
    cycle_seconds: f64,
}

fn send(client: &Client, stream: &str, records: impl Iterator<Item = impl Display>) -> Result<()> {
    let lines: String = records.map(|record| format!("{record}\n")).collect();
    if lines.is_empty() {
        return Ok(());
    }
    let request = client.request(Method::POST, &["streams", stream, "records"]);
    client.send(request.header("content-type", "application/x-ndjson").body(lines)).map(drop)
}

fn send_master_data<T: DeserializeOwned>(client: &Client, project: &Path, stream: &str) -> Result<Vec<T>> {
    let doing = format!("reading the {stream}");
    let text = std::fs::read_to_string(project.join(format!("{stream}.jsonl"))).context(&doing)?;
    send(client, stream, text.lines())?;
    text.lines().map(|line| serde_json::from_str(line).context(&doing)).collect()
}

/// Sends the master data and the last hour, calls `on_started`, then keeps up with the clock until the server stops.
pub fn run(client: &Client, project: &Path, seed: u64, on_started: impl FnOnce()) -> Result<()> {
    let devices: Vec<Device> = send_master_data(client, project, "devices")?;
    let machines: Vec<Machine> = send_master_data(client, project, "machines")?;
    let send_ticks = |ticks: std::ops::Range<i64>| {
        let readings =
            ticks.clone().flat_map(|tick| devices.iter().flat_map(move |device| readings(device, tick, seed)));
        send(client, "readings", readings)?;
        let numbers = ticks.filter(|tick| tick % TICKS_PER_PART == 0).map(|tick| tick / TICKS_PER_PART);
        let parts = numbers.flat_map(|part| machines.iter().map(move |machine| (machine, part)));
        send(client, "part_inputs", parts.clone().map(|(machine, part)| part_event(machine, part, 0.0)))?;
        let outputs =
            parts.map(|(machine, part)| part_event(machine, part - 1, cycle_seconds(machine, part - 1, seed)));
        send(client, "part_outputs", outputs)
    };

    let tick_now = || clock::now_micros() / MICROS_PER_SECOND / PERIOD_SECONDS;
    let (mut next, mut on_started) = (tick_now() - BACKLOG_SECONDS / PERIOD_SECONDS, Some(on_started));
    loop {
        let ticks = next..tick_now() + 1;
        match send_ticks(ticks.clone()) {
            Ok(()) => next = next.max(ticks.end),
            Err(error) if error.kind == ErrorKind::Overloaded => {}
            Err(error) => return Err(error),
        }
        on_started.take().into_iter().for_each(|started| started());
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// From 0 up to 1, and the same whenever it is asked for.
fn draw(purpose: &str, name: &str, number: i64, seed: u64) -> f64 {
    let bits = xxh3_64_with_seed(format!("{purpose} {name} {number}").as_bytes(), seed);
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

/// From 0 after a service to 1. The press and the mixer take turns, so that there is always an alert to see.
fn wear(machine: &str, seconds: i64) -> f64 {
    let since_service = match machine {
        "press-1" => seconds % SERVICE_SECONDS,
        "mixer-1" => (seconds + SERVICE_SECONDS / 2) % SERVICE_SECONDS,
        _ => 0,
    };
    (since_service as f64 / SERVICE_SECONDS as f64 * 5.0 - 1.5).clamp(0.0, 1.0)
}

fn start_seconds(part: i64) -> i64 {
    part * TICKS_PER_PART * PERIOD_SECONDS
}

fn cycle_seconds(Machine { machine, cycle_seconds }: &Machine, part: i64, seed: u64) -> f64 {
    cycle_seconds * (0.95 + 0.1 * draw("cycle", machine, part, seed) + 0.4 * wear(machine, start_seconds(part)))
}

fn part_event(machine: &Machine, part: i64, seconds_after_start: f64) -> Value {
    let at = start_seconds(part) * MICROS_PER_SECOND + (seconds_after_start * 1000.0) as i64 * 1000;
    json!({"machine": machine.machine, "part": part, "at": clock::to_rfc3339(at)})
}

/// What the device sends at one tick: mostly one good reading.
fn readings(device: &Device, tick: i64, seed: u64) -> Vec<Value> {
    let draw = |purpose: &str, tick: i64| draw(purpose, &device.device_id, tick, seed);
    let seconds = tick * PERIOD_SECONDS;
    let swing = (TAU * (seconds as f64 / CYCLE_SECONDS + draw("phase", 0))).sin();
    let worn = wear(&device.machine, seconds) * if device.metric == "dust" { 0.8 } else { 0.3 };
    let value = device.nominal * (1.0 + worn + 0.08 * swing + 0.02 * (draw("noise", tick) - 0.5));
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

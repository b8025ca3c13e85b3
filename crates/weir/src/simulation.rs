//! The demo's plant: the devices in its project, each reporting every few seconds, with faults planted, and the
//! machines that they sit on, which make parts and wear out.
//!
//! A reading depends only on the seed, the device and the time, so a restart sends duplicates and not conflicts.

use std::f64::consts::TAU;
use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_core::clock::{self, MICROS_PER_SECOND};
use weir_core::{ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::client::Client;

const PERIOD_SECONDS: i64 = 5;
const TICKS_PER_REQUEST: i64 = 720;
/// A machine warms up and cools down once in this time.
const CYCLE_SECONDS: f64 = 900.0;
/// A part goes into each machine at every so many ticks, and is out before the next.
const TICKS_PER_PART: i64 = 3;
/// A machine that wears is serviced this often.
const SERVICE_SECONDS: i64 = 600;

const TICKS_PER_HUMIDITY: i64 = 12;

const DEVICES: &str = "select split_part(d.id, ':', 4) as device_id, m.name as machine, controlledProperty as metric, \
    arrow_cast(nominal, 'Float64') as nominal from entities.Device d join entities.ManufacturingMachine m on m.id = controlledAsset";
const MACHINES: &str = "select name as machine, arrow_cast(cycleSeconds, 'Float64') as cycle_seconds \
    from entities.ManufacturingMachine where cycleSeconds is not null";
const UNITS: [(&str, &str); 5] =
    [("temperature", "CEL"), ("pressure", "BAR"), ("vibration", "C16"), ("power", "KWT"), ("dust", "GQ")];

/// The hottest oven whose swings stay within the contract.
const OVEN_WITHIN_CONTRACT: f64 = 225.0;

/// Faults that pass the contract: the devices, and the minutes from the demo's first start in which they have it.
const SENSOR_FAULTS: [(Fault, &[&str], Range<i64>); 4] = [
    (Fault::Spike, &["mixer-1-vib"], -25..-24),
    (Fault::Shifted, &["press-1-pres"], -15..15),
    (Fault::Stuck, &["chiller-1-temp"], -10..20),
    (Fault::GatewayDown, &["oven-1-power", "oven-1-dust", "chiller-1-pres"], -2..5),
];

#[derive(Clone, Copy)]
enum Fault {
    Spike,
    Shifted,
    Stuck,
    GatewayDown,
}

#[derive(Clone, Copy)]
pub struct Plant {
    pub seed: u64,
    pub history: Duration,
    /// The demo's first start, in seconds since 1970. `None` for a plant with no faults.
    pub faults_from: Option<i64>,
}

#[derive(Deserialize)]
struct Device {
    device_id: String,
    machine: String,
    metric: String,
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

/// As a FIWARE client would.
fn send_humidity(client: &Client, ticks: Range<i64>, seed: u64) -> Result<()> {
    let measurement = |tick: i64| {
        let percent = 40.0 + 5.0 * (draw("noise", "humidity", tick, seed) + draw("draught", "humidity", tick, seed));
        json!({
            "id": "urn:ngsi-ld:DeviceMeasurement:hall-humidity",
            "type": "DeviceMeasurement",
            "refDevice": {"object": "urn:ngsi-ld:Device:hall-humidity"},
            "controlledProperty": "humidity",
            "dateObserved": clock::to_rfc3339(tick * PERIOD_SECONDS * MICROS_PER_SECOND),
            "numValue": {"value": (percent * 100.0).round() / 100.0, "unitCode": "P1"},
        })
    };
    let measurements: Vec<_> = ticks.filter(|tick| tick % TICKS_PER_HUMIDITY == 0).map(measurement).collect();
    if measurements.is_empty() {
        return Ok(());
    }
    client
        .send(client.request_to("ngsi-ld", Method::POST, &["entityOperations", "upsert"]).json(&measurements))
        .map(drop)
}

impl Plant {
    /// Sends the history, calls `on_started`, then keeps up with the clock until the server stops.
    pub fn run(self, client: &Client, on_started: impl FnOnce()) -> Result<()> {
        let seed = self.seed;
        let devices: Vec<Device> = client.post(&["sql"], &json!({"query": DEVICES}))?;
        let machines: Vec<Machine> = client.post(&["sql"], &json!({"query": MACHINES}))?;
        let send_ticks = |ticks: Range<i64>| {
            let readings =
                ticks.clone().flat_map(|tick| devices.iter().flat_map(move |device| readings(device, tick, self)));
            send(client, "readings", readings)?;
            send_humidity(client, ticks.clone(), seed)?;
            let numbers = ticks.filter(|tick| tick % TICKS_PER_PART == 0).map(|tick| tick / TICKS_PER_PART);
            let parts = numbers.flat_map(|part| machines.iter().map(move |machine| (machine, part)));
            send(client, "part_inputs", parts.clone().map(|(machine, part)| part_event(machine, part, 0.0)))?;
            let outputs =
                parts.map(|(machine, part)| part_event(machine, part - 1, cycle_seconds(machine, part - 1, seed)));
            send(client, "part_outputs", outputs)
        };

        let tick_now = || clock::now_micros() / MICROS_PER_SECOND / PERIOD_SECONDS;
        let (mut next, mut on_started) =
            (tick_now() - self.history.as_secs().min(1 << 30) as i64 / PERIOD_SECONDS, Some(on_started));
        loop {
            let ticks = next..(tick_now() + 1).min(next + TICKS_PER_REQUEST);
            match send_ticks(ticks.clone()) {
                Ok(()) => next = next.max(ticks.end),
                Err(error) if error.kind == ErrorKind::Overloaded => {}
                Err(error) => return Err(error),
            }
            let is_catching_up = next == ticks.end && next <= tick_now();
            if !is_catching_up {
                on_started.take().into_iter().for_each(|started| started());
                std::thread::sleep(Duration::from_secs(1));
            }
        }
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
fn readings(device: &Device, tick: i64, Plant { seed, faults_from, .. }: Plant) -> Vec<Value> {
    let draw = |purpose: &str, tick: i64| draw(purpose, &device.device_id, tick, seed);
    let nominal = if faults_from.is_some() { device.nominal } else { device.nominal.min(OVEN_WITHIN_CONTRACT) };
    let truth = |tick: i64| {
        let swing = (TAU * ((tick * PERIOD_SECONDS) as f64 / CYCLE_SECONDS + draw("phase", 0))).sin();
        let worn = wear(&device.machine, tick * PERIOD_SECONDS) * if device.metric == "dust" { 0.8 } else { 0.3 };
        nominal * (1.0 + worn + 0.08 * swing + 0.02 * (draw("noise", tick) - 0.5))
    };
    let fault = SENSOR_FAULTS.iter().find_map(|(fault, devices, minutes)| {
        let [first, end] = [minutes.start, minutes.end].map(|it| Some((faults_from? + it * 60) / PERIOD_SECONDS));
        (devices.contains(&&*device.device_id) && (first?..end?).contains(&tick)).then_some((*fault, first?))
    });
    let (seconds, is_at_onset) = (tick * PERIOD_SECONDS, fault.is_some_and(|(_, first)| tick == first));
    let value = match fault {
        Some((Fault::Spike, _)) if is_at_onset => truth(tick) * 8.0,
        Some((Fault::Shifted, _)) => truth(tick) * 0.3,
        Some((Fault::Stuck, first)) => truth(first),
        Some((Fault::GatewayDown, _)) => return Vec::new(),
        _ => truth(tick),
    };
    let mut reading = json!({
        "device_id": device.device_id,
        "observed_at": clock::to_rfc3339(seconds * MICROS_PER_SECOND),
        "metric": device.metric,
        "value": (value * 100.0).round() / 100.0,
        "unit": UNITS.iter().find(|(metric, _)| *metric == device.metric).map(|(_, unit)| unit),
    });
    match (draw("fault", tick) * 1000.0) as u32 {
        _ if faults_from.is_none() || is_at_onset => {}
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

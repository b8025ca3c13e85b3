//! Each kind of SQL over a small plant whose records come late, are retracted, and have wrong clocks.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;

const DEVICES: [&str; 4] = ["a", "b", "c", "a-rather-long-device-name"];
const NEXT_YEAR: u32 = 400 * 86_400;

fn contracts() -> Vec<String> {
    let (device, at) = (
        "{name: device, logicalType: string, primaryKey: true}",
        "{name: at, logicalType: timestamp, primaryKey: true}",
    );
    let value = "{name: value, logicalType: number}";
    let event = [
        "{name: device, logicalType: string}",
        "{name: at, logicalType: timestamp, required: true}",
        "{name: kind, logicalType: string}",
    ];
    vec![
        contract("readings", "1.0.0", "time: at, series: [device], stage: raw", &[device, at, value]),
        contract("power", "1.0.0", "time: at, series: [device], stage: raw, partitions: 4", &[device, at, value]),
        contract(
            "devices",
            "1.0.0",
            "mode: upsert",
            &[device, "{name: line, logicalType: string}", "{name: top, logicalType: number}"],
        ),
        contract("events", "1.0.0", "time: at, series: [device]", &event),
    ]
}

fn plant() -> Vec<Change> {
    let (mut random, mut changes) = (StdRng::seed_from_u64(7), Vec::new());
    let device =
        |name: &str, line: Value, top: u32| Change::Push("devices", json!({"device": name, "line": line, "top": top}));
    changes.extend([device("a", "one".into(), 50), device("b", "one".into(), 70), device("c", Value::Null, 20)]);
    for round in 0..8 {
        let mut due = |stream: &'static str, share: f64, record: fn(&str, u32, u32) -> Value| {
            for (second, name) in (round * 75..(round + 1) * 75).flat_map(|second| DEVICES.map(|name| (second, name))) {
                // Each device pauses now and then.
                if random.random_bool(share) && !(second / 40 + name.len() as u32).is_multiple_of(5) {
                    changes.push(Change::Push(stream, record(name, second, random.random_range(0..1000))));
                }
            }
        };
        let measured =
            |name: &str, second, tenths| reading(name, second, (tenths > 30).then(|| f64::from(tenths) / 10.0));
        due("readings", 0.2, measured);
        due("power", 0.05, measured);
        due(
            "events",
            0.04,
            |name, second, n| json!({"device": (n > 50).then_some(name), "at": time(second), "kind": (["in", "out"][n as usize % 2])}),
        );
        changes.extend(match round {
            1 => vec![Change::Push("readings", reading("c", NEXT_YEAR, 99)), device(DEVICES[3], "two".into(), 60)],
            3 => vec![
                Change::Retract("readings", format!("device = 'b' and at < '{}'", time(130))),
                device("a", "two".into(), 10),
            ],
            4 => vec![
                Change::Retract("power", "value > 80".to_owned()),
                Change::Retract("events", "device = 'a'".to_owned()),
            ],
            6 => vec![
                Change::Push("devices", json!({"device": "b", "_op": "delete"})),
                Change::Retract("readings", "value > 95".to_owned()),
            ],
            _ => Vec::new(),
        });
    }
    changes
}

fn all_converge(queries: &[&str]) {
    let pipelines =
        queries.iter().enumerate().map(|(number, sql)| pipeline(&format!("p{number}"), sql, "output: {quiet: 1s}"));
    converges(&contracts().into_iter().chain(pipelines).collect::<Vec<_>>(), &plant(), |project| {
        for number in 0..queries.len() {
            assert!(project.count(&format!("p{number}")) > 0, "p{number} has no rows, and so shows nothing");
            assert_eq!(project.count(&format!("quarantine.p{number}")), 0, "p{number}");
        }
    });
}

#[test]
fn filters_projections_and_unions() {
    all_converge(&[
        "select * from readings where value > 50",
        "select value * 2 as doubled from readings",
        "select device, kind, upper(kind) as loud from events",
        "select device, at, value from readings union all select device, at, value from power",
        "select device from readings union select device from events",
        "select device, at, unnest([value, value, 1]) as part from power",
        "select distinct device, kind from events order by 1",
    ]);
}

#[test]
fn aggregates() {
    all_converge(&[
        "select device, date_bin(interval '1 minute', at) as minute, count(*) as n, avg(value) as mean, min(value) as low,
         stddev(value) as spread, last_value(value order by at) as latest from readings group by 1, 2",
        "select date_trunc('minute', at) as minute, median(value) as middle, count(distinct device) as devices,
         sum(value) filter (where value > 50) as high from power group by 1",
        "select device, date_bin(interval '30 seconds', at) as start from readings group by 1, 2 having avg(value) > 50",
        "select device, kind, count(*) as n, max(at) as newest from events group by 1, 2",
        "select count(*) as n, sum(value) as total from power",
        "select device, hop(interval '2 minutes', interval '30 seconds', at) as start, sum(value) as total from readings group by 1, 2",
        "select device, local_bin('day', at, 'Europe/Berlin', '01:05') as day, count(*) as n from readings group by 1, 2",
        "select cast(at as date) as day, time_weighted_avg(value, at) as mean from power where device = 'a' group by 1",
        "select date_bin(interval '5 minutes', minute) as start, max(mean) as top, sum(n) as n from p0 group by 1",
        "select minute, avg(n) as n from (select device, date_trunc('minute', at) as minute, count(*) as n from power group by 1, 2) group by 1",
    ]);
}

#[test]
fn joins() {
    all_converge(&[
        "select r.device, r.at, r.value, d.line from readings r join devices d using (device) where r.value > d.top",
        "select r.device, r.at, d.line from devices d right join power r on d.device = r.device and r.value > d.top",
        "select d.line, date_bin(interval '1 minute', r.at) as minute, avg(r.value) as mean
         from devices d join readings r on r.device = d.device group by 1, 2",
        "select device, at from power p where not exists (select 1 from devices d where d.device = p.device and d.line = 'one')",
        "select device, at from power where device in (select device from devices where top > 30)",
        "select a.device, a.at, b.at as later from events a join events b on a.device = b.device and a.kind = 'in'
         and b.kind = 'out' and b.at between a.at and a.at + interval '40 seconds'",
        "select e.device, e.at, count(r.value) as n from events e left join readings r on r.device = e.device
         and r.at > e.at - interval '10 seconds' and r.at <= e.at + interval '5 seconds' group by 1, 2",
        "select r.device, r.at, p.value as power from readings r asof join power p match_condition (r.at >= p.at) on r.device = p.device",
        "select p.device, p.at, r.at as next from power p asof join readings r match_condition (p.at < r.at) on r.device = p.device",
        "select * from (select device, date_trunc('minute', at) as minute, avg(value) as heat from readings group by 1, 2) h
         join (select device, date_trunc('minute', at) as minute, sum(value) as energy from power group by 1, 2) e using (device, minute)
         where heat > energy / 4",
    ]);
}

#[test]
fn window_functions() {
    all_converge(&[
        "select device, at, value - lag(value) over w as rise, lead(value, 2) over w as later from readings
         window w as (partition by device order by at)",
        "select device, at, avg(value) over (partition by device order by at range interval '30 seconds' preceding) as mean,
         max(value) over (order by at, device rows between 2 preceding and 1 following) as near from readings",
        "select device, started, count(*) as n, max(at) as ended from (select device, at,
         session_start(at, interval '12 seconds') over (partition by device order by at) as started from readings) group by 1, 2",
        "select device, at, sum(value) over (partition by device, date_bin(interval '2 minutes', at) order by at) as so_far from power",
        "select * from (select *, rank() over (partition by minute order by n desc) as place from
         (select device, date_trunc('minute', at) as minute, count(*) as n from readings group by 1, 2)) where place = 1",
        "select * from gap_fill((select device, date_bin(interval '10 seconds', at) as start, avg(value) as mean from readings group by 1, 2),
         time => start, every => interval '10 seconds', by => device, fill => 'linear')",
        "select device, date_trunc('minute', at) as minute, max(rise) as steepest from
         (select device, at, value - lag(value) over (partition by device order by at) as rise from power) group by 1, 2",
    ]);
}

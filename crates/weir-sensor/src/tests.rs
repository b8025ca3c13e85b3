use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use weir_contract::{Document, Object, Sensor};

use crate::*;

/// A Monday's midnight.
const START: i64 = 1_767_571_200_000_000;
const MINUTE: i64 = 60_000_000;

/// A value from a reading's number and its noise.
type Shape<'a> = &'a dyn Fn(i64, f64) -> f64;
/// A device, a time from `START`, and the numbers `value` and `other`.
type Row = (&'static str, i64, f64, f64);

fn object(name: &str, settings: &str, properties: &str) -> Object {
    let text = format!(
        "apiVersion: v3.1.0\nkind: DataContract\nid: c\nversion: 1.0.0\nstatus: active\nschema:\n  - name: {name}\n    \
         customProperties: [{{property: weir, value: {{{settings}}}}}]\n    properties: [{properties}]\n"
    );
    weir_contract::read(Document::new("c.yaml", text), &|_| None).usable().unwrap().0.objects.remove(0)
}

fn sensors(settings: &str, tests: &[&str]) -> Sensors {
    let rules: Vec<_> =
        tests.iter().map(|test| format!("{{type: custom, engine: weir, implementation: {{{test}}}}}")).collect();
    let properties = format!(
        "{{name: device, logicalType: string}}, {{name: at, logicalType: timestamp}}, \
         {{name: value, logicalType: number, quality: [{}]}}, {{name: other, logicalType: number}}",
        rules.join(", ")
    );
    let object = object("readings", &format!("time: at, series: [device], {settings}"), &properties);
    Sensors::new(Plan::new(&object, true).unwrap().unwrap(), Memory::default(), Room::for_a_file())
}

fn batch(rows: &[Row]) -> RecordBatch {
    let numbers = |of: fn(&Row) -> f64| {
        Arc::new(rows.iter().map(|it| Some(of(it)).filter(|it| !it.is_nan())).collect::<Float64Array>())
    };
    let columns: [(_, ArrayRef); 4] = [
        ("device", Arc::new(StringViewArray::from_iter_values(rows.iter().map(|it| it.0)))),
        (
            "at",
            Arc::new(
                TimestampMicrosecondArray::from_iter_values(rows.iter().map(|it| START + it.1)).with_timezone("UTC"),
            ),
        ),
        ("value", numbers(|it| it.2)),
        ("other", numbers(|it| it.3)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

impl Sensors {
    /// Rows are numbered by their place, and come when the newest of them is from.
    fn fed(mut self, rows: &[Row]) -> Self {
        let arrival = START + rows.iter().map(|it| it.1).max().unwrap();
        self.take(&batch(rows), (0..rows.len() as u64).collect(), &Arrived::At(arrival)).unwrap();
        self.settle(true).unwrap();
        self
    }

    fn rows(&self, sensor: Sensor, least: Grade) -> Vec<u64> {
        let flags = self.findings.flags.iter().filter(|it| it.sensor == sensor && it.grade >= least);
        flags.map(|it| it.row).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn begun(&self) -> Vec<&str> {
        self.findings.troubles.iter().filter(|it| it.until.is_none()).map(|it| it.test.as_str()).collect()
    }

    fn is_silent_at(&mut self, time: i64) -> bool {
        self.listen(START + time, &(0..0));
        self.series().any(|series| series.is_silent)
    }
}

/// About normal, with a deviation of 1.
fn noise(random: &mut StdRng) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

fn signal(count: i64, period: i64, value: impl Fn(i64, f64) -> f64) -> Vec<Row> {
    let mut random = StdRng::seed_from_u64(count as u64);
    (0..count).map(|n| ("a", n * period, (value(n, noise(&mut random)) * 1000.0).round() / 1000.0, f64::NAN)).collect()
}

fn daily(minute: i64) -> f64 {
    20.0 + 5.0 * (TAU * minute as f64 / 1440.0).sin()
}

#[test]
fn sound_signals_of_many_shapes_are_in_no_trouble_and_have_few_flags() {
    let is_worked = |minute: i64| minute / 1440 % 7 < 5 && (360..1320).contains(&(minute % 1440));
    let shapes: [(&str, Shape); 8] = [
        ("noise", &|_, noise| 100.0 + noise),
        ("a daily swing", &|n, noise| daily(n) + 0.1 * noise),
        ("a coarse daily swing", &|n, noise| (daily(n) + 0.1 * noise).round()),
        ("a counter", &|n, noise| 3.0 * n as f64 + 0.3 * noise),
        ("a state", &|n, _| (n / 500 % 3) as f64),
        ("a constant", &|_, _| 7.0),
        ("sunshine", &|n, noise| ((daily(n + 200) - 20.0) * (100.0 + noise)).max(0.0)),
        ("shifts", &|n, noise| if is_worked(n + 1280) { 80.0 + noise } else { 50.0 + noise }),
    ];
    for (name, shape) in shapes {
        let rows = signal(4 * 7 * 1440, MINUTE, shape);
        let sensors = sensors("", &[]).fed(&rows);
        // Nothing can know a signal's first night, or its first shift, from a fault.
        let later = |time: &i64| *time > START + DAY;
        let troubles: Vec<_> = sensors.findings.troubles.iter().filter(|it| later(&it.since)).collect();
        assert!(troubles.is_empty(), "{name}: {troubles:#?}");
        let flags: Vec<_> = sensors.findings.flags.iter().filter(|it| later(&it.time)).collect();
        assert!(flags.len() < rows.len() / 1000, "{name}: {} flags, such as {:#?}", flags.len(), &flags[..3]);
    }
}

#[test]
fn each_kind_of_fault_is_found_with_nothing_stated_and_is_one_trouble() {
    const AT: i64 = 5000;
    let cases: [(Sensor, Shape); 7] = [
        (Sensor::Spike, &|n, noise| daily(n) + 0.1 * noise + if n == AT { 4.0 } else { 0.0 }),
        (Sensor::GrossRange, &|n, noise| {
            if (AT..AT + 50).contains(&n) { 90.0 + noise } else { daily(n) + 0.1 * noise }
        }),
        (Sensor::FlatLine, &|n, noise| if (AT..AT + 90).contains(&n) { daily(AT) } else { daily(n) + 0.1 * noise }),
        (Sensor::Attenuated, &|n, noise| 20.0 + noise * if (AT..AT + 150).contains(&n) { 0.02 } else { 1.0 }),
        (Sensor::LevelShift, &|n, noise| 20.0 + noise + if n >= AT { 13.0 } else { 0.0 }),
        (Sensor::SlowDrift, &|n, noise| 20.0 + noise + (n - AT).max(0) as f64 / 200.0),
        (Sensor::Missing, &|n, noise| if (AT..AT + 20).contains(&n) { -9999.0 } else { daily(n) + 0.1 * noise }),
    ];
    for (sensor, shape) in cases {
        let sensors = sensors("", &[]).fed(&signal(6000, MINUTE, shape));
        let found = sensors.rows(sensor, Grade::Missing);
        assert!(found.first().is_some_and(|first| *first >= AT as u64), "{sensor:?}: {found:?}");
        assert_eq!(sensors.begun().len(), 1, "{sensor:?}: {:#?}", sensors.findings.troubles);
    }
}

#[test]
fn several_spikes_do_not_hide_one_another_and_their_neighbours_stay_good() {
    let rows = signal(1000, MINUTE, |n, noise| 20.0 + noise + if n % 100 == 50 { 30.0 } else { 0.0 });
    let mut sensors = sensors("", &[]).fed(&rows);
    sensors.rewind();
    let flagged: BTreeSet<_> = sensors.fed(&rows).findings.flags.iter().map(|it| it.row).collect();
    assert_eq!(flagged, (0..10).map(|n| n * 100 + 50).collect());
}

#[test]
fn a_small_fault_on_a_calm_day_shows_against_the_recent_steps() {
    let rows =
        signal(4000, MINUTE, |n, noise| noise * if n < 2000 { 5.0 } else { 0.1 } + if n >= 3000 { 3.0 } else { 0.0 });
    assert_eq!(sensors("", &[]).fed(&rows).rows(Sensor::Jump, Grade::Suspect), [3000]);
    let rows = signal(2000, MINUTE, |n, noise| {
        10.0 * daily(if n == 1440 { n - 1 } else { n }) + 0.005 * noise * f64::from(!(1439..=1440).contains(&n))
    });
    assert_eq!(sensors("", &[]).fed(&rows).rows(Sensor::Stall, Grade::Suspect), [1440]);
}

#[test]
fn a_value_that_repeats_as_another_goes_missing_is_held() {
    let mut rows = signal(500, MINUTE, |_, noise| noise);
    rows.iter_mut().for_each(|row| row.3 = row.2 * 2.0);
    (rows[300].2, rows[400].2, rows[400].3) = (rows[299].2, rows[399].2, f64::NAN);
    assert_eq!(sensors("", &[]).fed(&rows).rows(Sensor::Held, Grade::Suspect), [400]);
}

#[test]
fn a_weekday_s_load_on_a_sunday_is_unusual_for_its_hour() {
    let sunday_noon = (27 * 24 + 12) * 4;
    let load = |n: i64| if n / 96 % 7 < 5 { 40.0 * (1.0 - (TAU * n as f64 / 96.0).cos()) } else { 0.0 };
    let rows = signal(28 * 96, 15 * MINUTE, |n, noise| {
        10.0 + noise + if (sunday_noon..sunday_noon + 4).contains(&n) { 60.0 } else { load(n) }
    });
    let found = sensors("", &[]).fed(&rows).rows(Sensor::SeasonalRange, Grade::Suspect);
    assert_eq!(found, Vec::from_iter(sunday_noon as u64..sunday_noon as u64 + 4));
}

#[test]
fn batches_and_restarts_change_no_flag() {
    let mut random = StdRng::seed_from_u64(7);
    let mut rows: Vec<Row> = (0..6000_i64)
        .map(|n| (["a", "b", "c"][n as usize % 3], n / 3 * MINUTE, daily(n / 3) + noise(&mut random), 1.0))
        .collect();
    for _ in 0..40 {
        let at = random.random_range(3..rows.len());
        match at % 4 {
            0 => rows[at].2 += 25.0,
            1 => rows[at].2 = f64::NAN,
            2 => rows.swap(at, at - 3),
            _ => drop(rows.remove(at)),
        }
    }
    let tests =
        ["test: flatLine, suspect: 3m, tolerance: 0.5", "test: attenuated, suspect: 0.5, over: 10m", "test: peers"];
    let (whole, mut pieces, mut flags) = (sensors("", &tests).fed(&rows), sensors("", &tests), Vec::new());
    for (piece, first) in rows.chunks(333).zip((0..).step_by(333)) {
        pieces.take(&batch(piece), (first..first + 333).collect(), &Arrived::At(START + 2 * DAY)).unwrap();
        flags.append(&mut pieces.findings.flags);
        let stored = rmp_serde::to_vec(pieces.memory()).unwrap();
        pieces = Sensors::new(pieces.plan().clone(), rmp_serde::from_slice(&stored).unwrap(), Room::for_a_file());
    }
    pieces.settle(true).unwrap();
    let sorted = |flags: &[Flag]| flags.iter().map(|it| format!("{it:?}")).collect::<BTreeSet<_>>();
    assert!(whole.findings.flags.len() > 100);
    assert_eq!(sorted(&[flags, pieces.findings.flags].concat()), sorted(&whole.findings.flags));
}

#[test]
fn what_is_learnt_of_a_property_takes_under_two_kilobytes() {
    // With the tables that a series gets once it is older, and once it has jumped.
    let tables = 7 * 24 * 4 + 8 + 24 * 8;
    assert!(
        size_of::<channel::Channel>() + tables < crate::sensors::CHANNEL_BYTES,
        "{}",
        size_of::<channel::Channel>()
    );
}

#[test]
fn a_stream_with_endless_series_leaves_room_for_others_and_gives_its_own_back() {
    let (room, plan) = (Room::new(1 << 20), sensors("", &[]).plan().clone());
    let fed = |series: usize| {
        let rows: Vec<Row> = (0..series).map(|n| (&*n.to_string().leak(), 0, 1.0, 1.0)).collect();
        let mut sensors = Sensors::new(plan.clone(), Memory::default(), room.clone());
        sensors.take(&batch(&rows), Vec::new(), &Arrived::At(START)).unwrap();
        sensors
    };
    let endless = fed(1000);
    let kept = endless.memory().series.len();
    assert!((150..256).contains(&kept), "{kept}");
    assert_eq!(endless.memory().untested, 1000 - kept as u64);
    assert_eq!(fed(15).memory().untested, 0);
    drop(endless);
    assert_eq!(fed(kept).memory().untested, 0);
}

#[test]
fn times_finer_than_a_second_work() {
    let rows = signal(400, 20_000, |n, _| if (100..200).contains(&n) { 5.0 } else { n as f64 * 0.01 });
    let tests = ["test: rateOfChange, suspect: 1", "test: flatLine, suspect: 500ms"];
    let sensors = sensors("every: 20ms", &tests).fed(&[&rows[..300], &rows[303..]].concat());
    assert_eq!(sensors.rows(Sensor::RateOfChange, Grade::Suspect), [100, 200]);
    assert_eq!(sensors.rows(Sensor::FlatLine, Grade::Suspect), Vec::from_iter(125..200));
    assert_eq!(sensors.rows(Sensor::Gap, Grade::Suspect), [300]);
}

#[test]
fn a_calendar_and_a_parked_machine_excuse_silence_and_flat_lines() {
    let calendar =
        "every: 1m, calendar: {timezone: Europe/Berlin, days: mon-fri, hours: 22:00-06:00, except: 2026-01-13}";
    let local = |day: i64, hour: i64| (day * 24 + hour - 1) * HOUR;
    let night =
        |day: i64| (0..480).map(move |minute| ("a", local(day, 22) + minute * MINUTE, (minute % 7) as f64, 0.0));
    let mut shifts = sensors(calendar, &[]).fed(&(0..5).flat_map(night).collect::<Vec<_>>());
    assert_eq!((shifts.rows(Sensor::Gap, Grade::Suspect), shifts.begun()), (vec![], vec![]));
    assert!(!shifts.is_silent_at(local(7, 22)));
    assert!(shifts.is_silent_at(local(7, 22) + 6 * MINUTE));

    let mut rows = signal(900, MINUTE, |n, noise| if n < 500 { noise } else { 0.0 });
    rows.iter_mut().for_each(|row| row.3 = f64::from(row.1 < 500 * MINUTE));
    assert_eq!(sensors("learn: [flatLine]", &[]).fed(&rows).begun(), ["flatLine"]);
    let mut parked = sensors("active: other > 0", &[]).fed(&rows);
    assert!(!parked.is_silent_at(3 * DAY));
    assert_eq!(parked.findings.flags, []);
    assert!(!sensors("every: event", &[]).fed(&rows).is_silent_at(30 * DAY));
    assert!(sensors("", &[]).fed(&rows).is_silent_at(910 * MINUTE));
}

#[test]
fn weekends_that_are_always_quiet_are_learnt() {
    let rows: Vec<_> =
        signal(26 * 96, 15 * MINUTE, |_, noise| noise).into_iter().filter(|it| it.1 / DAY % 7 < 5).collect();
    let mut sensors = sensors("", &[]).fed(&rows);
    assert_eq!(sensors.rows(Sensor::Gap, Grade::Suspect), [480, 960]);
    assert!(!sensors.is_silent_at(28 * DAY));
    assert!(sensors.is_silent_at(28 * DAY + 3 * HOUR));
}

#[test]
fn one_wrong_time_costs_one_flag_and_a_backfill_is_tested() {
    let mut rows = signal(600, MINUTE, |n, noise| noise + if n == 550 { 40.0 } else { 0.0 });
    rows[100].1 = -START + 1_700_000_000_000;
    rows[400..].iter_mut().for_each(|row| row.1 -= 30 * DAY);
    let mut sensors = sensors("", &[]);
    rows[200].1 += 400 * DAY;
    sensors.take(&batch(&rows), (0..600).collect(), &Arrived::At(START + DAY)).unwrap();
    assert_eq!(sensors.rows(Sensor::Timestamp, Grade::Fail), [100, 200]);
    assert_eq!(sensors.rows(Sensor::OutOfOrder, Grade::Suspect), [100, 400]);
    assert_eq!(sensors.rows(Sensor::Spike, Grade::Suspect), [550]);
}

#[test]
fn the_odd_one_of_a_group_and_a_copy_are_found() {
    let mut random = StdRng::seed_from_u64(3);
    let mut rows: Vec<Row> = (0..2000_i64)
        .map(|n| {
            (
                ["a", "b", "c", "d"][n as usize % 4],
                n / 4 * MINUTE,
                daily(n) + 0.1 * noise(&mut random),
                noise(&mut random),
            )
        })
        .collect();
    rows[1602].2 += 3.0;
    (1801..1900).step_by(4).for_each(|at| rows[at].2 = rows[at - 1].2);
    (1000..1100).step_by(4).for_each(|at| rows[at].3 = rows[at].2);
    let sensors =
        sensors("every: 1m", &["test: peers", "test: copy", "test: copy, of: other, readings: 20"]).fed(&rows);
    assert_eq!(sensors.rows(Sensor::Peers, Grade::Suspect), [1602]);
    assert_eq!(
        sensors.rows(Sensor::Copy, Grade::Suspect),
        Vec::from_iter((1076..1100).step_by(4).chain((1837..1900).step_by(4)))
    );
}

#[test]
fn master_data_gives_each_series_its_limits_period_and_calibration() {
    let tests = ["test: grossRange, fail: [null, most]", "test: calibration, last: calibrated, every: 1h"];
    let mut sensors = sensors("masterData: devices, everyFrom: period", &tests);
    let properties = "{name: device, logicalType: string, primaryKey: true}, {name: most, logicalType: number}, \
        {name: period, logicalType: string}, {name: calibrated, logicalType: timestamp}";
    let columns: [(_, ArrayRef); 4] = [
        ("device", Arc::new(StringViewArray::from(vec!["a", "b"]))),
        ("most", Arc::new(Float64Array::from(vec![10.0, 100.0]))),
        ("period", Arc::new(StringViewArray::from(vec!["1m", "2h"]))),
        ("calibrated", Arc::new(TimestampMicrosecondArray::from(vec![None, Some(START)]).with_timezone("UTC"))),
    ];
    sensors
        .set_master_data(&object("devices", "", properties), &[RecordBatch::try_from_iter(columns).unwrap()])
        .unwrap();
    let rows = [
        ("a", 0, 5.0, 0.0),
        ("b", 0, 50.0, 0.0),
        ("a", 2 * HOUR, 50.0, 0.0),
        ("b", 2 * HOUR, 50.0, 0.0),
        ("c", 0, 1e9, 0.0),
    ];
    let sensors = sensors.fed(&rows);
    let found =
        [Sensor::GrossRange, Sensor::Gap, Sensor::Calibration].map(|sensor| sensors.rows(sensor, Grade::Suspect));
    assert_eq!(found, [[2], [2], [3]]);
}

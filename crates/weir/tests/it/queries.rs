//! Shortcuts that rely on how files are kept give the answers that the rows do.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn grouped_answers_and_the_tail_agree_with_the_rows_over_clustered_files() {
    let mut project = Project::serving(&[&readings("1.0.0", 1000).replace("partitions: 4", "partitions: 1")]);
    let (mut random, mut sent) = (StdRng::seed_from_u64(5), Vec::new());
    for file in 0..6 {
        // One device falls silent, and another sends old readings late.
        let devices = ["a", "a-name-too-long-to-lie-inline", "silent", "late"];
        let devices = devices.into_iter().filter(|device| *device != "silent" || file < 2);
        let second = |device, step: u32| if device == "late" && file == 4 { step } else { 100 * (file + 1) + step };
        let rows: Vec<_> =
            (0..30).flat_map(|step| devices.clone().map(move |device| (device, second(device, step)))).collect();
        let rows: Vec<_> =
            rows.into_iter().map(|(device, second)| (device, second, random.random_range(0..1000))).collect();
        project.push(
            "readings",
            &rows.iter().map(|(device, second, value)| reading(device, *second, *value)).collect::<Vec<_>>(),
        );
        sent.extend(rows);
        if file < 5 {
            project.stop();
            project.start();
        }
    }
    let last_value = "select device, last_value(value order by at) from readings group by 1 order by 1";
    let check = |project: &Project, sent: &[(&str, u32, u32)]| {
        let mut devices: BTreeMap<_, Vec<_>> = BTreeMap::new();
        sent.iter().for_each(|(device, second, value)| devices.entry(*device).or_default().push((*second, *value)));
        let each = |figure: fn(&[(u32, u32)]) -> u32| {
            devices.iter().map(|(it, rows)| json!([it, f64::from(figure(rows))])).collect::<Value>()
        };
        let newest = each(|rows| rows.iter().max().unwrap().1);
        assert_eq!(project.sql(last_value), newest);
        assert_eq!(
            project.sql("select distinct on (device) device, value from readings order by device, at desc"),
            newest
        );
        assert_eq!(project.sql(&last_value.replace("by at", "by at desc")), each(|rows| rows.iter().min().unwrap().1));
        assert_eq!(
            project.sql("select device, sum(value) from readings group by 1 order by 1"),
            each(|rows| rows.iter().map(|it| it.1).sum())
        );
    };
    check(&project, &sent);
    let files_read =
        |query: &str| project.sql(&format!("explain {query}"))[1][1].as_str().unwrap().matches(".parquet").count();
    assert!(files_read(last_value) < files_read("select device, sum(value) from readings group by 1"));

    let tail = project.run(&["tail", "readings", "--from", "0", "--no-follow"]).out;
    let values: Vec<_> = tail
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["value"].as_f64().unwrap() as u32)
        .collect();
    assert_eq!(values, sent.iter().map(|(.., value)| *value).collect::<Vec<_>>());

    project
        .run(&["retract", "readings", "--where", &format!("device = 'a' and at >= '{}'", time(200)), "--reason", "x"])
        .expect(0);
    sent.retain(|(device, second, _)| *device != "a" || *second < 200);
    project.across_restarts(|project| check(project, &sent));
}

#[test]
fn means_of_runs_leave_nulls_out() {
    let project = Project::serving(&[]);
    let rows = "select arrow_cast(cast(value / 4 as text), 'Utf8View') as k, case when value > 4 then value end as v from range(12)";
    let means = project.sql(&format!("select avg(v), max(v) from ({rows}) group by k order by k"));
    assert_eq!(means, json!([[null, null], [6.0, 7], [9.5, 11]]));
}

#[test]
fn many_groups_and_null_keys_are_counted_right() {
    let project = Project::serving(&[]);
    let keys = "select arrow_cast(nullif(cast(value / 3 % 100000 as text), '7'), 'Utf8View') as k from range(600000)";
    let counted = project.sql(&format!(
        "select count(*), count(k), min(n), max(n) from (select k, count(*) as n from ({keys}) group by k)"
    ));
    assert_eq!(counted, json!([[100_000, 99_999, 6, 6]]));
}

#[test]
fn a_workbook_has_typed_cells_and_no_formula_or_rounded_number() {
    use calamine::{Data, Reader, Xlsx};

    let project = Project::serving(&[&readings("1.0.0", 1000)]);
    project.push("readings", &[reading("=1+1", 90, 2.5)]);
    let query = "select device, at, value, '00417' as code, 9007199254740993 as large, true as yes, null as nothing from readings";
    let file = project.command(&["sql", query, "--format", "xlsx"]).output().unwrap().stdout;
    let sheet = Xlsx::new(std::io::Cursor::new(file)).unwrap().worksheet_range("Sheet1").unwrap();
    let [names, cells] = Vec::from_iter(sheet.rows())[..] else { panic!("{sheet:?}") };
    let text = |text: &str| Data::String(text.to_owned());
    assert_eq!((&names[0], &cells[0]), (&text("device"), &text("=1+1")));
    assert_eq!(calamine::DataType::as_datetime(&cells[1]).unwrap().to_string(), "2026-01-01 00:01:30");
    assert_eq!(cells[2..], [Data::Float(2.5), text("00417"), text("9007199254740993"), Data::Bool(true), Data::Empty]);
    let too_long = ["sql", "select repeat('a', 40000)", "--format", "xlsx"];
    project.run(&too_long).expect(2).says("do not fit in a workbook");
}

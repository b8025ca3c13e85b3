//! Applying, changing and removing pipelines.

use serde_json::json;

use super::*;

const HOT: &str = "select device, at, value from readings where value > 50";

fn plant(files: &[String]) -> Project {
    let project = Project::with_pipelines(&[&[readings("1.0.0", 100)], files].concat());
    project.push("readings", &[reading("a", 1, 40), reading("a", 2, 60), reading("b", 1, 0), reading("b", 70, 80)]);
    project.settle();
    project
}

impl Project {
    fn applying(&self, name: &str, sql: &str, more: &str) -> Ran {
        self.write(&format!("{name}.yaml"), pipeline(name, sql, more));
        self.run(&["apply", &format!("{name}.yaml")])
    }
}

#[test]
fn a_new_or_changed_pipeline_backfills_and_leaves_no_row_of_the_old() {
    let project = plant(&[]);
    project.applying("hot", HOT, "").expect(0).says("pipeline hot: created");
    project.applying("devices", "select device, count(*) as n from hot group by 1", "").expect(0);
    project.assert_converged("when new");
    assert_eq!(project.sql("select distinct _reason from history.hot"), json!([["backfill"]]));
    project.applying("hot", HOT, "").expect(0).says("pipeline hot: unchanged");

    project.applying("hot", &HOT.replace("> 50", "between 30 and 70"), "").expect(0);
    project.assert_converged("with another filter");
    assert_eq!(project.count("history.hot where value = 60"), 1, "a row that stays the same is not written again");
    assert_eq!(project.sql("select distinct _reason from history.devices"), json!([["backfill"]]));

    project
        .applying("hot", "select device, max(value) > 50 as value from readings group by 1", "")
        .expect(0)
        .says("hot 2.0.0");
    project.settle();
    assert_eq!(project.sql("select device, value from hot order by 1"), json!([["a", true], ["b", true]]));
    assert_eq!(project.sql("select device, n from devices order by 1"), json!([["a", 1], ["b", 1]]));
}

#[test]
fn sql_that_cannot_be_kept_up_to_date_is_refused_with_the_reason() {
    let project = plant(&[]);
    for (sql, reason) in [
        ("select * from readings order by value desc limit 3", "with LIMIT"),
        ("select * from readings where at > now() - interval '1 hour'", "now() changes"),
        (
            "select device, at, sum(value) over (partition by device order by at) as total from readings",
            "whole history",
        ),
        ("select a.at, b.at as other from readings a join readings b using (device)", "bound the join in time"),
        ("select * from readings where value > (select avg(value) from readings)", "subquery"),
        ("select _raw from quarantine.readings", "quarantine of `readings`"),
    ] {
        project.applying("p", sql, "").expect(1).says(reason).says("run it on a schedule");
        project.applying("p", sql, "schedule: {cron: '0 6 * * *'}").expect(0);
        project.settle();
        assert_eq!(project.sorted("select * from p").len(), project.sorted(sql).len(), "{sql}");
        project.run(&["pipelines", "delete", "p"]).expect(0);
        project.run(&["delete", "p", "--yes"]).expect(0);
    }
    project.applying("p", "select valeu from readings", "").expect(1).says("p.yaml").says("valeu");
    project.applying("p", HOT, "ouput: {}").expect(1).says("ouput");
    project.applying("p", HOT, "schedule: {cron: '0 6 * * *', timezone: Europe/Berln}").expect(1).says("Europe/Berlin");
    project.applying("p", "select at - at as lasted from readings", "").expect(1).says("extract(epoch");
    project
        .applying("p", "select 1 as one", "schedule: {cron: '0 6 * * *'}\noutput: {stream: readings}")
        .expect(1)
        .says("would delete");
    assert_eq!((project.pipelines().len(), project.count("readings")), (0, 4));
}

#[test]
fn cycles_and_second_writers_are_refused() {
    let project = plant(&[pipeline("a", HOT, ""), pipeline("b", "select * from a", "")]);
    project.applying("a", "select * from b", "").expect(1).says("a -> b -> a");
    project.applying("c", HOT, "output: {stream: b}").expect(1).says("both write `b`");
    let (status, reply) = answer(project.push_request("b", "application/json").body("{}"));
    assert!(status == 409 && reply["detail"].as_str().unwrap().contains("pipeline `b`"), "{reply}");
    project.run(&["delete", "a", "--yes"]).expect(2).says("these pipelines need `a`: a");
}

#[test]
fn plan_names_the_pipelines_that_a_contract_change_would_break() {
    let counts = pipeline("counts", "select device, count(*) as n from readings group by 1", "");
    let pinned = pipeline("pinned", "select device, at from readings", "inputs: {readings: {versions: '1'}}");
    let project = plant(&[pipeline("hot", HOT, ""), counts, pinned]);
    project.write("f0.yaml", readings("2.0.0", 100).replace("name: value", "name: level"));
    let plan = project.run(&["plan", ".", "--format", "json"]).expect(1).json();
    let broken: Vec<_> = plan["broken"].as_array().unwrap().iter().map(|it| &it["pipeline"]).collect();
    assert_eq!(broken, ["hot", "pinned"]);
    project.run(&["apply", "."]).expect(1).says("accepts `readings` at 1, and that is at 2.0.0");
    assert_eq!(project.sql("select version from system.streams where name = 'readings'"), json!([["1.0.0"]]));
}

#[test]
fn a_selection_takes_in_streams_that_are_added_later() {
    let site = |name: &str, stage: &str| {
        readings("1.0.0", 100).replace("readings", name).replace("partitions: 4", &format!("stage: {stage}"))
    };
    let all = pipeline(
        "sites",
        "select _stream as site, count(*) as n from each group by 1",
        "inputs: {each: {stage: raw, pattern: 'site_*'}}",
    );
    let project = plant(&[site("site_north", "raw"), site("site_test", "trial"), all]);
    project.write("south.yaml", site("site_south", "raw"));
    project.run(&["apply", "south.yaml"]).expect(0);
    for stream in ["site_north", "site_south", "site_test"] {
        project.push(stream, &[reading("a", 1, 1)]);
    }
    project.settle();
    assert_eq!(project.sql("select site, n from sites order by 1"), json!([["site_north", 1], ["site_south", 1]]));
    project.run(&["delete", "site_north", "--yes"]).expect(0);
    project.settle();
    assert_eq!(project.sql("select site from sites"), json!([["site_south"]]));
}

#[test]
fn a_record_that_fails_an_expression_or_the_outputs_contract_goes_to_quarantine() {
    let properties =
        ["{name: device, primaryKey: true}", "{name: peak, logicalType: number, logicalTypeOptions: {maximum: 90}}"];
    let tops = pipeline("tops", "select device, max(value) as peak from readings group by 1", "");
    let ratios = "select device, sum(120 / cast(value as int)) as total from readings group by 1";
    let project = plant(&[contract("tops", "1.0.0", "", &properties), tops, pipeline("live", ratios, "")]);
    project.applying("later", ratios, "").expect(0);
    project.push("readings", &[reading("a", 3, 95)]);
    project.settle();
    for stream in ["live", "later"] {
        assert_eq!(project.sql(&format!("select device, total from {stream} order by 1")), json!([["a", 6], ["b", 1]]));
        let waiting = project.sql(&format!(
            "select _rule, _raw like '%\"device\":\"b\"%', _reasons like '%ivide by zero%' from quarantine.{stream}"
        ));
        assert_eq!(waiting, json!([["expression", true, true]]));
    }
    assert_eq!(project.sql("select device, peak from tops"), json!([["b", 80.0]]), "the row for `a` no longer holds");
    assert_eq!(project.sql("select _property from quarantine.tops"), json!([["peak"]]));
}

#[test]
fn a_paused_pipeline_shows_its_lag_and_goes_on_where_it_was() {
    let mut project = plant(&[pipeline("hot", HOT, "owner: maintenance\ntags: [heat]")]);
    project.run(&["pipelines", "pause", "hot"]).expect(0);
    project.push("readings", &[reading("c", 1, 99), reading("c", 2, 1)]);
    project.across_restarts(|project| {
        assert_eq!(project.sql("select state, lag from system.pipelines"), json!([["paused", 2]]));
        assert_eq!(project.count("hot"), 2);
    });
    project.run(&["pipelines", "resume", "hot"]).expect(0);
    project.assert_converged("after the pause");
    let shown = project.run(&["pipelines", "show", "hot"]).expect(0);
    shown.says("maintenance").says("readings 1.0.0: at, device, value").says("readings.value > 50").says("backfill");
}

#[test]
fn a_scheduled_run_that_was_missed_is_made_up_once_and_others_run_after_it() {
    let top = pipeline(
        "top",
        "select device, value from readings order by value desc limit 1",
        "schedule: {cron: '* * * * * *'}",
    );
    let mut project = plant(&[top, pipeline("doubled", "select value * 2 as value from top", "after: [top]")]);
    eventually("both runs", || (project.sql("select value from doubled") == json!([[160.0]])).then_some(()));
    project.push("readings", &[reading("c", 1, 99)]);
    eventually("the next runs", || (project.sql("select value from doubled") == json!([[198.0]])).then_some(()));
    assert_eq!(project.sql("select device from top"), json!([["c"]]));

    project.stop();
    std::thread::sleep(std::time::Duration::from_secs(4));
    let restarted = chrono::Utc::now().to_rfc3339();
    project.start();
    let since = format!("system.runs where pipeline = 'top' and started_at > '{restarted}'");
    eventually("runs", || (project.count(&since) >= 3).then_some(()));
    let each_second =
        project.sql(&format!("select count(*) = count(distinct date_trunc('second', started_at)) from {since}"));
    assert_eq!(each_second, json!([[true]]));
}

#[test]
fn weir_test_compares_output_with_no_server() {
    let project = Project::new();
    project.write("readings.yaml", readings("1.0.0", 100));
    let means =
        "select device, date_bin(interval '1 minute', at) as start, avg(value) as mean from readings group by 1, 2";
    project.write("means.yaml", pipeline("means", means, ""));
    project.write("high.yaml", pipeline("high", "select device from means where _final and mean > 1", ""));
    project.write("tests/in.csv", "device;at;value\n007;2026-01-01 00:00:01;0.1\n007;2026-01-01 00:00:02;0.2\nb;2026-01-01 00:00:02;5\nb;2026-01-01 00:00:03;500\n");
    let case = |mean: f64, rest: &str| {
        let expected = format!(
            "[{{device: 007, start: '2026-01-01T01:00:00+01:00', mean: {mean}}}, {{device: b, start: 2026-01-01 00:00, mean: 5}}]"
        );
        project.write(
            "tests/means.yaml",
            format!(
                "kind: Test\ngiven: {{readings: in.csv}}\nexpect: {{means: {expected}, high: [{{device: b}}]}}\n{rest}"
            ),
        );
        project.run(&["test", "."])
    };
    case(0.15, "quarantined: {readings: 1}").expect(0).says("1 test, 0 failed");
    case(0.16, "quarantined: {readings: 1}").expect(1).says("means lacks {\"device\":\"007\"").says("\"mean\":0.15}");
    case(0.15, "").expect(1).says("readings: 1 record in quarantine").says("`500");
    case(0.15, "quarantine: {}").expect(2).says("did you mean `quarantined`?");
    assert!(!project.path(".weir").exists());
}

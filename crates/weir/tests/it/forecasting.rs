//! `weir forecast`, on files and on streams.

use serde_json::json;

use crate::pipelines::pipeline;
use crate::support::*;

fn devices() -> String {
    let power = "{name: power, logicalType: number, logicalTypeOptions: {maximum: 10}}";
    contract("devices", "1.0.0", "mode: upsert", &["{name: id, logicalType: string, primaryKey: true}", power])
}

#[test]
fn files_need_no_contract_and_a_contract_adds_its_rules() {
    let project = Project::new();
    project.write("log.csv", "device,value\na,1\na,\nb,3\nb,3\nz,5\n,6\n");
    project.write("devices.csv", "id,power\na,5\nb,50\nc,7\n");
    project.write("devices.odcs.yaml", devices());
    let forecast = |more: &[&str]| project.run(&[&["forecast", "log.csv", "devices.csv", "--on"], more].concat());
    let figures = |more: &[&str]| {
        let found = forecast(&[&["device=id", "--format", "json"], more].concat()).expect(0).json();
        let scores = &found["scores"];
        json!([found["rows"], scores["completeness"], scores["uniqueness"], scores["validity"], scores["accuracy"]])
    };
    assert_eq!(figures(&[]), json!([4, 1.0 - 1.0 / 12.0, 0.75, 1.0, null]));
    assert_eq!(figures(&["--contract", "devices.odcs.yaml"])[3], 1.0 - 2.0 / 12.0);
    assert_eq!(figures(&["--join", "full"]), json!([7, 1.0 - 5.0 / 21.0, 1.0 - 1.0 / 7.0, 1.0, null]));
    let shown = forecast(&["device=id", "--join", "full", "--estimates"]).expect(0);
    shown.says("estimated").says("warning: log.csv: 1 row with a null key");

    project.write("versions.csv", "id\n1.1\n1.10\n1.2\n");
    project.write("notes.csv", "id\n1.10\n1.x\n");
    assert_eq!(project.run(&["forecast", "versions.csv", "notes.csv", "--on=id", "--format=json"]).json()["rows"], 1);

    forecast(&["devise=id"]).expect(2).says("did you mean `device`");
    forecast(&["device=id=id"]).expect(2).says("one for each input");
    forecast(&["device=id", "--estimates"]).expect(2).says("--join full");
    project.write("other.odcs.yaml", readings("1.0.0", 9));
    forecast(&["device=id", "--contract", "other.odcs.yaml"]).expect(2).says("OBJECT=DATA");
    project.run(&["forecast", "log.csv", "gone.csv", "--on", "device"]).expect(2).says("there is no file gone.csv");
}

#[test]
fn streams_and_files_are_forecast_as_sql_joins_them() {
    let project = Project::serving(&[&readings("1.0.0", 100), &devices()]);
    project.push("readings", &Vec::from_iter((0..40).map(|second| reading(&format!("d{}", second % 5), second, 1))));
    project.push(
        "devices",
        &[json!({"id": "d1"}), json!({"id": "d2"}), json!({"id": "d9"}), json!({"id": "d1", "power": 2})],
    );
    project.write("tags.jsonl", lines(&[json!({"on": "d1", "tag": "a"}), json!({"on": "d1", "tag": "b"})]));
    for join in ["inner", "left", "full"] {
        let run =
            |inputs: &[&str]| project.run(&[&["forecast", "--format=json", "--join", join], inputs].concat()).expect(0);
        let found = run(&["readings", "devices", "--on", "device=id"]).json();
        assert_eq!(found["rows"], project.count(&format!("readings {join} join devices on device = id")), "{join}");
        assert_eq!((&found["scores"]["uniqueness"], &found["inputs"][0]["unmatched_rows"]), (&json!(1.0), &json!(24)));
        run(&["readings", "devices", "tags.jsonl", "--on", "device=id=on"])
            .says("fan-out: tags.jsonl repeats 1 matching key");
    }
    project.run(&["forecast", "readings", "devises", "--on", "device=id"]).expect(2).says("did you mean `devices`");
}

#[test]
fn a_plan_forecasts_a_new_join_and_apply_holds_it_to_its_minimum_scores() {
    let project = Project::serving(&[&readings("1.0.0", 100), &devices()]);
    let declare = |name: &str, from: &str, minimum: &str| {
        let sql = format!("select r.device, r.at, d.power from readings r {from}");
        project.write("p.yaml", pipeline(name, &sql, &format!("output: {{minimum_scores: {{{minimum}}}}}")));
    };
    let (left, inner) = ("left join devices d on r.device = d.id", "join devices d on d.id = r.device where value > 0");
    declare("early", left, "completeness: 1");
    project.run(&["apply", "."]).expect(0).says("its minimum scores were not judged");
    project.push("readings", &[reading("a", 0, 1), reading("b", 0, 1)]);
    project.push("devices", &[json!({"id": "a", "power": 1})]);
    project.run(&["apply", "."]).expect(0).hides("joins these");

    declare("joined", left, "");
    let forecast = &project.run(&["plan", ".", "--format", "json"]).expect(0).json()["forecasts"][0]["forecast"];
    assert_eq!(
        json!([forecast["join"], forecast["rows"], forecast["scores"]["completeness"]]),
        json!(["left", 2, 0.875])
    );
    for (from, minimum, refusal) in [
        (left, "completeness: 0.9", "completeness would be 0.875, below 0.9"),
        (left, "accuracy: 0.5", "no rule of the inputs measures it"),
        (left, "validity: 90", "from 0 to 1"),
        ("join devices d on r.device = upper(d.id)", "validity: 0.5", "a join of whole streams on one key"),
        ("join devices d on cast(r.value as int) = d.power", "validity: 0.5", "a join of whole streams on one key"),
        (
            "join devices d on r.value is not distinct from d.power",
            "validity: 0.5",
            "a join of whole streams on one key",
        ),
        (
            "left join devices d on r.device = d.id and d.power > 5",
            "validity: 0.5",
            "a join of whole streams on one key",
        ),
    ] {
        declare("joined", from, minimum);
        project.run(&["plan", "."]).expect(1).says(refusal);
        project.run(&["apply", "."]).expect(1).says(refusal);
    }
    assert_eq!(project.count("system.pipelines"), 1);
    declare("joined", inner, "completeness: 0.9");
    project.run(&["apply", "."]).expect(0).says("the inner join").says("1 row with an unmatched key");
}

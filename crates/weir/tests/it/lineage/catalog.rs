use super::*;

fn people() -> String {
    let properties = [
        "{name: badge, logicalType: string, primaryKey: true, description: Opens the doors., tags: [access]}",
        "{name: pay, logicalType: number, classification: confidential, description: By the hour., \
         customProperties: [{property: weir, value: {unit: EUR}}]}",
    ];
    let about = "team: {name: Office}\ntags: [staff]\ndescription: {purpose: Who works in each room.}\n\
                 customProperties: [{property: license, value: 'https://plant.example/terms'}]\n";
    contract("people", "2.0.0", "stage: raw", &properties) + about
}

#[test]
fn the_catalog_is_searched_by_words_owner_tag_stage_and_score() {
    let project = Project::with_pipelines(&[plant(), vec![people()]].concat());
    project.push("readings", &[reading("a", 0, 1), reading("a", 1, 500)]);
    let found = |arguments: &str| {
        let entries = project.shown(&[&["catalog"], &arguments.split(' ').collect::<Vec<_>>()[..]].concat());
        let line = |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap());
        Vec::from_iter(entries.as_array().unwrap().iter().map(line)).join(", ")
    };
    assert_eq!(found("ROOM --kind stream"), "stream rooms, stream people");
    assert_eq!(found("doors office"), "column people.badge");
    assert_eq!(found("--owner care"), "stream rooms, pipeline rooms");
    assert_eq!([found("--tag staff"), found("--tag access")], ["stream people", "column people.badge"]);
    assert_eq!(found("--stage curated"), "stream devices");
    assert!(found("cycle_time").starts_with("template cycle_time"));
    eventually("the scores", || (found("--max-score 0.9") == "stream readings").then_some(()));
    assert_eq!(found("--min-score 0.9"), "");
    assert_eq!(project.sql("select tags from system.catalog where name = 'people'"), json!([[["staff"]]]));
    project.run(&["catalog"]).expect(0).says("Who works in each room").hides("people.pay");
    project.run(&["catalog", "--kind", "colum"]).expect(2).says("did you mean `column`");
    project.run(&["catalog", "--min-score", "95"]).expect(2).says("from 0 to 1");
}

#[test]
fn a_product_has_its_providers_its_quality_and_what_it_lacks() {
    let project = Project::with_pipelines(&[plant(), vec![people()]].concat());
    project.add_devices();
    project.push("readings", &[reading("a", 0, 1), reading("z", 0, 1)]);
    project.push("people", &[json!({"badge": "b7", "pay": 31.5})]);
    project.settle();
    let show = |stream: &str| project.shown(&["catalog", "--show", stream]);
    let people = eventually("the scores", || Some(show("people")).filter(|it| it["scores"]["validity"] == 1.0));
    assert_eq!(
        (&people["sample"], each(&people["fair"], "missing")),
        (&json!([{"badge": "b7"}]), json!(vec![Value::Null; 8]))
    );
    assert_eq!(project.sql(people["access"]["sql"].as_str().unwrap())[0][0], "b7");

    let scaled =
        eventually("the scores", || Some(show("scaled")).filter(|it| it["providers"][1]["scores"]["validity"] == 1.0));
    assert_eq!(each(&scaled["providers"], "name"), json!(["devices", "readings"]));
    assert_eq!(
        json!([scaled["join"]["join"], scaled["join"]["rows"], scaled["purity"]["downstream"]]),
        json!(["inner", 1, 1])
    );
    assert!(scaled["last_arrival"].is_string());
    let shown = project.run(&["catalog", "--show", "scaled"]).expect(0);
    shown.says("FAIR: 2 of 8").says("I2 needs a `unit` for scaled").says("the inner join");

    project.write(
        "f4.yaml",
        super::catalog::people()
            .replace("name: people", "name: staff")
            .replace("stage: raw", "formerly: people")
            .replace("2.0.0", "3.0.0"),
    );
    project.run(&["apply", "."]).expect(0);
    assert_eq!(show("staff")["id"], people["id"]);
    let catalog = project.run(&["catalog", "--dcat", "--base", "https://weir.example"]).expect(0).json();
    let datasets = catalog["@graph"][0]["dcat:dataset"].as_array().unwrap();
    let dataset = datasets.iter().find(|it| it["@id"] == scaled["id"]).unwrap();
    assert_eq!(each(&dataset["prov:wasDerivedFrom"], "@id"), json!([show("devices")["id"], show("readings")["id"]]));
    assert_eq!(dataset["dcat:distribution"][0]["dcat:accessURL"]["@id"], "https://weir.example/api/v1/sql");
}

#[test]
fn a_sample_leaves_out_what_is_computed_from_a_classified_column() {
    let devices = devices().replace("{name: room,", "{name: room, classification: restricted,");
    let project = Project::with_pipelines(&[devices, pipeline("tidy", "select id, trim(room) as r from devices", "")]);
    project.add_devices();
    project.settle();
    assert_eq!(project.count("tidy where r = 'hall'"), 1);
    project.run(&["catalog", "--show", "tidy", "--format", "json"]).expect(0).says("\"b\"").hides("hall");
}

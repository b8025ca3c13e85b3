use super::*;

/// `name` for all of a node, and `name(a b)` for some of its columns.
pub fn affected(project: &Project, name: &str) -> Vec<String> {
    let line = |it: &Value| {
        let columns =
            it["columns"].as_array().map(|all| Vec::from_iter(all.iter().filter_map(Value::as_str)).join(" "));
        let [kind, name] = ["kind", "name"].map(|member| it[member].as_str().unwrap());
        format!("{kind} {name}{}", columns.map(|it| format!("({it})")).unwrap_or_default())
    };
    project.shown(&["impact", name])["affected"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn columns_are_followed_through_joins_groups_unions_and_subqueries() {
    let mixed = "with both as (select device, at, value as v from readings where device in (select id from devices where scale > 1) \
                 union all select room, minute, mean from rooms) \
                 select device, at, v, lag(v) over (partition by device order by at) as before from both";
    let project =
        Project::with_pipelines(&[plant(), vec![pipeline("mixed", mixed, "schedule: {cron: '0 6 * * *'}")]].concat());
    let links = |target: &str| {
        project.sql(&format!(
            "select concat(target_column, case when is_copy then ' = ' else ' < ' end, source, '.', source_column) \
             from system.column_lineage where target = '{target}' and source_column is not null order by 1"
        ))
    };
    let listed = |links: &str| Value::from_iter(links.split(", ").map(|link| json!([link])));
    assert_eq!(
        links("scaled"),
        listed(
            " < devices.id,  < readings.device, at = readings.at, device = readings.device, room = devices.room, \
                scaled < devices.scale, scaled < readings.value"
        )
    );
    assert_eq!(
        links("rooms"),
        listed(" < scaled.at,  < scaled.room, mean < scaled.scaled, minute < scaled.at, room = scaled.room")
    );
    assert_eq!(
        links("mixed"),
        listed(
            " < devices.id,  < devices.scale,  < readings.device, at = readings.at, at = rooms.minute, \
                before < readings.at, before < readings.device, before < readings.value, \
                before < rooms.mean, before < rooms.minute, before < rooms.room, \
                device = readings.device, device = rooms.room, v = readings.value, v = rooms.mean"
        )
    );
    assert_eq!(
        project.sql("select source, target, target_kind from system.lineage where through = 'rooms' order by 1"),
        json!([["rooms", "rooms", "alert"], ["scaled", "rooms", "stream"]])
    );
    project.run(&["lineage"]).expect(0).says("alert rooms");
}

#[test]
fn impact_lists_what_depends_on_a_stream_a_column_or_a_device() {
    let written = "output: {stream: rooms, entities: {type: Room, id: room, attributes: {load.mean: mean, count: n}}}";
    let project =
        Project::with_pipelines(&[plant(), vec![format!("kind: Pipeline\nname: loads\n{written}\n")]].concat());
    project.push("readings", &[reading("it's", 0, 1)]);
    let further = ["pipeline loads", "entities entities.Room(load)", "alert rooms"];
    let of_value = ["pipeline scaled", "stream scaled(scaled)", "pipeline rooms", "stream rooms(mean)"];
    assert_eq!(affected(&project, "Readings.value"), [&of_value[..], &further].concat());
    let of_all = affected(&project, "readings");
    assert_eq!(
        [&of_all[1], &of_all[3], &of_all[5]],
        ["stream scaled", "stream rooms", "entities entities.Room(count load)"]
    );
    assert_eq!((affected(&project, "it's"), affected(&project, "devices.id")), (of_all.clone(), of_all));
    assert_eq!(each(&project.shown(&["impact", "scaled"])["affected"], "owner")[1], "care");

    project.run(&["impact", "it's"]).expect(0).says("it's has records in readings");
    project.run(&["impact", "entities.Room"]).expect(0).says("Nothing depends on it");
    project.run(&["impact", "readings.valeu"]).expect(2).says("did you mean `value`");
    project.run(&["impact", "redings"]).expect(2).says("did you mean `readings`");
}

#[test]
fn impact_goes_through_bound_entities_context_and_foreign_keys() {
    let bound = devices().replace("mode: upsert", "mode: upsert, entity: {type: Device, prefix: 'urn:'}");
    let copied = "{name: place, logicalType: string, customProperties: [{property: weir, value: {context: room}}]}";
    let log = contract(
        "log",
        "1.0.0",
        "context: {type: Device, id: device, prefix: 'urn:'}",
        &["{name: device, logicalType: string}", copied],
    );
    let checked = "{name: device, logicalType: string, relationships: [{to: 'f0.yaml#devices.id'}]}";
    let project = Project::with_pipelines(&[bound, log, contract("repairs", "1.0.0", "", &[checked])]);
    assert_eq!(affected(&project, "devices.room"), ["entities entities.Device(room)", "stream log(place)"]);
    assert_eq!(affected(&project, "devices.scale"), ["entities entities.Device(scale)"]);
    assert_eq!(affected(&project, "devices.id"), ["entities entities.Device", "stream repairs", "stream log"]);
    assert_eq!(project.sql("select downstream from system.purity where dataset = 'devices'"), json!([[2]]));
    project.add_devices();
    project.run(&["impact", "urn:a"]).expect(0).says("urn:a has records in devices");
}

#[test]
fn an_incident_names_the_one_upstream_and_what_it_affects() {
    let limited = |name: &str| {
        let rule =
            "{name: value, logicalType: number, quality: [{metric: nullValues, mustBeLessThan: 10, unit: percent}]}";
        let key = [
            "{name: device, logicalType: string, primaryKey: true}",
            "{name: at, logicalType: timestamp, primaryKey: true}",
        ];
        contract(name, "1.0.0", "time: at, series: [device], window: 1m", &[key[0], key[1], rule])
    };
    let doubled = pipeline("doubled", "select device, at, value * 2 as value from raw", "");
    let counted = pipeline("counted", "select device, count(*) as n, max(value) as most from doubled group by 1", "");
    let project =
        Project::with_pipelines(&[limited("raw"), limited("doubled"), limited("unrelated"), doubled, counted]);
    for stream in ["raw", "unrelated"] {
        project.push(stream, &Vec::from_iter((0..300).map(|second| reading("a", second, Value::Null))));
    }
    let id_of = |stream: &str| {
        let query = format!("select id from system.incidents where stream = '{stream}' and test like 'rule%'");
        eventually("the incident", || project.sql(&query)[0][0].as_str().map(str::to_owned))
    };
    let [raw, doubled, unrelated] = ["raw", "doubled", "unrelated"].map(id_of);
    let detail = project.shown(&["incidents", "show", &doubled]);
    assert_eq!(
        (&detail["likely_cause"]["stream"], &detail["affects"][1]["columns"]),
        (&json!("raw"), &json!(["most"]))
    );
    project.run(&["incidents", "show", &raw]).expect(0).says("Affects: doubled, counted").hides("Likely cause");
    project.run(&["incidents", "show", &unrelated]).expect(0).hides("Likely cause").hides("Affects");
}

#[test]
fn the_mobility_example_has_the_published_centralities() {
    let (mut project, example) = (Project::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/mobility"));
    project.run(&["test", example]).expect(0);
    project.start_with(&["serve", example, "--data", ".weir"]);
    assert_eq!(
        project.sql("select dataset, degree, betweenness, closeness, downstream from system.purity order by 1"),
        json!([
            ["cam", 0.25, 0.0, 0.0, 4],
            ["cam_datex", 0.375, 4.0 / 56.0, 0.25, 2],
            ["cam_meteo", 0.25, 0.0, 0.25, 0],
            ["datex", 0.125, 0.0, 0.0, 3],
            ["denm", 0.25, 0.0, 0.0, 3],
            ["denm_meteo", 0.25, 0.0, 0.25, 0],
            ["itsc_data", 0.375, 4.0 / 56.0, 1.0 / 3.0, 1],
            ["itsc_meteo", 0.25, 0.0, 0.375, 0],
            ["meteo", 0.375, 0.0, 0.0, 3],
        ])
    );
}

#[test]
fn of_two_streams_that_are_as_bad_the_one_that_feeds_more_is_to_be_fixed_first() {
    let lonely = readings("1.0.0", 100).replace("readings", "lonely");
    let project = Project::with_pipelines(&[plant(), vec![lonely]].concat());
    for stream in ["lonely", "readings"] {
        project.push(stream, &[reading("a", 0, 1), reading("a", 1, 500)]);
    }
    let ranked = eventually("the scores", || {
        let rows = project
            .sql("select dataset, priority / (1 - score) from system.purity where priority > 0 order by priority desc");
        rows.get(1).is_some().then_some(rows)
    });
    let near = |row: usize, share: f64| (ranked[row][1].as_f64().unwrap() - share).abs() < 1e-9;
    assert!(ranked[0][0] == "readings" && near(0, 3.0 / 5.0) && near(1, 1.0 / 5.0), "{ranked}");
    assert_eq!(project.sql("select score, priority from system.purity where dataset = 'rooms'"), json!([[null, null]]));
}

use super::*;

fn pallets(version: &str, more: &[&str]) -> String {
    contract("pallets", version, "", &[more, &["{name: id, logicalType: integer, required: true}"]].concat())
}

#[test]
fn a_streams_contracts_are_the_versions_of_its_subjects() {
    let mut project = Project::serving(&[&pallets("1.0.0", &[])]);
    project.apply(&pallets("1.0.1", &[])).expect(0);
    project.apply(&pallets("1.1.0", &["{name: kg, logicalType: number}"])).expect(0);
    assert_eq!(get(&project, "/subjects"), json!(["pallets-json", "pallets-protobuf", "pallets-value"]));
    project.apply(&pallets("2.0.0", &["{name: dock, logicalType: string}"])).expect(0);
    let latest = get(&project, "/subjects/pallets-value/versions/latest");
    assert_eq!(latest["metadata"]["properties"]["weir.contract.version"], "2.0.0");
    project.across_restarts(|project| {
        assert_eq!(get(project, "/subjects/pallets-value/versions"), json!([1, 2, 3]));
        assert_eq!(get(project, "/subjects/pallets-value/versions/3"), latest);
        assert_eq!(get(project, "/subjects/pallets-json/versions/2/schema")["required"], json!(["id"]));
        // A field keeps its number wherever it moves, and no other gets that of one that is gone.
        let source = get(project, "/subjects/pallets-protobuf/versions/3/schema");
        assert!(source.as_str().unwrap().contains("string dock = 3;\n  int64 id = 1;\n  reserved 2;"), "{source}");
    });

    let mut revised: Value = latest["schema"].as_str().unwrap().parse().unwrap();
    revised["fields"][1]["type"] = "string".into();
    assert_eq!(error_code(&project, "POST /subjects/pallets-value/versions", avro(revised)), 409);
}

#[test]
fn a_producers_own_type_can_use_the_subject_of_a_stream_and_no_contract_then_displaces_it() {
    let project = Project::serving(&[&pallets("1.0.0", &[])]);
    let own = json!({"schemaType": "PROTOBUF", "schema": "syntax = 'proto3'; message Pallet { int32 id = 7; }"});
    assert_eq!(ok(&project, "POST /subjects/pallets-value/versions", own.clone())["version"], 2);
    project.apply(&pallets("1.1.0", &["{name: kg, logicalType: number}"])).expect(0);
    assert_eq!(get(&project, "/subjects/pallets-value/versions/latest")["schema"], own["schema"]);
    assert_eq!(get(&project, "/subjects/pallets-json/versions"), json!([1, 2]));
}

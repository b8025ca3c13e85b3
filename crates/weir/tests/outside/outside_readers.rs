//! Python's `deltalake` reads a stream's table straight from the data folder.

use serde_json::{Value, json};

use crate::python;
use crate::support::*;

const READ: &str = "
import json, os, sys, deltalake
rows = deltalake.DeltaTable(sys.argv[1]).to_pyarrow_table().sort_by('id').to_pylist()
print(json.dumps([{k: v for k, v in row.items() if not k.startswith('_')} for row in rows], default=str), flush=True)
os._exit(0)  # Arrow's threads can abort the interpreter as it shuts down.
";

fn delta_rows(project: &Project) -> Value {
    python(READ, &[project.path(".weir/tables/default/things").to_str().unwrap()])
}

#[test]
fn deltalake_sees_the_current_rows_through_updates_and_contract_changes() {
    let mut properties = vec![
        "{name: id, logicalType: string, primaryKey: true}",
        "{name: 'CO (GT)', logicalType: string}",
        "{name: MM, logicalType: integer, logicalTypeOptions: {format: u64}}",
        "{name: mm, logicalType: time}",
        "{name: at, logicalType: timestamp}",
        "{name: stops, logicalType: array, items: {properties: [{name: day, logicalType: date}]}}",
        "{name: tags, logicalType: map, map: {key: {logicalType: string}, value: {logicalType: integer}}}",
    ];
    let mut project = Project::new();
    project.write("c0.odcs.yaml", contract("things", "1.0.0", "mode: upsert, partitions: 4", &properties));
    project.start_with(&["serve", ".", "--flush-every", "100ms"]);
    let first = json!({"id": "a", "CO (GT)": "2.5", "MM": u64::MAX, "mm": "06:30", "at": time(1), "stops": [{"day": "2026-01-02"}], "tags": {"x": 1}});
    project.push("things", &[json!({"id": "a"}), json!({"id": "b"})]);
    eventually("the table", || project.path(".weir/tables/default/things/_weir/published").exists().then_some(()));
    assert_eq!(delta_rows(&project).as_array().unwrap().len(), 2);

    project.push("things", &[first, json!({"id": "b", "_op": "delete"})]);
    let mut expected = json!({"id": "a", "CO__GT_": "2.5", "MM": u64::MAX.to_string(), "mm_4": "06:30:00",
        "at": "2026-01-01 00:00:01+00:00", "stops": [{"day": "2026-01-02"}], "tags": [["x", 1]]});
    eventually("the update, with the server still running", || {
        (delta_rows(&project) == json!([expected])).then_some(())
    });

    properties[1] = "{name: 'CO (GT)', logicalType: number}";
    project.apply(&contract("things", "2.0.0", "mode: upsert", &properties)).expect(0);
    properties.push("{name: added, logicalType: boolean}");
    project.apply(&contract("things", "2.1.0", "mode: upsert", &properties)).expect(0);
    project.stop();
    (expected["CO__GT_"], expected["added"]) = (json!(2.5), Value::Null);
    assert_eq!(delta_rows(&project), json!([expected]));
}

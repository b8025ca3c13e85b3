//! Entities in a project's files.

use super::*;

fn plant(tag: &str, room: &str) -> String {
    let pump = format!("{{id: 'urn:pump:1', type: Pump, tag: {tag}, power: 7.5, in: {{object: '{room}'}}}}");
    format!("kind: Entities\nname: plant\nentities:\n  - {{id: 'urn:room:1', type: Room, heated: true}}\n  - {pump}\n")
}

#[test]
fn a_file_sets_what_it_names_when_it_changes() {
    let mut project = Project::new();
    project.write("entities/plant.yaml", plant("00417", "urn:room:1"));
    project.start();
    project.upsert(&[json!({"id": "urn:pump:1", "type": "Pump", "power": 9, "flow": 4})]);
    let shown = |project: &Project| project.ld_get("entities/urn:pump:1?format=simplified&pick=tag,power,flow,in");
    project.across_restarts(|project| {
        assert_eq!(shown(project), json!({"tag": "00417", "power": 9, "in": "urn:room:1", "flow": 4}));
    });

    project.write("entities/plant.yaml", plant("P2", "no uri"));
    project.run(&["apply", "."]).expect(1).says("entities/plant.yaml: entity 2: the attribute `in` needs a URI");
    project.write("entities/plant.yaml", plant("P2", "urn:room:1"));
    project.run(&["plan", "."]).expect(0).says("entities plant: would be updated");
    assert_eq!(shown(&project)["tag"], "00417");
    project.run(&["apply", "."]).expect(0);
    assert_eq!(shown(&project), json!({"tag": "P2", "power": 7.5, "in": "urn:room:1", "flow": 4}));
    assert_eq!(project.count("entity_history.room"), 1);
}

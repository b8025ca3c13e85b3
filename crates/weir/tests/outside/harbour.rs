//! An hour of vessel positions in New York harbour, extracted by Sandia National Laboratories.

use serde_json::json;

use crate::corpus;
use crate::support::*;

#[test]
fn vessel_positions_are_kept_once_through_a_crash() {
    let properties = [
        "{name: MMSI, logicalType: integer, primaryKey: true}",
        "{name: BaseDateTime, logicalType: timestamp, primaryKey: true}",
        "{name: LAT, logicalType: number, logicalTypeOptions: {minimum: -90, maximum: 90}}",
        "{name: SOG, logicalType: number}",
    ];
    let mut project = Project::serving(&[&contract("positions", "1.0.0", "partitions: 4", &properties)]);
    let file = corpus("real/NYHarbor_2020_06_30_first_hour.csv");
    let push = |project: &Project| {
        counts(&project.run(&["push", "positions", file.to_str().unwrap(), "--format", "json"]).expect(1).json())
    };
    assert_eq!(push(&project), [8687, 2, 0]);
    project.across_restarts(|project| {
        assert_eq!(push(project), [0, 2, 8687]);
        assert_eq!(
            project.sql("select count(*), count(distinct mmsi), max(sog) from positions"),
            json!([[8687, 295, 38.5]])
        );
        assert_eq!(
            project.sql("select _rule, count(*) from quarantine.positions group by 1"),
            json!([["primaryKey", 2]])
        );
    });
}

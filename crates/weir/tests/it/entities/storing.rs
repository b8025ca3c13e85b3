//! What is written is there after any stop, with its history.

use super::*;

#[test]
fn each_element_of_a_batch_reaches_history() {
    let mut project = Project::serving(&[]);
    project.upsert(&[pump(1, 4, 0), pump(1, 4.25, 60)]);
    project.across_restarts(|project| {
        assert_eq!(project.ld_get("entities/urn:pump:1?format=simplified")["flow"], 4.25);
        let history = project.ld_get("temporal/entities/urn:pump:1?format=temporalValues");
        assert_eq!(history["flow"]["values"], json!([[4, "2026-01-01T00:00:00Z"], [4.25, "2026-01-01T00:01:00Z"]]));
        let mean = project.ld_get("temporal/entities/urn:pump:1?format=aggregatedValues&aggrMethods=avg");
        assert_eq!(mean["flow"]["avg"][0][0], 4.125);
        assert_eq!(project.sql(r#"select avg(number), count(*) from entity_history."Pump""#), json!([[4.125, 2]]));
        assert_eq!(project.sql("select id, flow from entities.pump"), json!([["urn:pump:1", 4.25]]));
    });
}

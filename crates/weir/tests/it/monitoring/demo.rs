use serde_json::json;

use crate::support::*;

#[test]
fn each_of_the_demo_s_planted_faults_is_one_incident() {
    let mut project = Project::new();
    project.start_with(&["demo"]);
    eventually("the gateway's silence", || {
        (project.count("system.incidents where test = 'silence'") > 0).then_some(())
    });
    project.await_scores("readings", "observed_at");
    assert_eq!(
        project.sql("select test, array_sort(series) from system.incidents order by 2"),
        json!([
            ["silence", ["chiller-1-pres", "oven-1-dust", "oven-1-power"]],
            ["flatLine", ["chiller-1-temp"]],
            ["grossRange", ["mixer-1-vib"]],
            ["rejected", ["oven-1-temp"]],
            ["levelShift", ["press-1-pres"]],
        ])
    );
}

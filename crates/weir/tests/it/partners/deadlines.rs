use chrono::{DateTime, TimeDelta, Utc};

use super::*;

/// Each till must deliver by these times, on the clock of a zone that is not UTC.
fn due(version: &str, times: &[DateTime<Utc>]) -> String {
    let times: Vec<_> = times.iter().map(|time| (*time + TimeDelta::minutes(330)).format("%T").to_string()).collect();
    let settings = format!("partner: till, deliveries: {{by: {times:?}, timezone: Asia/Kolkata}}");
    sales(version, &settings).replace("status: active\n", "status: active\nteam: {name: Shops}\n")
}

fn await_rows(project: &Project, query: &str, rows: Value) {
    eventually(&format!("{rows} from {query}"), || (project.sql(query) == rows).then_some(()));
}

const STATES: &str = "select partner, state from system.deadlines where due_at < now() order by partner, due_at";
const INCIDENTS: &str = "select title, state from system.incidents where test = 'delivery' order by title";

#[test]
fn a_missed_delivery_is_an_incident_until_a_late_one_comes() {
    let (receiver, mut project) = (Receiver::new(), Project::new());
    project.write("c0.odcs.yaml", sales("1.0.0", "partner: till"));
    let pager = format!(
        "kind: Connector\nname: pager\nowners: [Shops]\ntype: webhook\nsettings: {{url: '{}'}}\n",
        receiver.url("/")
    );
    project.write("pager.yaml", pager);
    project.start();
    let [a, b, c, empty] = ["a", "b", "c", "empty"].map(|name| partner(&project, name, "sales"));
    deliver(&project, &a, &[sale("a", 1, 1)]);
    deliver(&project, &c, &[sale("c", 1, -1)]);
    deliver(&project, &empty, &[]);
    assert_eq!(answer(delivery(&project, &b, &[]).body("")).0, 200);
    let deadline = Utc::now() + TimeDelta::seconds(8);
    project.apply(&due("1.1.0", &[deadline])).expect(0);
    await_rows(&project, "select count(*) >= 4 from system.deadlines", json!([[true]]));

    // The deadline passes while the server is down.
    project.kill();
    std::thread::sleep((deadline - Utc::now()).to_std().unwrap_or_default());
    project.start();
    let titles = ["b", "c"].map(|name| format!("sales, partner:{name}: missed a delivery"));
    await_rows(&project, INCIDENTS, json!([[titles[0], "open"], [titles[1], "open"]]));
    assert_eq!(project.sql(STATES), json!([["a", "on_time"], ["b", "missed"], ["c", "missed"], ["empty", "on_time"]]));
    receiver.awaited(2);

    project.kill();
    project.start();
    let late = deliver(&project, &b, &[sale("b", 1, 1)]);
    await_rows(&project, INCIDENTS, json!([[titles[0], "resolved"], [titles[1], "open"]]));
    let is_resolution = |notice: Value| notice["type"] == "alert.resolved" && notice["data"]["title"] == titles[0];
    eventually("the notice", || receiver.requests().iter().any(|it| is_resolution(it.json())).then_some(()));
    project.across_restarts(|project| {
        assert_eq!(
            project.sql("select state, receipt from system.deadlines where partner = 'b' order by due_at"),
            json!([["late", late["delivery"]["id"]], ["due", null]])
        );
        assert_eq!(project.sql(INCIDENTS), json!([[titles[0], "resolved"], [titles[1], "open"]]));
        assert_eq!(
            project.sql("select partner, rank, on_time, late, missed from system.partners order by partner"),
            json!([["a", 1, 1, 0, 0], ["b", 3, 0, 1, 0], ["c", 3, 0, 0, 1], ["empty", 1, 1, 0, 0]])
        );
    });

    project.apply(&sales("1.2.0", "partner: till")).expect(0);
    await_rows(&project, INCIDENTS, json!([[titles[0], "resolved"], [titles[1], "resolved"]]));
    await_rows(&project, "select count(*) from system.deadlines where state = 'due'", json!([[0]]));
}

#[test]
fn an_incident_that_was_resolved_by_hand_opens_again_with_the_next_miss() {
    let project = Project::serving(&[&sales("1.0.0", "partner: till")]);
    partner(&project, "a", "sales");
    let open = "select id from system.incidents where test = 'delivery' and state = 'open'";
    for (version, missed) in [("1.1.0", 1), ("1.2.0", 2)] {
        project.apply(&due(version, &[Utc::now() + TimeDelta::seconds(6)])).expect(0);
        let id = eventually("the incident", || project.sql(open)[0][0].as_str().map(str::to_owned));
        assert_eq!(project.count("system.deadlines where state = 'missed'"), missed);
        project.run(&["incidents", "resolve", &id]).expect(0);
    }
}

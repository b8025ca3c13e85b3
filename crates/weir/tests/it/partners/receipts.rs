use super::*;

/// Of the body below, by `sha256sum`.
const HASH: &str = "43a2ed5e678ed93f929fd3be68ea20ccc2ca894651ed3d6243119c9951b0f61d";

#[test]
fn each_delivery_has_a_receipt_that_only_its_partner_can_fetch() {
    let mut project = Project::serving(&[&sales("1.0.0", "partner: till")]);
    let (a, b) = (partner(&project, "a", "sales"), partner(&project, "b", "sales"));
    let send = |query: &str| {
        let request = project.request_as(&a, "POST", &format!("/api/v1/streams/sales/records?{query}"));
        answer(request.header("content-type", "text/csv").body("till,n,total\na,1,5\na,1,5\na,2,-5\n")).1
    };
    assert!(send("dry_run=true")["delivery"].is_null());
    let reply = send("source=day.csv");
    assert_eq!((counts(&reply), &reply["delivery"]["sha256"]), ([1, 1, 1], &json!(HASH)));
    assert!(project.push("sales", &[sale("own", 1, 1)])["delivery"].is_null());
    // Small requests that arrive together share a commit.
    std::thread::scope(|threads| {
        let (project, b) = (&project, &b);
        (0..20).for_each(|n| _ = threads.spawn(move || deliver(project, b, &[sale("b", n, 1)])));
    });
    let (id, received_at) = (reply["delivery"]["id"].as_str().unwrap(), &reply["delivery"]["received_at"]);
    project.across_restarts(|project| {
        assert_eq!(get(project, &a, &format!("sales/receipts/{id}")), (200, reply.clone()));
        assert_eq!(get(project, &a, "sales/receipts").1, json!([reply]));
        assert_eq!(get(project, &a, &format!("sales/receipts?before={}", received_at.as_str().unwrap())).1, json!([]));
        assert_eq!(get(project, &b, &format!("sales/receipts/{id}")).0, 404);
        assert_eq!(get(project, &b, "sales/receipts/x' or 'a'='a").0, 404);
        assert_eq!(
            project.sql("select id, accepted, quarantined, duplicates, sha256, bytes, source from receipts.sales where partner = 'a'"),
            json!([[id, 1, 1, 1, HASH, 32, "day.csv"]])
        );
        let of_b = "select count(distinct id), count(distinct sha256), sum(accepted) from receipts.sales where partner = 'b'";
        assert_eq!(project.sql(of_b), json!([[20, 20, 20]]));
    });
    project.run(&["partners", "receipts", "sales", "--partner", "a"]).expect(0).says(id).says(HASH);
}

#[test]
fn the_scorecard_ranks_those_that_were_measured() {
    let project = Project::serving(&[&sales("1.0.0", "partner: till")]);
    project.run(&["partners"]).expect(0).says("There are no partners");
    for (name, totals) in [("sloppy", &[1, -1, -1, 1][..]), ("good", &[1]), ("equal", &[1, 1]), ("silent", &[])] {
        let token = partner(&project, name, "sales");
        (0..).zip(totals).for_each(|(n, total)| _ = deliver(&project, &token, &[sale(name, n, *total)]));
    }
    assert_eq!(
        project.sql(
            "select rank, partner, score, punctuality, deliveries, streams from system.partners order by rank, partner"
        ),
        json!([
            [1, "equal", 1.0, null, 2, ["sales"]],
            [1, "good", 1.0, null, 1, ["sales"]],
            [3, "sloppy", 0.5, null, 4, ["sales"]],
            [null, "silent", null, null, 0, ["sales"]]
        ])
    );
    project.run(&["partners"]).expect(0).says("50%");
}

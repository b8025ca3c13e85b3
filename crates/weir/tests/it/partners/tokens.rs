use super::*;
use crate::pipelines::pipeline;

fn states(project: &Project) -> Vec<String> {
    let tokens = project.run(&["token", "list", "--format", "json"]).expect(0).json();
    let state = |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["state"].as_str().unwrap());
    tokens.as_array().unwrap().iter().map(state).collect()
}

fn make(project: &Project, options: &[&str]) -> (String, String) {
    let made = project.run(&[&["token", "create", "--format", "json"], options].concat()).expect(0).json();
    (made["token"].as_str().unwrap().to_owned(), made["id"].as_str().unwrap().to_owned())
}

#[test]
fn a_token_that_is_revoked_or_has_expired_stays_refused() {
    let mut project = Project::serving(&[&sales("1.0.0", "partner: till")]);
    let (kept, _) = make(&project, &["--partner", "a", "--stream", "sales", "--expires", "90d"]);
    let (revoked, id) = make(&project, &["--partner", "b", "--stream", "sales"]);
    let (brief, _) = make(&project, &["--partner", "c", "--stream", "sales", "--expires", "1s"]);
    deliver(&project, &revoked, &[sale("b", 1, 1)]);
    project.run(&["token", "revoke", &id]).expect(0).says("revoked");
    project.run(&["token", "revoke", "nothing"]).expect(2).says("weir token list");
    eventually("the expiry", || (answer(delivery(&project, &brief, &[])).0 == 401).then_some(()));
    project.across_restarts(|project| {
        let statuses = [&kept, &revoked, &brief].map(|token| answer(delivery(project, token, &[])).0);
        assert_eq!(statuses, [200, 401, 401]);
        assert_eq!(states(project), ["a active", "b revoked", "c expired"]);
    });
    assert!(!project.run(&["token", "list"]).expect(0).says("sales").out.contains(&kept));
    for (options, complaint) in [
        (&["--partner", "a b", "--stream", "sales"][..], "letters"),
        (&["--partner", "a", "--stream", "sails"], "no stream"),
        (&["--partner", "a", "--stream", "sales", "--role", "editor"], "producer"),
        (&["--role", "viewer", "--expires", "2001-01-01T00:00:00Z"], "time to come"),
        (&["--role", "producer", "--name", "partner:a"], "cannot have"),
    ] {
        project.run(&[&["token", "create"], options].concat()).expect(2).says(complaint);
    }
}

#[test]
fn revoking_a_token_ends_its_tail_and_not_what_it_applied() {
    let project = Project::serving(&[&sales("1.0.0", "")]);
    let (editor, id) = make(&project, &["--role", "editor"]);
    project.write("p.yaml", pipeline("totals", "select till, sum(total) as total from sales group by till", ""));
    project.run(&["apply", ".", "--token", &editor]).expect(0);
    let tail = project.request_as(&editor, "GET", "/api/v1/streams/sales/tail").send().unwrap();
    project.run(&["token", "revoke", &id]).expect(0);
    project.push("sales", &[sale("after", 1, 5)]);
    assert!(!tail.text().unwrap_or_default().contains("after"));
    eventually("the pipeline", || (project.count("totals") == 1).then_some(()));
}

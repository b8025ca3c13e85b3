use super::*;

#[test]
fn a_partner_reaches_its_own_streams_and_nothing_else() {
    let project =
        Project::serving(&[&sales("1.0.0", "partner: till"), &contract("payroll", "1.0.0", "", &["{name: n}"])]);
    let token = partner(&project, "a", "sales");
    let description = answer(project.request("GET", "/api/v1/openapi.json")).1;
    let mut open = Vec::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let ask = |stream| {
                let request = project.request_as(&token, &method.to_uppercase(), &path.replace("{stream}", stream));
                answer(request.json(&json!({})))
            };
            let (own, other, absent) = (ask("sales"), ask("payroll"), ask("payro11"));
            open.extend((own.0 == 200).then(|| path.trim_start_matches("/api/v1").to_owned()));
            assert!(own.0 < 500 && !own.1.to_string().contains("payroll"), "{method} {path}: {own:?}");
            assert_eq!(other.1.to_string().replace("payroll", "payro11"), absent.1.to_string(), "{method} {path}");
            assert!(other.0 >= 400 || !path.contains("{stream}"), "{method} {path}: {other:?}");
        }
    }
    open.sort();
    let of_stream = ["", "/openapi.json", "/receipts", "/rejections"].map(|end| format!("/streams/{{stream}}{end}"));
    open.retain(|path| !["/healthz", "/openapi.json", "/tenants"].contains(&path.as_str()));
    assert_eq!(open, of_stream);

    assert_eq!(answer(project.request_as(&token, "GET", "/registry/subjects")).0, 403);
    let entity = json!({"id": "urn:ngsi-ld:Till:b", "type": "Till"});
    for (path, body) in [
        ("/api/v1/sql", json!({"query": "select 1"})),
        ("/api/v1/streams/sales/retract", json!({"where": "true", "reason": "x"})),
        ("/api/v1/streams/sales/records?replace=true&reason=x", sale("a", 1, 1)),
        ("/api/v1/lineage", json!({"job": {"namespace": "a", "name": "b"}, "eventTime": time(0)})),
        ("/ngsi-ld/v1/entities", entity.clone()),
        ("/v2/entities", entity),
    ] {
        assert_eq!(answer(project.request_as(&token, "POST", path).json(&body)).0, 403, "{path}");
    }
}

#[test]
fn a_partner_cannot_touch_or_probe_the_records_of_another() {
    for mode in ["append", "upsert"] {
        let mut project = Project::serving(&[&sales("1.0.0", &format!("partner: till, mode: {mode}, partitions: 4"))]);
        let (a, b) = (partner(&project, "a", "sales"), partner(&project, "b", "sales"));
        deliver(&project, &b, &[sale("b", 1, 777)]);
        // The same record, another value for its key, a key that is still free, and a record that breaks a rule.
        let mut attempts = vec![sale("b", 1, 777), sale("b", 1, 5), sale("b", 2, 5), sale("b", 1, -5)];
        attempts.extend((mode == "upsert").then(|| json!({"till": "b", "n": 1, "_op": "delete"})));
        for attempt in &attempts {
            let reply = deliver(&project, &a, std::slice::from_ref(attempt));
            let message = "till: `b` is not the partner whose token sent it";
            let reason = json!({"row": 1, "property": "till", "rule": "partner", "value": "b", "message": message});
            assert_eq!((counts(&reply), &reply["rejections"]), ([0, 1, 0], &json!([reason])), "{attempt}");
        }
        assert_eq!(counts(&deliver(&project, &a, &[sale("a", 1, 1), sale("b", 3, 1)])), [1, 1, 0]);
        assert_eq!(counts(&deliver(&project, &b, &[sale("b", 2, 2), sale("b", 1, -5)])), [1, 1, 0]);
        project.across_restarts(|project| {
            assert_eq!(project.run(&["replay", "sales", "--format", "json"]).json()["released"], 0);
            assert_eq!(
                project.sql("select till, n, total, _producer from sales order by 1, 2"),
                json!([["a", 1, 1.0, "partner:a"], ["b", 1, 777.0, "partner:b"], ["b", 2, 2.0, "partner:b"]])
            );
            assert_eq!(get(project, &a, "sales/rejections").1.as_array().unwrap().len(), attempts.len() + 1);
            let own = get(project, &b, "sales/rejections").1;
            assert_eq!((own.as_array().unwrap().len(), &own[0]["reasons"][0]["rule"]), (1, &json!("minimum")));
            assert_eq!(get(project, &a, "sales/rejections?partner=b").0, 403);
        });
    }
}

#[test]
fn each_partner_has_idempotency_keys_of_its_own() {
    let mut project = Project::serving(&[&contract("sales", "1.0.0", "", &["{name: till}"])]);
    let tokens = [partner(&project, "a", "sales"), partner(&project, "b", "sales"), project.token.clone()];
    let send = |project: &Project, token, till| {
        answer(delivery(project, token, &[json!({"till": till})]).header("Idempotency-Key", "monday"))
    };
    let first = [0, 1, 2].map(|sender| send(&project, &tokens[sender], sender).1);
    assert!(first.iter().all(|reply| counts(reply) == [1, 0, 0] && reply["repeated"].is_null()), "{first:?}");
    project.across_restarts(|project| {
        for sender in 0..3 {
            let again = send(project, &tokens[sender], sender).1;
            assert_eq!((&again["repeated"], &again["delivery"]), (&json!(true), &first[sender]["delivery"]));
            assert_eq!(send(project, &tokens[sender], 9).0, 409);
        }
        assert_eq!((project.count("sales"), project.count("receipts.sales")), (3, 2));
    });
}

#[test]
fn a_keyed_stream_is_shared_only_while_its_contract_keeps_partners_apart() {
    let project = Project::serving(&[&sales("1.0.0", "")]);
    let mistake = project.run(&["token", "create", "--partner", "aa", "--stream", "sales", "--format", "json"]).json();
    project.run(&["token", "revoke", mistake["id"].as_str().unwrap()]).expect(0);
    let a = partner(&project, "a", "sales");
    assert_eq!(counts(&deliver(&project, &a, &[sale("any", 1, 1)])), [1, 0, 0]);
    project.run(&["token", "create", "--partner", "b", "--stream", "sales"]).expect(2).says("set `partner`");

    project.apply(&sales("2.0.0", "partner: till")).expect(0);
    let b = partner(&project, "b", "sales");
    project.apply(&sales("3.0.0", "")).expect(0);
    assert_eq!([&a, &b].map(|token| answer(delivery(&project, token, &[sale("a", 2, 1)])).0), [503, 503]);

    let unique = sales("4.0.0", "partner: till").replace("name: total,", "name: total, unique: true,");
    project.apply(&unique).expect(1).says("one partner could take another's `total`");
    project.apply(&sales("4.0.0", "partner: till, entity: {type: Sale, id: n}")).expect(1).says("another's entities");
}

#[test]
fn a_partner_reads_only_its_own_part_of_the_contract() {
    let deliveries =
        "deliveries: [{from: [a, rival], by: '23:00', timezone: Europe/Berlin}, {from: rival, by: '07:15'}]";
    let text = sales("1.0.0", &format!("partner: till, {deliveries}"))
        .replace("name: till,", "name: till, logicalTypeOptions: {pattern: '^(a|rival)$'},")
        .replace("name: total,", "name: total, description: '<script>alert(1)</script>',")
        + "  - {name: margins, properties: [{name: percent}]}\n";
    let project = Project::serving(&[&text]);
    let token = partner(&project, "a", "sales");
    let guide =
        project.run(&["partners", "guide", "sales", "--token", &token, "--public-url", "https://data.example.com"]);
    let guide = guide.expect(0).says("by 23:00 (Europe/Berlin) every day").says("is below the minimum, 0");
    let guide = guide.says("https://data.example.com/api/v1/streams/sales/records").says("&lt;script&gt;").out;
    for seen in
        [get(&project, &token, "sales").1.to_string(), get(&project, &token, "sales/openapi.json").1.to_string(), guide]
    {
        assert!(seen.contains("23:00") && ["rival", "07:15", "margins"].iter().all(|it| !seen.contains(it)), "{seen}");
    }
    project.write("day.csv", "till,n,total\na,1,5\na,2,-5\nc,3,5\n");
    let pushed =
        project.run(&["push", "sales", "day.csv", "--token", &token]).expect(1).says("1 accepted, 2 quarantined");
    assert!(!pushed.says("Receipt").says("weir partners rejections sales").out.contains("rival"));
    project.run(&["partners", "rejections", "sales", "--token", &token]).expect(0).says("a,2,-5").says("day.csv");
}

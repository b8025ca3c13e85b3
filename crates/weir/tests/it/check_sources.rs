//! Where `weir check` finds each object's data.

use serde_json::json;

use crate::support::*;

const SHOP: &str = "schema:
  - {name: orders, physicalName: SALES_HEAD, properties: [{name: id, logicalType: integer, primaryKey: true}]}
  - {name: lines, properties: [{name: order, logicalType: integer, relationships: [{to: orders.id}]}]}";
const ORPHAN: [&str; 1] = ["lines.order foreignKey fail 1"];

fn shop(files: [&str; 2], servers: &str) -> Project {
    let project = Project::new();
    project.write("contracts/shop.yaml", contract_of(&[SHOP, servers]));
    project.write(files[0], "id\n1\n2\n");
    project.write(files[1], "order\n1\n2\n3\n");
    project
}

#[test]
fn files_go_to_objects_by_name_or_as_told() {
    for (files, arguments) in [
        (["orders.csv", "lines.csv"], "*.csv"),
        (["sales_head-2026.csv", "lines/day=1/part.csv"], "lines/day=1/*.csv sales_head-2026.csv"),
        (["a.csv", "orders.csv"], "orders=a.csv lines=orders.csv"),
        (["a.csv", "b.csv"], "SALES_HEAD=a.csv b.csv --object lines"),
    ] {
        let ran = shop(files, "").check(&format!("contracts/shop.yaml {arguments}")).expect(1);
        assert_eq!(ran.broken_rules(), ORPHAN, "{arguments}");
    }
    let project = shop(["a.csv", "lines.csv"], "");
    project.check("contracts/shop.yaml *.csv").expect(2).says("a.csv is not named after").says("orders, lines");
    project.check("contracts/shop.yaml ordres=a.csv").expect(2).says("no schema object `ordres`").says("orders");
    project.check("contracts/shop.yaml a.csv --object ordres").expect(2).says("no schema object `ordres`");
    project.check("contracts/shop.yaml").expect(2).says("has no `servers`");
    project.check("contracts/shop.yaml mysql://me:hush@127.0.0.1/db").expect(2).says("mysql://").hides("hush");
}

#[test]
fn an_object_with_no_data_is_never_a_pass() {
    let project = shop(["orders.csv", "lines.csv"], "");
    let ran = project.check("contracts/shop.yaml lines.csv").expect(0);
    assert_eq!(ran.broken_rules(), ["lines.order foreignKey warn 0", "orders data warn 0"]);
    assert_eq!(project.check("contracts/shop.yaml orders.csv").json()["verdict"], "warn");
    assert_eq!(project.check("contracts/shop.yaml orders.csv --object orders").json()["verdict"], "pass");
}

#[test]
fn each_object_has_its_own_row_files_and_no_input_is_overwritten() {
    let project = shop(["orders.csv", "bad.lines.csv"], "");
    let check = |options: &str| project.check(&format!("contracts/shop.yaml orders.csv lines=bad.lines.csv {options}"));
    check("--good-rows good.jsonl --bad-rows bad.jsonl").expect(1);
    assert_eq!(project.json_lines("good.lines.jsonl"), [json!({"order": 1}), json!({"order": 2})]);
    assert_eq!(project.json_lines("bad.lines.jsonl")[0]["_row"], 3);
    assert_eq!((project.json_lines("good.orders.jsonl").len(), project.read("bad.orders.jsonl").len()), (2, 0));

    check("--bad-rows contracts/../bad.csv").expect(2).says("this check reads it");
    check("--good-rows same.csv --bad-rows ./same.csv").expect(2).says("other rows go there");
    std::fs::hard_link(project.path("orders.csv"), project.path("link.csv")).unwrap();
    project.check("contracts/shop.yaml orders.csv --good-rows link.csv").expect(2).says("this check reads it");
    assert_eq!(project.read("orders.csv") + &project.read("bad.lines.csv"), "id\n1\n2\norder\n1\n2\n3\n");
}

#[test]
fn good_rows_keep_an_undeclared_column_that_only_a_later_file_has() {
    let project = shop(["orders.csv", "lines.csv"], "");
    project.write("orders2.csv", "id,note\n3,late\n");
    project.check("contracts/shop.yaml orders*.csv --good-rows good.csv").expect(0);
    assert_eq!(project.read("good.csv"), "id,_extra\n1,\n2,\n3,\"{\"\"note\"\":\"\"late\"\"}\"\n");
}

#[test]
fn a_local_server_names_files_by_placeholder_glob_or_folder() {
    for (files, path) in [
        (["contracts/SALES_HEAD.csv", "contracts/lines.csv"], "./{model}.csv"),
        (["data/orders.txt", "data/lines.txt"], "data/{object}.txt"),
        (["data/orders/2026/01/a.csv", "data/lines/b.csv"], "../data/${object}/**/*.csv"),
        (["data/orders/2026/a", "data/lines/b"], "../data/{object}"),
        (["data/orders.csv", "data/lines.csv"], "${FOLDER}/*.csv"),
    ] {
        let project = shop(files, &format!("servers: [{{server: s, type: local, format: csv, path: '{path}'}}]"));
        project.write("data/lines/_SUCCESS", "done\nyes\n");
        let ran = project.check_with("contracts/shop.yaml", &[("FOLDER", "data")]).expect(1);
        assert_eq!((ran.broken_rules(), &ran.json()["rows"]), (vec![ORPHAN[0].to_owned()], &json!(5)), "{path}");
    }
}

#[test]
fn only_the_chosen_server_is_resolved() {
    let servers = "servers:
      - {server: here, type: local, format: csv, path: '{object}.csv'}
      - {server: there, type: local, format: csv, path: '${ELSEWHERE}/{object}.csv'}
      - {server: bus, type: kafka, host: 127.0.0.1}";
    let project = shop(["orders.csv", "lines.csv"], servers);
    let check = |options: &str| project.check(&format!("contracts/shop.yaml {options}"));
    project.check("contracts/shop.yaml").expect(2).says("here, there, bus").says("--server");
    assert_eq!(check("--server here").expect(1).broken_rules(), ORPHAN);
    assert_eq!(check("--server here --object lines").expect(1).broken_rules(), ORPHAN);
    check("--server there").expect(2).says("the variable ELSEWHERE");
    check("--server bus").expect(2).says("type `kafka`");
    check("orders.csv lines.csv --server hear").expect(2).says("no server `hear`");

    std::fs::rename(project.path("lines.csv"), project.path("new.csv")).unwrap();
    check("--server here").expect(2).says("lines, on server `here`: there is no file");
    check("--server here --object orders").expect(0);
    assert_eq!(check("lines=new.csv --server here").expect(1).broken_rules(), ORPHAN);
}

#[test]
fn a_server_says_how_its_files_are_written() {
    let project = Project::new();
    let server = "servers: [{server: s, type: local, path: towns.dat, format: json, encoding: windows-1252}]";
    project.write("c.yaml", contract_of(&[server, "schema: [{name: towns, properties: [{name: name}]}]"]));
    project.write("towns.dat", b"[{\"name\": \"K\xf6ln\"}]");
    project.check("c.yaml --good-rows good.jsonl").expect(0);
    assert_eq!(project.json_lines("good.jsonl"), [json!({"name": "Köln"})]);
}

#[test]
fn rules_reach_into_other_contracts() {
    let project = Project::new();
    let lines = |file: &str| {
        contract_of(&[&format!(
            "schema:
  - name: lines
    properties:
      - {{name: order, logicalType: integer, relationships: [{{to: '{file}#schema/o/properties/i'}}]}}
      - name: price
        logicalType: integer
        quality: [{{type: custom, engine: weir, implementation: {{test: reconcile, with: '{file}#orders', property: total}}}}]"
        )])
    };
    let orders = "schema: [{name: orders, id: o, properties: [{name: id, id: i, logicalType: integer}, {name: total, logicalType: integer}]}]";
    project.write("a/lines.yaml", lines("../b/orders.yaml"));
    project.write("b/orders.yaml", contract_of(&[orders]));
    project.write("today.csv", "order,price\n1,4\n3,6\n");
    project.write("orders.csv", "id,total\n1,4\n3,6\n");
    project.write("b/stored.csv", "id,total\n1,4\n");

    let ran = project.check("a/lines.yaml today.csv orders.csv").expect(0);
    assert_eq!((&ran.json()["verdict"], &ran.json()["rows"]), (&json!("pass"), &json!(2)));
    project.check("a/lines.yaml orders.csv").expect(2).says("none of the data belongs to a/lines.yaml");
    let not_run = ["lines.order foreignKey warn 0", "lines.price reconcile error 0"];
    assert_eq!(project.check("a/lines.yaml today.csv").expect(2).says("has no `servers`").broken_rules(), not_run);

    let server = "servers: [{server: s, type: local, format: csv, path: stored.csv}]";
    project.write("b/orders.yaml", contract_of(&[orders, server]));
    let ran = project.check("a/lines.yaml today.csv").expect(1);
    assert_eq!(ran.broken_rules(), ["lines.order foreignKey fail 1", "lines.price reconcile fail 1"]);
    project.check("a/lines.yaml today.csv --good-rows b/stored.csv").expect(2).says("this check reads it");

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    project.write("a/lines.yaml", lines(&format!("http://{}/orders.yaml", listener.local_addr().unwrap())));
    assert_eq!(project.check("a/lines.yaml today.csv").expect(2).says("is not fetched").broken_rules(), not_run);
    assert!(listener.accept().is_err());
}

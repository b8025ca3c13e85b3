//! Bad input gets a message that says where and why, and costs nothing else.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::support::*;

#[test]
fn a_fault_in_a_contract_points_at_its_line() {
    let project = Project::new();
    project.write(
        "t.odcs.yaml",
        contract("t", "1.0.0", "", &["{name: a}", "{name: b, logicalType: date, logicalTypeOptions: {minimum: soon}}"]),
    );
    project.write("t.csv", "a\n1\n");
    for arguments in
        [&["lint", "t.odcs.yaml"][..], &["check", "t.odcs.yaml", "t.csv"], &["serve", ".", "--listen", "127.0.0.1:0"]]
    {
        project.run(arguments).expect(1).says("t.odcs.yaml:12:").says("`soon` is not a date");
    }
}

#[test]
fn a_check_names_the_row_column_value_and_rule_or_why_it_could_not_run() {
    let project = Project::new();
    project.write("r.odcs.yaml", readings("1.0.0", 100));
    project.write("day.csv", format!("device,at,value\na,{0},1\nb,{0},\u{1b}[2J\n", time(0)));
    let ran = project
        .run(&["check", "r.odcs.yaml", "day.csv"])
        .expect(1)
        .says("value is not of type number")
        .says("row 2: `\\u{1b}[2J`");
    assert!(!ran.out.contains('\u{1b}'));
    project.write("other.csv", "x,y\n1,2\n");
    project
        .run(&["check", "r.odcs.yaml", "other.csv"])
        .expect(2)
        .says("other.csv: no line names any of the contract's columns");
    project.write("s.odcs.yaml", contract("s", "1.0.0", "", &["{name: pin, classification: restricted}"]));
    assert!(!project.run(&["check", "s.odcs.yaml", "other.csv"]).expect(2).err.contains("x,y"));
    project.write("empty.csv", "");
    project.run(&["check", "r.odcs.yaml", "empty.csv"]).expect(2).says("empty.csv: it is empty");
    project.write("cut.parquet", "PAR1 and no more");
    project.run(&["check", "r.odcs.yaml", "cut.parquet"]).expect(2).says("cut.parquet: cannot read it as Parquet");
    project.run(&["check", "r.odcs.yaml", "nowhere.csv"]).expect(2).says("there is no file nowhere.csv");
}

#[test]
fn requests_past_a_limit_or_out_of_shape_get_a_problem_and_store_nothing() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    let json_push = || project.push_request("readings", "application/json");
    let sql = |query: String| project.request("POST", "/api/v1/sql").json(&json!({"query": query}));
    let bomb = zstd::encode_all(&vec![b' '; 300 << 20][..], 1).unwrap();
    for (request, status, text) in [
        (json_push().header("content-encoding", "zstd").body(bomb), 413, "expands to more than 256 MiB"),
        (json_push().body("{\"a\":".repeat(100_000)), 413, "more than 64 levels"),
        (json_push().header("content-encoding", "gzip").body("plain"), 400, "cannot decompress"),
        (json_push().header("content-encoding", "br").body("{}"), 415, "gzip or zstd"),
        (json_push().body("[{}"), 400, "never closed"),
        (project.push_request("readings", "text/html").body("{}"), 415, "application/x-ndjson"),
        (project.push_request("readngs", "text/csv").body(vec![b'x'; 8 << 20]), 404, "did you mean `readings`?"),
        (project.request("GET", "/api/v1/sql"), 405, "does not take GET"),
        (project.request("GET", "/api/v1/streams/readings/tail?from=9"), 400, "not a place in this stream"),
        (sql(format!("select 1{}", "+1".repeat(100_000))), 413, "operators"),
        (sql(format!("select {}1{}", "(".repeat(500), ")".repeat(500))), 400, "recursion"),
        (sql("select 1/0".to_owned()), 400, "ivide by zero"),
    ] {
        let (found, problem) = answer(request);
        assert!(
            found == status && problem["status"] == status && problem.to_string().contains(text),
            "{text}: {found} {problem}"
        );
    }
    assert_eq!(project.sql(&format!("select 0{} as n", "+1".repeat(2000))), json!([[2000]]));

    let mut socket = std::net::TcpStream::connect(project.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "Host: x\r\nAuthorization: Bearer {}\r\nContent-Type: text/csv\r\nContent-Length: 999999999",
        project.token
    );
    write!(socket, "POST /api/v1/streams/readings/records HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    assert!(BufReader::new(socket).lines().next().unwrap().unwrap().contains("413"));
    assert_eq!(project.sql("select received from system.streams"), json!([[0]]));
}

//! No client and no query can take the server from the others.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const PUSH: &str = "POST /api/v1/streams/readings/records";
const ENDLESS: &str = "select count(*) from range(1000000000000000) where value % 7 = 9";

fn serving(options: &[&str]) -> Project {
    let mut project = Project::new();
    project.write("r.odcs.yaml", readings("1.0.0", 100));
    project.start_with(&[&["serve", "."], options].concat());
    project
}

fn connect(project: &Project, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(project.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}

/// Sends a request's head and `body`, which may be shorter than the head says.
fn begin(project: &Project, line: &str, length: usize, body: &str) -> TcpStream {
    let headers = format!("Authorization: Bearer {}\r\nContent-Type: application/json", project.token);
    connect(project, &format!("{line} HTTP/1.1\r\nHost: weir\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}"))
}

fn begin_query(project: &Project, query: &str) -> TcpStream {
    let body = json!({"query": query}).to_string();
    begin(project, "POST /api/v1/sql", body.len(), &body)
}

fn refusal(project: &Project, query: &str) -> (u16, Value) {
    answer(project.request("POST", "/api/v1/sql").json(&json!({"query": query})))
}

#[test]
fn stalled_clients_hold_up_no_one_and_are_dropped() {
    let project = serving(&["--client-timeout", "3s"]);
    let wide = |second| json!({"device": "d".repeat(100_000), "at": time(second), "value": 1});
    project.push("readings", &(0..150).map(wide).collect::<Vec<_>>());
    let stall = || {
        let unread = [
            begin(&project, "GET /api/v1/streams/readings/tail?from=0", 0, ""),
            begin_query(&project, "select repeat('x', 100) from range(1000000000000)"),
        ];
        (unread, [connect(&project, "POST /api/v1/sql HTTP/1.1\r\nHo"), begin(&project, PUSH, 1000, "[{")])
    };
    let stalled: Vec<_> = (0..4).map(|_| stall()).collect();
    for second in 0..20 {
        assert_eq!(counts(&project.push("readings", &[reading("a", second, 1)])), [1, 0, 0]);
        assert_eq!(project.count("readings"), 151 + u64::from(second));
    }

    let dropped = || project.read("server.log").matches("stopped reading its answer").count();
    eventually("the readers to be dropped", || (dropped() == 8).then_some(()));
    for (_unread, unfinished) in stalled {
        let [head, body] = unfinished.map(|socket| std::io::read_to_string(socket).unwrap());
        assert!(head.is_empty() && body.contains("the body stopped arriving"), "{head}\n{body}");
    }
}

#[test]
fn a_query_past_its_time_is_told_so() {
    let (status, problem) = refusal(&serving(&["--query-timeout", "300ms"]), ENDLESS);
    assert_eq!((status, problem["detail"].as_str().unwrap()), (400, "the query ran for more than 300ms"));
    assert!(problem["hint"].as_str().unwrap().contains("--query-timeout"));
}

#[test]
fn a_sort_spills_and_what_cannot_is_told_so() {
    let project = serving(&["--query-memory", "128"]);
    // 300 MB, in an order that is not the one asked for.
    let rows = "(select value * 7919 % 600000 as n, repeat('x', 500) || value as pad from range(600000))";
    let numbered = format!("select n, pad, row_number() over (order by n, pad) as place from {rows}");
    let sorted = project.sql(&format!("select count(*), min(length(pad)) from ({numbered}) where place = n + 1"));
    assert_eq!(sorted, json!([[600_000, 501]]));

    let (status, problem) = refusal(&project, &format!("select cardinality(array_agg(pad)) from {rows}"));
    assert_eq!(status, 413, "{problem}");
    assert!(problem["hint"].as_str().unwrap().contains("--query-memory"));
    assert_eq!(project.count("readings"), 0);
}

#[test]
fn a_join_spills() {
    let project = serving(&["--query-memory", "128"]);
    // 200 MB on each side.
    let side =
        |step| format!("(select value * {step} % 400000 as n, repeat('x', 500) || value as pad from range(400000))");
    let joined = format!("{} a join {} b on a.n = b.n", side(7919), side(1));
    let query = format!("select count(*), sum(a.n), min(length(a.pad) + length(b.pad)) from {joined}");
    assert_eq!(project.sql(&query), json!([[400_000, 399_999_u64 * 200_000, 1002]]));
}

#[test]
fn writes_that_outrun_the_tables_are_told_to_come_back() {
    let project = serving(&["--flush-every", "100ms"]);
    // No manifest can be written while this folder has the name that a new one starts with.
    let obstacle = project.path(".weir/tables/default/readings/_weir/manifest.json#1");
    std::fs::create_dir(&obstacle).unwrap();
    let push = |second| {
        let body = format!("device,at,value\n{},{},1\n", "d".repeat(8 << 20), time(second));
        project.push_request("readings", "text/csv").body(body).send().unwrap()
    };
    let (taken, refusal) = (0..40).map(|second| (second, push(second))).find(|(_, it)| it.status() != 200).unwrap();
    assert_eq!((refusal.status().as_u16(), &refusal.headers()["retry-after"]), (429, &1.into()));
    assert!(refusal.text().unwrap().contains("faster than tables can be written"));
    assert_eq!(project.count("readings"), u64::from(taken));

    std::fs::remove_dir(obstacle).unwrap();
    eventually("writes to be taken", || (push(taken).status() == 200).then_some(()));
    assert_eq!(project.count("readings"), u64::from(taken) + 1);
}

#[cfg(target_os = "linux")]
mod as_the_kernel_sees_it {
    use super::*;

    fn about_server(project: &Project, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", project.server_id())).unwrap()
    }

    /// The clock ticks that the server takes in a third of a second.
    fn effort(project: &Project) -> u64 {
        let ticks =
            || about_server(project, "stat").split(' ').skip(13).take(2).flat_map(str::parse::<u64>).sum::<u64>();
        let before = ticks();
        std::thread::sleep(Duration::from_millis(333));
        ticks() - before
    }

    #[test]
    fn a_query_stops_when_its_client_goes_away() {
        let project = serving(&[]);
        assert_eq!(project.count("range(10) where value % 7 = 9"), 0);
        let client = begin_query(&project, ENDLESS);
        eventually("the query to run", || (0..3).all(|_| effort(&project) > 0).then_some(()));
        drop(client);
        eventually("the query to stop", || (0..3).all(|_| effort(&project) == 0).then_some(()));
    }

    #[test]
    fn overload_is_told_to_come_back_and_takes_bounded_memory() {
        let (project, mebibyte) = (serving(&[]), vec![b' '; 1 << 20]);
        // Together 1.6 GB, and no body ever ends.
        let send = |_| {
            let mut socket = begin(&project, PUSH, 250 << 20, "");
            let _ = (0..200).try_for_each(|_| socket.write_all(&mebibyte));
            socket
        };
        let mut senders: Vec<_> = (0..8).map(send).collect();
        let mut reply = [0; 1000];
        let length = senders[7].read(&mut reply).unwrap();
        let reply = String::from_utf8_lossy(&reply[..length]);
        assert!(reply.starts_with("HTTP/1.1 429") && reply.contains("retry-after: 1"), "{reply}");
        assert_eq!(counts(&project.push("readings", &[reading("a", 0, 1)])), [1, 0, 0]);

        let status = about_server(&project, "status");
        let peak_kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        assert!(peak_kib.parse::<u64>().unwrap() < 1 << 20, "{peak_kib} KiB");

        drop(senders);
        let large = || project.push_request("readings", "application/json").body(format!("[{}]", " ".repeat(8 << 20)));
        eventually("room for a large request", || (answer(large()).0 == 200).then_some(()));
    }
}

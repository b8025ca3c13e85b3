//! InfluxDB's write routes. `tests/outside/influx.rs` has real clients.

use std::io::Write;
use std::sync::RwLock;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::partners::{partner, sales};
use crate::support::*;

const START: u32 = 1_767_225_600;

fn write(project: &Project, query: &str, body: impl Into<reqwest::blocking::Body>) -> (u16, Value) {
    answer(project.request("POST", &format!("/api/v2/write?org=any&{query}")).body(body))
}

#[test]
fn tags_fields_and_times_keep_their_values() {
    let properties = [
        "{name: at, logicalType: timestamp}",
        "{name: 'site name', logicalType: string}",
        "{name: line, logicalType: integer}",
        "{name: big, logicalType: integer}",
        "{name: tiny, logicalType: number}",
        "{name: note, logicalType: string}",
        "{name: is_on, logicalType: boolean}",
    ];
    let project = Project::serving(&[&contract("ovens", "1.0.0", "", &properties)]);
    let line =
        "ovens,site\\ name=007\\,b,line=3 big=9007199254740993i,tiny=3.5e-12,note=\"a \\\"b\\\"\nc\",is_on=T,other=1u";
    assert_eq!(write(&project, "", format!("# a comment\r\n{line} {START}123456789\r\n")).0, 204);
    assert_eq!(
        project.sql("select at, \"site name\", line, big, tiny, note, is_on, _extra from ovens"),
        json!([[
            "2026-01-01T00:00:00.123456Z",
            "007,b",
            3,
            9_007_199_254_740_993_u64,
            3.5e-12,
            "a \"b\"\nc",
            true,
            "{\"other\":1}"
        ]])
    );
    assert_eq!(write(&project, "", "ovens line=004,tiny=1.1,note=1.10,big=9007199254740993").0, 204);
    assert_eq!(project.sql("select note, big from ovens where line = 4"), json!([["1.10", 9_007_199_254_740_993_u64]]));
    let start = u64::from(START);
    for (precision, count) in
        [("s", start), ("ms", start * 1000), ("u", start * 1_000_000), ("m", start / 60), ("h", start / 3600)]
    {
        assert_eq!(write(&project, &format!("precision={precision}"), format!("ovens line=5 {count}")).0, 204);
    }
    assert_eq!(project.count("ovens where line = 5 and at = '2026-01-01T00:00:00Z'"), 5);
    assert_eq!(write(&project, "", "ovens line=6i").0, 204);
    assert_eq!(project.count("ovens where line = 6 and at > now() - interval '10 minutes'"), 1);

    let (status, reply) = write(&project, "", format!("ovens line=7 {START}"));
    assert!(status == 400 && reply["message"].as_str().unwrap().contains("another unit"), "{reply}");
    assert_eq!(write(&project, "precision=days", "ovens line=7 1").0, 400);
    assert_eq!(project.count("ovens where line = 7"), 0);
}

#[test]
fn each_way_to_give_the_token_works_and_no_other() {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", readings("1.0.0", 100));
    project.start_with(&["serve", ".", "--anonymous", "producer"]);
    let viewer = project.run(&["token", "create", "--role", "viewer"]).out.trim().to_owned();
    let ways: [fn(RequestBuilder, &str) -> RequestBuilder; 5] = [
        |request, token| request.header("authorization", format!("Token {token}")),
        |request, token| request.header("authorization", format!("Token telegraf:{token}")),
        |request, token| request.bearer_auth(token),
        |request, token| request.basic_auth("telegraf", Some(token)),
        |request, token| request.query(&[("u", "telegraf"), ("p", token)]),
    ];
    for (path, way) in
        ["/write?db=any", "/api/v2/write?bucket=any"].into_iter().flat_map(|path| ways.map(|way| (path, way)))
    {
        let status =
            |token| answer(way(project.request_as("", "POST", path), token).body("readings,device=a value=1")).0;
        assert_eq!([&*project.token, "weir_wrong", &viewer].map(status), [204, 401, 403], "{path}");
    }
    let anonymous = || project.request_as("", "POST", "/write").body("readings,device=b value=1");
    assert_eq!([anonymous().header("origin", "http://127.0.0.1:1"), anonymous()].map(|it| answer(it).0), [401, 204]);
    assert_eq!(project.count("readings"), 11);
    let query = |text: &str| answer(project.request("POST", "/query").body(format!("q={text}"))).0;
    assert_eq!(["CREATE+DATABASE+%22telegraf%22", "DROP+DATABASE+telegraf"].map(query), [200, 400]);
}

#[test]
fn a_bad_line_costs_only_itself_and_keeps_its_bytes() {
    let all =
        contract("all", "1.0.0", "", &["{name: measurement}", "{name: time, logicalType: timestamp}", "{name: used}"]);
    let project = Project::serving(&[&readings("1.0.0", 100), &all]);
    let lines: [&[u8]; 8] = [
        b"readings,device=a value=1",
        b"readings,device=b value=\"open",
        b"readings,device=c value=999",
        b"\xff\xfe",
        b"mem used=5",
        b"readings,device=d,device=e value=1",
        b"readings,device=f value=1e999",
        b"readings,device=g value=2",
    ];
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&lines.join(&b'\n')).unwrap();
    let request = project.request("POST", "/write?db=telegraf").header("content-encoding", "gzip");
    let (status, reply) = answer(request.body(packer.finish().unwrap()));
    let message = reply["error"].as_str().unwrap();
    assert!(
        status == 400 && message.starts_with("partial write: 5 lines kept in quarantine, 1 line not stored"),
        "{reply}"
    );
    assert!(
        message.contains("line 5: there is no stream `mem`") && message.contains("line 2: it is not line protocol")
    );
    assert_eq!(project.sql("select device from readings order by 1"), json!([["a"], ["g"]]));
    assert_eq!(project.count("quarantine.readings where _raw = 'readings,device=b value=\"open'"), 1);
    assert_eq!(project.count("quarantine.readings where encode(_raw_bytes, 'hex') = 'fffe'"), 1);
    assert_eq!(
        project.sql("select _raw from quarantine.readings where _rule = 'maximum'"),
        json!([["readings,device=c value=999"]])
    );

    project.apply(&readings("1.1.0", 1000)).expect(0);
    let replayed = project.run(&["replay", "readings", "--format", "json"]).json();
    assert_eq!([&replayed["released"], &replayed["pending"]], [1, 4]);

    assert_eq!(write(&project, "bucket=all/autogen", "mem used=5\ndisk used=6\nreadings,device=h value=1").0, 204);
    assert_eq!(project.sql("select measurement from \"all\" order by 1"), json!([["disk"], ["mem"]]));
    assert_eq!(write(&project, "", "#".repeat(33 << 20)).0, 413);
}

#[test]
fn a_partner_is_held_to_its_streams_and_its_records() {
    let project = Project::serving(&[&sales("1.0.0", "partner: till"), &readings("1.0.0", 100)]);
    let (token, _) = (partner(&project, "a", "sales"), partner(&project, "b", "sales"));
    let write = |body: &'static str| answer(project.request_as(&token, "POST", "/write?db=readings").body(body));
    let (status, reply) = write(
        "sales,till=a n=1,total=1\nsales,till=b n=1,total=1\nreadings,device=a value=1\n{\"till\":\"b\",\"n\":2}",
    );
    assert_eq!(status, 400, "{reply}");
    // The last line can be read as JSON in a replay, and is still not this partner's to send.
    assert_eq!(project.run(&["replay", "sales", "--format", "json"]).json()["released"], 0);
    assert_eq!(project.sql("select till from sales"), json!([["a"]]));
    assert_eq!(project.sql("select partner, accepted, quarantined from receipts.sales"), json!([["a", 1, 2]]));
    assert_eq!(project.sql("select sum(received) from system.streams where name = 'readings'"), json!([[0]]));

    // The sender keeps what the stream cannot take for now.
    project.apply(&sales("2.0.0", "")).expect(0);
    assert_eq!(write("sales,till=a n=2,total=1").0, 503);
}

#[test]
fn lines_get_the_verdict_of_a_push() {
    same_verdict_as_push(|project, records| {
        let line = |it: &Value| {
            let second = chrono::DateTime::parse_from_rfc3339(it["at"].as_str().unwrap()).unwrap().timestamp();
            format!("readings,device={} value={} {second}\n", it["device"].as_str().unwrap(), it["value"])
        };
        records.chunks(7).for_each(|some| _ = write(project, "precision=s", some.iter().map(line).collect::<String>()));
    });
}

#[test]
fn senders_that_retry_lose_and_double_nothing_when_the_server_is_killed() {
    const BATCHES: u32 = 60;
    let project = RwLock::new(Project::serving(&[&readings("1.0.0", 100)]));
    let send = |device: &str, batch: u32| {
        let body: String =
            (0..100).map(|n| format!("readings,device={device} value=1 {}\n", START + batch * 100 + n)).collect();
        eventually("a write", || {
            let request = project.read().unwrap().request("POST", "/write?precision=s").body(body.clone());
            request.send().ok().map(|answer| assert_eq!(answer.status(), 204))
        });
    };
    std::thread::scope(|threads| {
        for device in ["a", "b", "c"] {
            // Each batch twice, as from a sender that restarts and has lost its place.
            threads.spawn(move || (0..BATCHES).flat_map(|it| [it, it / 2]).for_each(|batch| send(device, batch)));
        }
        for rows in [2000, 8000] {
            eventually("some load", || (project.read().unwrap().count("readings") >= rows).then_some(()));
            let mut project = project.write().unwrap();
            project.kill();
            project.start();
        }
    });
    let all = 300 * BATCHES;
    assert_eq!(
        project.read().unwrap().sql("select count(*), count(distinct concat(device, at)) from readings"),
        json!([[all, all]])
    );
}

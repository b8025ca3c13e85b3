//! Drives the real binary: a project folder, its server, and commands run in it.
#![allow(dead_code, reason = "each test binary uses its own part of this")]

mod checking;
mod publishing;
mod receiver;
mod verdicts;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::checking::*;
pub use self::publishing::*;
pub use self::receiver::*;
pub use self::verdicts::*;

/// A contract with one schema object. `settings` is the inside of its `weir` property.
pub fn contract(name: &str, version: &str, settings: &str, properties: &[&str]) -> String {
    let properties: String = properties.iter().map(|property| format!("      - {property}\n")).collect();
    format!(
        "apiVersion: v3.1.0\nkind: DataContract\nid: {name}\nversion: {version}\nstatus: active\nschema:\n  - name: {name}\n    \
         customProperties:\n      - {{property: weir, value: {{{settings}}}}}\n    properties:\n{properties}"
    )
}

/// Readings keyed on device and time, in four partitions, with values up to `maximum`.
pub fn readings(version: &str, maximum: u32) -> String {
    let value =
        format!("{{name: value, logicalType: number, required: true, logicalTypeOptions: {{maximum: {maximum}}}}}");
    let key = [
        "{name: device, logicalType: string, primaryKey: true}",
        "{name: at, logicalType: timestamp, primaryKey: true}",
    ];
    contract("readings", version, "time: at, series: [device], partitions: 4", &[key[0], key[1], &value])
}

pub fn time(second: u32) -> String {
    chrono::DateTime::from_timestamp(1_767_225_600 + i64::from(second), 0).unwrap().to_rfc3339()
}

pub fn reading(device: &str, second: u32, value: impl Into<Value>) -> Value {
    json!({"device": device, "at": time(second), "value": value.into()})
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// Accepted, quarantined, duplicates.
pub fn counts(reply: &Value) -> [u64; 3] {
    ["accepted", "quarantined", "duplicates"]
        .map(|name| reply[name].as_u64().unwrap_or_else(|| panic!("no {name} in {reply}")))
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "no `{text}` in\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

pub struct Project {
    folder: TempDir,
    server: Option<Child>,
    http: Client,
    pub url: String,
    pub token: String,
    /// Set for every command.
    pub environment: Vec<(&'static str, String)>,
}

impl Project {
    pub fn new() -> Self {
        let http = Client::builder().tls_certs_only([]).no_proxy().timeout(Duration::from_secs(120)).build().unwrap();
        let (url, token, environment) = Default::default();
        Self { folder: tempfile::tempdir().unwrap(), server: None, http, url, token, environment }
    }

    /// A running server with these contracts, which writes no table until it is stopped.
    pub fn serving(contracts: &[&str]) -> Self {
        let mut project = Self::new();
        for (number, contract) in contracts.iter().enumerate() {
            project.write(&format!("c{number}.odcs.yaml"), contract);
        }
        project.start();
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// With none of the variables of Weir, S3 or PostgreSQL set.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        std::env::vars()
            .filter(|(name, _)| ["WEIR_", "AWS_", "PG"].iter().any(|start| name.starts_with(start)))
            .for_each(|(name, _)| _ = command.env_remove(name));
        command.envs(self.environment.clone());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command(arguments), b"")
    }

    pub fn start(&mut self) {
        self.start_with(&["serve", ".", "--flush-every", "1h"]);
    }

    pub fn start_with(&mut self, arguments: &[&str]) {
        let data = if arguments[0] == "demo" { ".weir-demo" } else { ".weir" };
        let log = fs::File::options().create(true).append(true).open(self.path("server.log")).unwrap();
        let earlier = self.read("server.log").len();
        let mut server = self.command(arguments).args(["--listen", "127.0.0.1:0"]).stderr(log).spawn().unwrap();
        // From the log, since a full disk has no room for the file that holds the address.
        self.url = eventually("the server", || {
            let log = self.read("server.log");
            assert!(server.try_wait().unwrap().is_none(), "the server did not start:\n{log}");
            let (_, address) = log[earlier..].split_once("ready")?.1.split_once("http://")?;
            Some(format!("http://{}", address.split_once('"')?.0))
        });
        self.token = self.read(&format!("{data}/admin.token")).trim().to_owned();
        self.server = Some(server);
    }

    pub fn server_id(&self) -> u32 {
        self.server.as_ref().unwrap().id()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    /// Stops cleanly, which writes every table.
    pub fn stop(&mut self) {
        let mut server = self.server.take().unwrap();
        rustix::process::kill_process(rustix::process::Pid::from_child(&server), rustix::process::Signal::TERM)
            .unwrap();
        assert!(server.wait().unwrap().success(), "{}", self.read("server.log"));
    }

    /// Runs `check` as things are, after a `kill -9`, and after a clean stop: on memory, the log and the tables.
    pub fn across_restarts(&mut self, check: impl Fn(&Self)) {
        check(self);
        for end in [Self::kill, Self::stop] {
            end(self);
            self.start();
            check(self);
        }
    }

    pub fn request_as(&self, token: &str, method: &str, path: &str) -> RequestBuilder {
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if token.is_empty() { request } else { request.bearer_auth(token) }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.request_as(&self.token, method, path)
    }

    /// `target` is a stream's name, perhaps with a query.
    pub fn push_request(&self, target: &str, content_type: &str) -> RequestBuilder {
        let (stream, query) = target.split_once('?').unwrap_or((target, ""));
        self.request("POST", &format!("/api/v1/streams/{stream}/records?{query}")).header("content-type", content_type)
    }

    pub fn push(&self, target: &str, records: &[Value]) -> Value {
        let (status, reply) = answer(self.push_request(target, "application/x-ndjson").body(lines(records)));
        assert_eq!(status, if reply["quarantined"] == 0 { 200 } else { 422 }, "{reply}");
        reply
    }

    /// Each row's values, in order.
    #[track_caller]
    pub fn sql(&self, query: &str) -> Value {
        let (status, rows) = answer(self.request("POST", "/api/v1/sql").json(&json!({"query": query})));
        assert_eq!(status, 200, "{query}: {rows}");
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| row.as_object().unwrap().values().cloned().collect::<Value>())
            .collect()
    }

    #[track_caller]
    pub fn count(&self, table: &str) -> u64 {
        self.sql(&format!("select count(*) from {table}"))[0][0].as_u64().unwrap()
    }

    /// Once flags, scores and incidents show all that was pushed.
    pub fn status_when_current(&self) -> Value {
        eventually("the monitors", || {
            let (status, reply) = answer(self.request("GET", "/api/v1/status"));
            assert_eq!(status, 200, "{reply}");
            let streams = reply["streams"].as_array().unwrap();
            streams.iter().for_each(|it| assert!(it["error"].is_null(), "{}: {}", it["stream"], it["error"]));
            streams.iter().all(|it| it["is_current"] == true).then_some(reply)
        })
    }

    /// Once a stream is scored as far as it had come ten minutes ago. One that is fed all the time may never be current.
    pub fn await_scores(&self, stream: &str, time: &str) {
        let rows = self.count(&format!("{stream} where {time} < now() - interval '10 minutes'"));
        let scored = format!("select sum(\"rows\" - rejected) from system.scores where stream = '{stream}'");
        eventually("the scores", || (self.sql(&scored)[0][0].as_u64()? >= rows).then_some(()));
    }

    /// Replaces the project's first contract, and applies it.
    pub fn apply(&self, contract: &str) -> Ran {
        self.write("c0.odcs.yaml", contract);
        self.run(&["apply", "."])
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.kill();
        let log = fs::read_to_string(self.path("server.log")).unwrap_or_default();
        if std::thread::panicking() {
            eprintln!("server log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

pub fn run(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that fails early may not read its input.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
}

/// The status, and the body as JSON if it is.
pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

/// The files under a folder whose names end so, in order.
pub fn files_under(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths =
        walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect()
}

/// Flips a bit at the offset that `choose` finds in the file. Doing so again undoes it.
pub fn flip_bit(path: &Path, choose: impl FnOnce(&[u8]) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = choose(&bytes);
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

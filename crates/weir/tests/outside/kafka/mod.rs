//! A real Kafka broker, with Confluent's Python client on the other side.

mod debezium;
mod schemas;
mod sink;
mod source;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::setting;
use crate::sources::*;
use crate::support::*;

static PYTHON: LazyLock<String> = LazyLock::new(|| crate::installed("python-env", "confluent") + "/bin/python");

#[derive(Clone)]
struct Client {
    broker: String,
    /// Its URL and its token.
    registry: [String; 2],
    /// A new one for each test.
    topic: String,
}

impl Client {
    fn at(broker: &str, partitions: u32) -> Self {
        let topic = format!("t{}", uuid::Uuid::new_v4().simple());
        let client = Self { broker: broker.to_owned(), registry: Default::default(), topic };
        client.run(&format!("create(topic, {partitions})"), json!(null));
        client
    }

    fn new(partitions: u32) -> Self {
        Self::at(&setting("WEIR_KAFKA_BROKER"), partitions)
    }

    fn with_registry_of(&self, project: &Project) -> Self {
        Self { registry: [format!("{}/registry", project.url), project.token.clone()], ..self.clone() }
    }

    /// What a connector needs to reach the topic.
    fn settings(&self) -> String {
        format!("brokers: ['{}'], topic: {}, tls: none", self.broker, self.topic)
    }

    /// Gives what the script shows.
    #[track_caller]
    fn run(&self, script: &str, given: Value) -> Value {
        let mut command = Command::new(&*PYTHON);
        command.args(["-", &self.broker]).args(&self.registry).arg(given.to_string()).env("no_proxy", "127.0.0.1");
        let script = format!("{}\ntopic = '{}'\n{script}", include_str!("client.py"), self.topic);
        run(&mut command, script.as_bytes()).expect(0).out.parse().unwrap_or_default()
    }

    /// A list of keys with values, each text or null.
    fn produce(&self, messages: Value) {
        self.run("produce(topic, given)", messages);
    }
}

fn things(more: &[&str]) -> String {
    let properties = ["{name: id, logicalType: string, primaryKey: true}", "{name: level, logicalType: integer}"];
    contract("things", "1.0.0", "mode: upsert", &[&properties, more].concat())
}

fn reading_things(settings: &str, more: &str, properties: &[&str]) -> Project {
    let project = Project::new();
    project.write("c0.odcs.yaml", things(properties));
    project.reading_from("in", "kafka", "things", settings, more);
    project
}

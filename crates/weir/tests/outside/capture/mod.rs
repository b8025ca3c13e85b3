//! Change capture from a real PostgreSQL.

mod changes;
mod example;
mod recovery;

use std::process::Command;

use serde_json::{Value, json};
use url::Url;

use crate::setting;
use crate::sources::*;
use crate::support::*;

const THINGS: &str = "create table things (id int primary key, level int, note text);
    alter table things alter column note set storage external;";

struct Database(Url);

impl Database {
    fn on(server: &str, script: &str) -> Self {
        let (server, name) = (Self(server.parse().unwrap()), format!("c{}", uuid::Uuid::new_v4().simple()));
        server.run(&format!("create database {name}"));
        let database = Self(server.0.join(&name).unwrap());
        database.run(script);
        database
    }

    fn new(script: &str) -> Self {
        Self::on(&setting("WEIR_POSTGRES_URL"), script)
    }

    fn attempt(&self, script: &str) -> Ran {
        run(Command::new(setting("WEIR_PSQL")).args(["-XqtA", "-vON_ERROR_STOP=1", self.0.as_str()]), script.as_bytes())
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        self.attempt(script).expect(0).out.trim().to_owned()
    }

    fn slots(&self, columns: &str) -> String {
        self.run(&format!("select {columns} from pg_replication_slots where database = current_database()"))
    }

    fn settings(&self, table: &str) -> String {
        let (port, name) = (self.0.port().unwrap(), &self.0.path()[1..]);
        format!(
            "host: localhost, port: {port}, database: {name}, user: weir, password: {{secret: DB}}, tls: none, table: {table}"
        )
    }

    fn start(&self, project: &mut Project) {
        let certificate = std::fs::read_to_string(setting("WEIR_POSTGRES_CERTIFICATE")).unwrap();
        project.start_granting(&[("DB", self.0.password().unwrap()), ("CA", &certificate)], &[]);
    }

    /// A server that has begun to mirror the table into the stream of its name.
    fn mirrored(&self, table: &str, contract: &str) -> Project {
        let mut project = Project::new();
        project.write("c0.odcs.yaml", contract);
        project.reading_from("db", "postgres", table, &self.settings(table), "");
        self.start(&mut project);
        project.connector_when("db", |it| it["state"] == "ok");
        project
    }
}

fn things(more: &[&str]) -> String {
    let properties = [
        "{name: id, logicalType: integer, primaryKey: true}",
        "{name: level, logicalType: integer, logicalTypeOptions: {minimum: 0}}",
        "{name: note, logicalType: string}",
    ];
    contract("things", "1.0.0", "mode: upsert, partitions: 4", &[&properties, more].concat())
}

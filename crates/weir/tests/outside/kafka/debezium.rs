//! Debezium itself, in Kafka Connect, between a real PostgreSQL and the broker.

use std::process::{Child, Stdio};

use super::*;
use crate::postgres::{database, psql};

struct Connect(Child);

impl Drop for Connect {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Confluent's converter is not on Maven Central, so Python writes the events that it would.
#[test]
fn events_in_avro_are_read_by_the_names_that_connect_gives_their_types() {
    let client = Client::new(1);
    let properties = ["{name: at, logicalType: timestamp}", "{name: exact, logicalType: number}"];
    let settings = format!("{}, registry: weir", client.settings());
    let mut project = reading_things(&settings, "mapping: {format: debezium}", &properties);
    project.start();
    let script = r#"
from confluent_kafka.schema_registry.avro import AvroSerializer
record = lambda name, **fields: {'type': 'record', 'name': name, 'fields': [{'name': k, 'type': v} for k, v in fields.items()]}
row = record('Value', id='string', at={'type': 'long', 'connect.name': 'io.debezium.time.MicroTimestamp'},
    exact=record('io.debezium.data.VariableScaleDecimal', scale='int', value='bytes'))
write = AvroSerializer(registry, json.dumps(record('Envelope', before=['null', row], after=['null', 'Value'], op='string')))
after = {'at': 1767225600000001, 'exact': {'scale': 2, 'value': b'\xff\x38'}}
events = [(None, write({'op': 'c', 'before': None, 'after': {'id': id, **after}}, value_of(topic))) for id in 'ab']
produce(topic, [*events, (AvroSerializer(registry, json.dumps(record('Key', id='string')))({'id': 'b'}, key_of(topic)), None)])"#;
    client.with_registry_of(&project).run(script, json!(null));
    assert_eq!(project.counts_after("things", 3), [3, 0, 0]);
    assert_eq!(project.sql("select id, at, exact from things"), json!([["a", "2026-01-01T00:00:00.000001Z", -2.0]]));
}

#[test]
fn debeziums_events_keep_a_stream_as_its_table_is() {
    let (client, name) = (Client::new(1), format!("d{}", uuid::Uuid::new_v4().simple()));
    let url = database(
        &name,
        "create table things (id text primary key, level int not null, price numeric(9, 2), exact numeric, day date, at timestamp, note text);
         alter table things alter column note set storage external;
         insert into things values ('a', 1, -0.05, 1.125, '2026-01-02', '2026-01-02 03:04:05.678901'), ('b', 2, null, null, null, null);",
    );
    let properties = [
        "{name: price, logicalType: number}",
        "{name: exact, logicalType: number}",
        "{name: day, logicalType: date}",
        "{name: at, logicalType: timestamp}",
        "{name: note, logicalType: string}",
        "{name: origin, logicalType: string}",
    ];
    let mut project = reading_things(
        &client.settings(),
        "mapping: {format: debezium, fields: {origin: $.source.table}}",
        &properties,
    );
    project.start();
    let json = "org.apache.kafka.connect.json.JsonConverter";
    let worker = format!(
        "bootstrap.servers={} listeners=http://127.0.0.1:0 key.converter={json} value.converter={json} \
         offset.storage.file.filename=offsets plugin.discovery=service_load",
        client.broker
    );
    let connector = format!(
        "name={name} connector.class=io.debezium.connector.postgresql.PostgresConnector plugin.name=pgoutput slot.name={name} \
         database.hostname=127.0.0.1 database.port={} database.user={} database.password={} database.dbname={name} topic.prefix={name} \
         transforms=route transforms.route.type=org.apache.kafka.connect.transforms.RegexRouter transforms.route.regex=.*things \
         transforms.route.replacement={}",
        url.port().unwrap(),
        url.username(),
        url.password().unwrap(),
        client.topic
    );
    project.write("worker.properties", worker.replace(' ', "\n"));
    project.write("connector.properties", connector.replace(' ', "\n"));
    let mut java = Command::new("java");
    java.args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp"]);
    java.args([&format!("{}/*", setting("WEIR_DEBEZIUM_JARS")), "org.apache.kafka.connect.cli.ConnectStandalone"]);
    java.args(["worker.properties", "connector.properties"]).current_dir(project.path("")).stdout(Stdio::null());
    let _connect = Connect(java.spawn().unwrap());

    project.counts_after("things", 2);
    let first = project.sql("select level, price, exact, day, at, origin from things where id = 'a'");
    assert_eq!(first, json!([[1, -0.05, 1.125, "2026-01-02", "2026-01-02T03:04:05.678901Z", "things"]]));
    psql(&format!(
        "\\connect {name}
         update things set id = 'c', level = 3 where id = 'a'; delete from things where id = 'b';
         insert into things (id, level, note) values ('d', 4, repeat('x', 10000)); update things set level = 5 where id = 'd';
         alter table things replica identity full; update things set level = 6 where id = 'd';"
    ));
    project
        .await_rows("select id, level, length(note) from things order by 1", json!([["c", 3, null], ["d", 6, 10000]]));
    let refused = project.sql("select _reasons like '%unchanged value of `note`%' from quarantine.things");
    assert_eq!(refused, json!([[true]]));
}

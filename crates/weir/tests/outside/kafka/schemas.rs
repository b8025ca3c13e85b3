//! Confluent's serializers with Weir's registry, and what a source makes of their messages.

use super::*;
use crate::relay::{Line, Relay};

const AVRO_THINGS: &str = "
from confluent_kafka.schema_registry.avro import AvroSerializer
fields = [{'name': 'id', 'type': 'string'}, {'name': 'level', 'type': 'long'}]
write = AvroSerializer(registry, json.dumps({'type': 'record', 'name': 'Thing', 'fields': fields}))
produce(topic, [(None, write(thing, value_of(topic))) for thing in given])";

fn started(properties: &[&str]) -> (Client, Project) {
    let client = Client::new(1);
    let mut project = reading_things(&format!("{}, registry: weir", client.settings()), "", properties);
    project.start();
    (client.with_registry_of(&project), project)
}

#[test]
fn avro_with_references_logical_types_and_framed_keys() {
    let (client, project) = started(&[
        "{name: at, logicalType: timestamp}",
        "{name: day, logicalType: date}",
        "{name: price, logicalType: number, physicalType: 'decimal(20,3)'}",
        "{name: ratio, logicalType: number}",
    ]);
    let script = r#"
import datetime, decimal
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
record = lambda name, **fields: json.dumps({'type': 'record', 'name': name, 'fields': [{'name': k, 'type': v} for k, v in fields.items()]})
registry.register_schema('place', Schema(record('geo.Place', state={'type': 'enum', 'name': 'State', 'symbols': ['ON', 'OFF']}), 'AVRO'))
schema = record('Thing', id='string', level=['null', 'long'], at={'type': 'long', 'logicalType': 'timestamp-millis'},
    day={'type': 'int', 'logicalType': 'date'}, price={'type': 'bytes', 'logicalType': 'decimal', 'precision': 20, 'scale': 3},
    ratio='float', places={'type': 'map', 'values': {'type': 'array', 'items': 'geo.Place'}}, raw={'type': 'fixed', 'name': 'Two', 'size': 2})
write = AvroSerializer(registry, Schema(schema, 'AVRO', [SchemaReference('geo.Place', 'place', 1)]))
thing = {'id': 'a', 'level': 2**53 + 1, 'at': datetime.datetime(1969, 12, 31, 23, 59, 59, 5000, datetime.UTC), 'day': datetime.date(2026, 1, 2),
    'price': decimal.Decimal('-0.012'), 'ratio': 0.1, 'places': {'x': [{'state': 'OFF'}]}, 'raw': b'\xff\0'}
a, b = [write({**thing, 'id': name}, value_of(topic)) for name in 'ab']
other = SchemaRegistryClient({'url': url, 'bearer.auth.credentials.source': 'STATIC_TOKEN', 'bearer.auth.token': token,
    'bearer.auth.logical.cluster': 'any', 'bearer.auth.identity.pool.id': 'any'})
assert {**AvroDeserializer(other)(a, value_of(topic)), 'ratio': 0.1} == thing
key = AvroSerializer(registry, '"string"')('b', key_of(topic))
produce(topic, [(None, a[:-1]), (None, a + b'!'), (None, b'\0\0\0\1\0'), (None, b'\0'), (None, a), (key, b), (key, None)])
try:
    AvroSerializer(registry, record('Thing', new='int'))({'new': 1}, value_of(topic))
except SchemaRegistryError as error:
    show([error.http_status_code, registry.get_versions(topic + '-value'), registry.get_latest_version('things-value').schema.schema_type])"#;
    assert_eq!(client.run(script, json!(null)), json!([409, [1], "AVRO"]));
    assert_eq!(project.counts_after("things", 7), [3, 4, 0]);
    let extra = r#"{"places":{"x":[{"state":"OFF"}]},"raw":"/wA="}"#;
    assert_eq!(
        project.sql("select id, level, at, day, price, ratio, _extra from things"),
        json!([["a", 9_007_199_254_740_993_i64, "1969-12-31T23:59:59.005Z", "2026-01-02", -0.012, 0.1, extra]])
    );
    let reasons = project.sql("select _reasons from quarantine.things order by _offset");
    for (at, reason) in ["ends before", "left after", "no schema 256", "a schema's id"].into_iter().enumerate() {
        assert!(reasons[at][0].as_str().unwrap().contains(reason), "{reasons}");
    }
}

#[test]
fn a_few_bytes_that_stand_for_endless_values_cost_only_their_message() {
    let (client, project) = started(&[]);
    let script = r#"
from confluent_kafka.schema_registry import Schema
frame = lambda name, schema: b'\0' + registry.register_schema(name, Schema(json.dumps(schema), 'AVRO')).to_bytes(4)
nulls = frame('nulls', {'type': 'array', 'items': 'null'}) + b'\xfe' + b'\xff' * 7 + b'\0'
endless = frame('endless', {'type': 'record', 'name': 'R', 'fields': [{'name': 'r', 'type': 'R'}]})
fields = [{'name': 'id', 'type': 'string'}, {'name': 'n', 'type': {'type': 'array', 'items': {'type': 'record', 'name': 'N', 'fields': [{'name': 'n' * 999, 'type': 'null'}]}}}]
large = frame('large', {'type': 'record', 'name': 'Thing', 'fields': fields})
produce(topic, [(None, it) for it in [nulls, endless, *(large + b'\2' + id + b'\x80\x80\1\0' for id in [b'a', b'b', b'c', b'd'])]])"#;
    client.run(script, json!(null));
    assert_eq!(project.counts_after("things", 6), [4, 2, 0]);
    let reasons = project.sql("select _reasons from quarantine.things order by _offset").to_string();
    assert!(reasons.contains("expands beyond 16 MiB") && reasons.contains("64 levels"), "{reasons}");
}

#[test]
fn protobuf_with_imports_nested_messages_and_zeros() {
    let (client, project) = started(&["{name: at, logicalType: timestamp}"]);
    let script = r#"
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
plant = compiled(geo='syntax = "proto3"; package geo; message Place { enum State { ON = 0; OFF = 1; } State state = 1; }',
    plant='''syntax = "proto3"; package plant; import "geo.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
    message First { reserved 2 to 4; } message Outer { message Thing { string id = 1; sint64 level = 2; google.protobuf.Timestamp at = 3;
    map<int32, geo.Place> places = 4; optional double unset = 5; oneof one { bytes raw = 6; bool flag = 7; } google.protobuf.Struct free = 8; } }''')
thing = plant.Outer.Thing(id='a', at={'seconds': 1767225600, 'nanos': 5000}, places={2: {'state': 1}, 1: {}}, flag=False, free={'k': [None, 'v']})
framed = ProtobufSerializer(plant.Outer.Thing, registry, {'use.deprecated.format': False})(thing, value_of(topic))
other = SchemaRegistryClient({'url': url, **login})
assert ProtobufDeserializer(plant.Outer.Thing, {'use.deprecated.format': False}, other)(framed, value_of(topic)) == thing
for settings in [{}, {'use.latest.version': True}]:
    again = ProtobufSerializer(plant.First, SchemaRegistryClient({'url': url, **login}), {'auto.register.schemas': False, **settings})
    assert again(plant.First(), value_of(topic)) == framed[:5] + b'\0'
produce(topic, [(None, framed[:-1]), (None, framed[:5] + b'\2\20'), (None, framed)])
# Clients that want source get source, and it is the same schema.
latest = SchemaRegistryClient({'url': url, **login}).get_latest_version(topic + '-value')
found = SchemaRegistryClient({'url': url, **login}).lookup_schema(topic + '-value', latest.schema)
show(['map<int32, .geo.Place> places = 4;' in latest.schema.schema_str, found.version])"#;
    assert_eq!(client.run(script, json!(null)), json!([true, 1]));
    assert_eq!(project.counts_after("things", 3), [1, 2, 0]);
    let extra = r#"{"flag":false,"free":{"k":[null,"v"]},"places":{"1":{"state":"ON"},"2":{"state":"OFF"}}}"#;
    let rows = project.sql("select id, level, at, _extra from things");
    assert_eq!(rows, json!([["a", 0, "2026-01-01T00:00:00.000005Z", extra]]));
}

#[test]
fn json_schema_with_a_reference_and_with_the_contracts_own_subject() {
    let (client, project) = started(&[]);
    let script = r#"
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
registry.register_schema('level', Schema('{"type": "integer"}', 'JSON'))
schema = json.dumps({'title': 'Thing', 'type': 'object', 'properties': {'level': {'$ref': 'level.json'}}})
own = JSONSerializer(Schema(schema, 'JSON', [SchemaReference('level.json', 'level', 1)]), registry)
by_contract = JSONSerializer(None, registry, conf={'auto.register.schemas': False, 'use.latest.version': True, 'subject.name.strategy': lambda *_: 'things-json'})
messages = [own({'id': 'a', 'level': 1}, value_of(topic)), by_contract({'id': 'b', 'level': 2}, value_of(topic))]
produce(topic, [(None, it) for it in messages])
read = JSONDeserializer(None, schema_registry_client=SchemaRegistryClient({'url': url, **login}))
show([read(it, value_of(topic))['id'] for it in messages])"#;
    assert_eq!(client.run(script, json!(null)), json!(["a", "b"]));
    project.await_rows("select id, level from things order by 1", json!([["a", 1], ["b", 2]]));
}

#[test]
fn apicurios_schemas_are_read_and_nothing_is_set_aside_while_it_is_away() {
    let url = setting("WEIR_APICURIO_URL");
    let (address, path) = url.split_at(url.find("/apis").unwrap());
    let (client, relay) = (Client { registry: [url.clone(), String::new()], ..Client::new(1) }, Relay::to(address));
    client.run(AVRO_THINGS, json!([{"id": "a", "level": 1}]));
    let in_protobuf = r#"
from confluent_kafka.schema_registry import Schema
source = 'syntax = "proto3"; message Thing { string id = 1; int32 level = 2; }'
id = registry.register_schema(topic + '-other', Schema(source, 'PROTOBUF'))
thing = compiled(thing=source).Thing(id='b', level=2).SerializeToString()
produce(topic, [(None, b'\0\0\1\0\0'), (None, b'\0' + id.to_bytes(4) + b'\0' + thing)])"#;
    client.run(in_protobuf, json!(null));
    relay.set(Line::Cut);
    let registry = format!("registry: {{url: '{}{path}'}}", relay.url);
    let mut project = reading_things(&format!("{}, {registry}", client.settings()), "", &[]);
    let copy = Client { registry: client.registry.clone(), ..Client::new(1) };
    project.connector("out", "kafka", &format!("{}, format: avro, {registry}", copy.settings()));
    project.follower("copy", "stream: things, sinks: [out]");
    project.start();
    project.await_error("in", "the schema registry");
    assert_eq!(project.counts_after("things", 0), [0; 3]);
    relay.set(Line::Open);
    assert_eq!(project.counts_after("things", 3), [2, 1, 0]);
    let read = "
from confluent_kafka.schema_registry.avro import AvroDeserializer
show([AvroDeserializer(registry)(it.value(), value_of(topic)) for it in consume(topic, 2)])";
    assert_eq!(copy.run(read, json!(null)), json!([{"id": "a", "level": 1}, {"id": "b", "level": 2}]));
}

#[test]
fn a_replay_reads_messages_once_their_registry_is_named_with_its_login() {
    let other = Project::serving(&[]);
    let client = Client::new(1).with_registry_of(&other);
    client.run(AVRO_THINGS, json!([{"id": "a", "level": 1}]));
    let mut project = reading_things(&client.settings(), "", &[]);
    project.start_granting(&[("TOKEN", &other.token)], &[]);
    assert_eq!(project.counts_after("things", 1), [0, 1, 0]);
    let name_registry = |login: &str| {
        let settings = format!("{}, registry: {{url: '{}'{login}}}", client.settings(), client.registry[0]);
        project.reading_from("in", "kafka", "things", &settings, "");
        project.run(&["apply", "."]).expect(0);
    };
    name_registry(", user: weir, password: {secret: TOKEN}");
    project.run(&["replay", "things"]).expect(0);
    assert_eq!(project.sql("select id, level from things"), json!([["a", 1]]));
    name_registry("");
    client.run(AVRO_THINGS, json!([{"id": "b", "level": 2}]));
    project.await_error("in", "401");
    name_registry(", token: {secret: TOKEN}");
    project.await_rows("select id from things order by 1", json!([["a"], ["b"]]));
}

use super::*;

const EVERY_TYPE: [&str; 11] = [
    "{name: ratio, logicalType: number}",
    "{name: exact, logicalType: number, physicalType: 'decimal(30,10)'}",
    "{name: at, logicalType: timestamp}",
    "{name: day, logicalType: date}",
    "{name: clock, logicalType: time}",
    "{name: raw, physicalType: bytea}",
    "{name: is_on, logicalType: boolean}",
    "{name: grid, logicalType: array, items: {logicalType: array, items: {logicalType: integer}}}",
    "{name: place, logicalType: object, properties: [{name: city, logicalType: string}]}",
    "{name: doc, logicalType: object}",
    "{name: state, logicalType: string, quality: [{metric: invalidValues, arguments: {validValues: [idle, busy]}, mustBe: 0}]}",
];

/// What Python reads of a full record and of an empty one. A source must read back the same rows.
fn through_kafka(settings: &str, reader: &str) -> Value {
    let (client, mut project) = (Client::new(1), Project::new());
    project.write("c0.odcs.yaml", things(&EVERY_TYPE));
    // Protobuf wraps a list that is inside another, so that one does not come back as it was.
    project
        .write("c1.odcs.yaml", things(&EVERY_TYPE).replace("things", "again").replace(EVERY_TYPE[7], "{name: grid}"));
    project.connector("out", "kafka", &format!("{}, {settings}", client.settings()));
    project.follower("copy", "stream: things, sinks: [out]");
    project.reading_from("in", "kafka", "again", &format!("{}, registry: weir", client.settings()), "");
    project.start();
    let full = json!({"id": "007", "level": 9_007_199_254_740_993_i64, "ratio": 3.5e-12, "exact": "-12345678901234567890.0123456789",
        "at": "1969-12-31T23:59:59.678Z", "day": "2026-01-02", "clock": "03:04:05.5", "raw": "/wA=", "is_on": false, "grid": [[1], []],
        "place": {"city": "Ås"}, "doc": {"k": ["v"]}, "state": "busy"});
    project.push("things", &[full, json!({"id": "b"}), json!({"id": "c"}), json!({"id": "c", "_op": "delete"})]);
    assert_eq!(project.counts_after("again", 4), [4, 0, 0]);
    let rows = |stream| {
        project.run(&["sql", &format!("select * exclude (grid, _partition, _offset, _ingested_at, _contract, _producer) from {stream} order by id"), "--format", "csv"]).expect(0).out
    };
    assert_eq!(rows("again"), rows("things"));

    let script = format!(
        "{reader}\nmessages = consume(topic, 4)\n\
         show([[it.key().decode(), dict(it.headers())['weir-op'].decode(), it.value() and read(it.value(), value_of(topic))] for it in messages])"
    );
    let mut seen = client.with_registry_of(&project).run(&script, json!(null));
    assert_eq!((&seen[0][0], &seen[0][1], &seen[3]), (&json!("007"), &json!("insert"), &json!(["c", "delete", null])));
    seen[0][2].take()
}

#[test]
fn json_goes_out_plain_or_framed() {
    let plain = through_kafka("format: json", "read = lambda value, _: json.loads(value)");
    let reader = "
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
read = JSONDeserializer(None, schema_registry_client=registry)";
    assert_eq!(through_kafka("registry: weir", reader), plain);
    assert_eq!((&plain["level"], &plain["doc"]), (&json!(9_007_199_254_740_993_i64), &json!({"k": ["v"]})));
}

#[test]
fn avro_goes_out_with_logical_types() {
    let reader = "from confluent_kafka.schema_registry.avro import AvroDeserializer\nread = AvroDeserializer(registry)";
    let expected = json!({"id": "007", "level": 9_007_199_254_740_993_i64, "ratio": 3.5e-12, "exact": "-12345678901234567890.0123456789",
        "at": "1969-12-31 23:59:59.678000+00:00", "day": "2026-01-02", "clock": "03:04:05.500000", "raw": "b'\\xff\\x00'", "is_on": false,
        "grid": [[1], []], "place": {"city": "Ås"}, "doc": "{\"k\":[\"v\"]}", "state": "busy"});
    assert_eq!(through_kafka("format: avro, registry: weir", reader), expected);
}

#[test]
fn protobuf_goes_out_for_code_that_protoc_makes_of_the_subject() {
    let reader = "
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf.json_format import MessageToDict
module = compiled(things=registry.get_latest_version(topic + '-value').schema.schema_str)
parse = ProtobufDeserializer(module.Things, {}, SchemaRegistryClient({'url': url, **login}))
read = lambda *framed: MessageToDict(parse(*framed))";
    let expected = json!({"id": "007", "level": "9007199254740993", "ratio": 3.5e-12, "exact": "-12345678901234567890.0123456789",
        "at": "1969-12-31T23:59:59.678Z", "day": "2026-01-02", "clock": "03:04:05.500", "raw": "/wA=", "isOn": false,
        "grid": [{"values": ["1"]}, {}], "place": {"city": "Ås"}, "doc": {"k": ["v"]}, "state": "busy"});
    assert_eq!(through_kafka("format: protobuf, registry: weir", reader), expected);
}

#[test]
fn a_message_that_the_broker_refuses_is_set_aside_alone() {
    let (client, mut project) = (Client::new(1), Project::new());
    project.write("c0.odcs.yaml", things(&["{name: note, logicalType: string}"]));
    project.connector("out", "kafka", &client.settings());
    project.follower("copy", "stream: things, sinks: [out]");
    project.start();
    let noise: String = (0..50_000).map(|_| uuid::Uuid::new_v4().simple().to_string()).collect();
    project.push("things", &[json!({"id": "a"}), json!({"id": "large", "note": noise}), json!({"id": "b"})]);
    let settled = project.connector_when("out", |it| it["lag"] == 0);
    assert_eq!((&settled["delivered"], &settled["refused"]), (&json!(2), &json!(1)));
}

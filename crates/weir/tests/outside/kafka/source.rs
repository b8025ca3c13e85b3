use super::*;
use crate::relay::Relay;

const COMMITTED: &str = "
consumer = Consumer({**cluster, 'group.id': 'weir-default-in'})
show(sum(max(it.offset, 0) for it in consumer.committed([TopicPartition(topic, at) for at in range(given)], 30)))";

#[test]
fn records_get_the_verdicts_that_a_push_gives() {
    let (client, mut project, records) = (Client::new(1), Project::new(), dirty_readings());
    let (singles, together) = records.split_at(140);
    let values = singles.iter().map(Value::to_string).chain([format!("{:#}", json!(together))]);
    client.produce(values.map(|value| json!([null, value])).collect());
    project.write("c0.odcs.yaml", readings("1.0.0", 100));
    project.reading_from("in", "kafka", "readings", &client.settings(), "");
    project.start();
    assert_verdicts_as_pushed(&project, &readings("1.0.0", 100), &records);
}

#[test]
fn tombstones_delete_and_what_cannot_be_read_blocks_nothing() {
    let client = Client::new(1);
    let mut project = reading_things(&client.settings(), "mapping: {fields: {id: {message: key}}}", &[]);
    project.start();
    client.run(
        r#"
produce(topic, [('007', '{"level": 1}'), ('b', b'\xff\xfe{'), ('b', b'\0\0\0\0\1abc'), ('b', '{"level": 2}'), ('007', None)])
producer = Producer({**cluster, 'transactional.id': topic})
producer.init_transactions()
for key, end in [('aborted', producer.abort_transaction), ('c', producer.commit_transaction)]:
    producer.begin_transaction()
    producer.produce(topic, '{"level": 3}', key)
    producer.flush()
    end()"#,
        json!(null),
    );
    project.await_rows("select id, level from things order by 1", json!([["b", 2], ["c", 3]]));
    assert_eq!(project.sql("select _op from history.things where id = '007'"), json!([["insert"], ["delete"]]));
    let kept = "select encode(coalesce(_raw_bytes, cast(_raw as bytea)), 'hex'), _reasons like '%no `registry`%'";
    let kept = project.sql(&format!("{kept} from quarantine.things order by _offset"));
    assert_eq!(kept, json!([["fffe7b", false], ["0000000001616263", true]]));
    // Seven messages, and the marks that end two transactions.
    eventually("the group's offset", || (client.run(COMMITTED, json!(1)) == 9).then_some(()));
    project.connector_when("in", |it| it["state"] == "ok" && it["lag"] == 0);
}

#[test]
fn a_preview_commits_nothing_and_reading_follows_the_topic_as_it_changes() {
    let client = Client::new(1);
    client.produce(json!([[null, r#"{"id": "old"}"#]]));
    let mut project = Project::serving(&[&things(&[])]);
    project.reading_from("in", "kafka", "things", &client.settings(), "");
    project.run(&["connectors", "test", "connectors/in.yaml", "--count", "1"]).expect(0).says("old");
    assert_eq!((project.count("things"), client.run(COMMITTED, json!(1))), (0, json!(0)));

    project.reading_from("in", "kafka", "things", &format!("{}, start: latest", client.settings()), "");
    project.run(&["apply", "."]).expect(0);
    eventually("the starting offset", || (client.run(COMMITTED, json!(1)) == 1).then_some(()));
    let to_new_partition = "
from confluent_kafka.admin import NewPartitions
admin = AdminClient(cluster)
admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
while len(admin.list_topics(topic).topics[topic].partitions) < 2: pass
producer = Producer(cluster)
producer.produce(topic, given, partition=1)
producer.flush()";
    client.run(to_new_partition, json!(r#"{"id": "wide"}"#));
    project.await_rows("select id from things", json!([["wide"]]));

    project.kill();
    let one_of_two_removed = "
producer, admin = Producer(cluster), AdminClient(cluster)
for name in ['lost', 'kept']:
    producer.produce(topic, json.dumps({'id': name}), partition=0)
producer.flush()
for done in admin.delete_records([TopicPartition(topic, 0, 2)]).values(): done.result()";
    client.run(one_of_two_removed, json!(null));
    project.start();
    project.await_rows("select id from things order by 1", json!([["kept"], ["wide"]]));
    project.await_error("in", "offsets 1 to 1 of partition 0 were removed");
}

#[test]
fn tls_and_each_way_to_log_in_work_and_wrong_ones_say_why() {
    let (client, mut project) = (Client::new(1), Project::new());
    client.produce(json!([[null, r#"{"id": "a"}"#]]));
    let file = |name| std::fs::read_to_string(format!("{}/{name}.pem", setting("WEIR_KAFKA_FOLDER"))).unwrap();
    let sasl = |tls: &str, mechanism: &str, secret: &str| {
        let login = format!("sasl: {{mechanism: {mechanism}, user: weir, password: {{secret: {secret}}}}}");
        format!("brokers: ['{}'], tls: {tls}, {login}", setting("WEIR_KAFKA_SASL_BROKER"))
    };
    let (trusting, own) = ("{ca: {secret: CA}}", "{ca: {secret: CA}, certificate: {secret: CA}, key: {secret: KEY}}");
    let ways = [
        ("plain", sasl(trusting, "plain", "PASSWORD")),
        ("scram256", sasl(trusting, "scram-sha-256", "PASSWORD")),
        ("scram512", sasl(trusting, "scram-sha-512", "PASSWORD")),
        ("mutual", format!("brokers: ['{}'], tls: {own}", setting("WEIR_KAFKA_TLS_BROKER"))),
        ("wrong", sasl(trusting, "scram-sha-512", "WRONG")),
        ("untrusted", sasl("verify", "plain", "PASSWORD")),
    ];
    project.write("c0.odcs.yaml", things(&[]));
    for (name, settings) in &ways {
        project.reading_from(name, "kafka", "things", &format!("{settings}, topic: {}", client.topic), "");
    }
    project.reading_from("absent", "kafka", "things", &client.settings().replace("topic: ", "topic: no-"), "");
    let copy = Client::new(1);
    project.connector("out", "kafka", &format!("{}, topic: {}", ways[2].1, copy.topic));
    project.follower("copy", "stream: things, sinks: [out]");
    let (password, ca, key) = (setting("WEIR_KAFKA_PASSWORD"), file("cert"), file("key"));
    project.start_granting(&[("PASSWORD", &password), ("WRONG", "not-it"), ("CA", &ca), ("KEY", &key)], &[]);
    project.await_error("wrong", "Authentication failed");
    project.await_error("untrusted", "certificate verify failed");
    project.await_error("absent", "Unknown topic");
    assert_eq!(project.counts_after("things", 4), [1, 0, 3]);
    assert_eq!(copy.run("show(consume(topic, 1)[0].key().decode())", json!(null)), "a");
    assert!(!project.read("server.log").contains(&password));
}

#[test]
fn an_address_that_a_broker_advertises_needs_a_grant_too() {
    let (client, copy, mut project) = (Client::new(1), Client::new(1), Project::new());
    client.produce(json!([[null, r#"{"id": "a"}"#]]));
    // Reached through the relay, the broker still names its own port.
    let relay = Relay::to(&client.broker).url.replace("http://", "");
    let through_relay = |client: &Client| client.settings().replace(&client.broker, &relay);
    project.start_granting(&[], &["--grant-address", &relay]);
    let editor = project.run(&["token", "create", "--role", "editor"]).expect(0).out;
    let apply = |project: &Project| {
        run(project.command(&["apply", "mine"]).env("WEIR_URL", &project.url).env("WEIR_TOKEN", editor.trim()), b"")
    };
    project.write("mine/things.odcs.yaml", things(&[]));
    project.reading_from("in", "kafka", "things", &client.settings(), "");
    std::fs::rename(project.path("connectors/in.yaml"), project.path("mine/in.yaml")).unwrap();
    let refusal = format!("the address `{}` is not granted", client.broker);
    apply(&project).expect(1).says(&refusal);

    project.write("mine/in.yaml", project.read("mine/in.yaml").replace(&client.settings(), &through_relay(&client)));
    project.write(
        "mine/out.yaml",
        format!("kind: Connector\nname: out\ntype: kafka\nsettings: {{{}}}", through_relay(&copy)),
    );
    project.write("mine/copy.yaml", "kind: Pipeline\nname: copy\noutput: {stream: things, sinks: [out]}");
    apply(&project).expect(0);
    project.push("things", &[json!({"id": "pushed"})]);
    project.await_error("in", &refusal);
    project.await_error("out", &refusal);
    assert_eq!(project.count("things"), 1);

    // Otherwise the files would be the operator's own at the next start.
    std::fs::remove_dir_all(project.path("mine")).unwrap();
    project.kill();
    project.start_granting(&[], &["--grant-address", &relay, "--grant-address", &client.broker]);
    assert_eq!(copy.run("show([it.key().decode() for it in consume(topic, 2)])", json!(null)), json!(["pushed", "a"]));
}

#[test]
fn under_load_nothing_is_lost_or_doubled_when_weir_and_the_broker_are_killed() {
    let (broker, mut project) = (OwnService::start("kafka"), Project::new());
    let [client, copy] = [4, 1].map(|partitions| Client::at(broker.setting("WEIR_KAFKA_BROKER"), partitions));
    // With no key, only the offsets can keep a record from being stored twice.
    project.write("c0.odcs.yaml", contract("counts", "1.0.0", "", &["{name: n, logicalType: integer}"]));
    project.reading_from("in", "kafka", "counts", &client.settings(), "");
    project.connector("out", "kafka", &copy.settings());
    project.follower("copy", "stream: counts, sinks: [out]");
    project.start();
    let until_told = "
import itertools, time
sent = itertools.count()
def messages():
    while not Path(given).exists():
        yield from ((str(n), json.dumps({'n': n})) for n in itertools.islice(sent, 50))
        time.sleep(0.05)
produce(topic, messages())
show(next(sent))";
    let enough = project.path("enough");
    let sent = std::thread::scope(|scope| {
        let _stopping = Touch(&enough);
        let producer = scope.spawn(|| client.run(until_told, json!(enough)));
        for round in 0..4 {
            project.counts_after("counts", project.count("counts") + 500);
            let acknowledged = client.run(COMMITTED, json!(4)).as_u64().unwrap();
            project.kill();
            project.start();
            assert!(project.count("counts") >= acknowledged);
            if round == 1 {
                broker.crash_and_restart();
                eventually("the broker", || std::net::TcpStream::connect(&client.broker).ok());
                project.counts_after("counts", project.count("counts") + 500);
            }
        }
        drop(_stopping);
        producer.join().unwrap().as_u64().unwrap()
    });
    assert_eq!(project.counts_after("counts", sent), [sent, 0, 0]);
    assert_eq!(project.sql("select count(distinct n), max(n) + 1 from counts"), json!([[sent, sent]]));
    eventually("the group's offsets", || (client.run(COMMITTED, json!(4)) == sent).then_some(()));
    project.connector_when("out", |it| it["lag"] == 0);
    let copied = "
count = Consumer({**cluster, 'group.id': 'tests'}).get_watermark_offsets(TopicPartition(topic, 0))[1]
messages = consume(topic, count)
show([len({it.value() for it in messages}), len({dict(it.headers())['weir-id'] for it in messages})])";
    assert_eq!(copy.run(copied, json!(null)), json!([sent, sent]));
}

/// Makes the file when it is dropped, so that a producer stops even if the test fails.
struct Touch<'a>(&'a std::path::Path);

impl Drop for Touch<'_> {
    fn drop(&mut self) {
        std::fs::write(self.0, "").unwrap();
    }
}

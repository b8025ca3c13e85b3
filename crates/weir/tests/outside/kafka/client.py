"""What the scripts of the Kafka tests start with. Each is given a broker, a registry, its token and some JSON."""

import importlib
import json
import sys
import tempfile
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

broker, url, token = sys.argv[1:4]
given = json.loads(sys.argv[4])
cluster = {"bootstrap.servers": broker, "log_level": 0}
login = {"basic.auth.user.info": f"anyone:{token}"} if token else {}
registry = SchemaRegistryClient({"url": url, **login}) if url else None


def create(topic, partitions):
    admin = AdminClient(cluster)
    admin.create_topics([NewTopic(topic, partitions)])[topic].result()


def produce(topic, messages, **settings):
    """Each message is a key and a value."""
    producer = Producer({**cluster, "enable.idempotence": True, **settings})
    errors = []
    for key, value in messages:
        producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(100) == 0 and not any(errors), errors


def consume(topic, count):
    consumer = Consumer({**cluster, "group.id": "tests", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    return consumer.consume(count, 100)


def value_of(topic):
    return SerializationContext(topic, MessageField.VALUE)


def key_of(topic):
    return SerializationContext(topic, MessageField.KEY)


def compiled(**sources):
    """The module that protoc makes of the last file."""
    import grpc_tools.protoc

    with tempfile.TemporaryDirectory() as folder:
        for name, source in sources.items():
            Path(folder, f"{name}.proto").write_text(source)
        known = Path(grpc_tools.__file__).with_name("_proto")
        files = [f"{name}.proto" for name in sources]
        assert grpc_tools.protoc.main(["protoc", f"-I{folder}", f"-I{known}", f"--python_out={folder}", *files]) == 0
        sys.path.insert(0, folder)
        return importlib.import_module(f"{name}_pb2")


def show(result):
    print(json.dumps(result, default=str))

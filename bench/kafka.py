"""Reading a topic with one record to a message, beside pushing the same records in batches. The target is 0.7x."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import push, servers, workloads
from .measure import Settings, agree, rate, report
from .servers import Http, Weir

SERVICES = str(Path(__file__).parent.parent / "scripts" / "services")
PRODUCE = """
import sys, confluent_kafka
producer = confluent_kafka.Producer({"bootstrap.servers": sys.argv[1], "linger.ms": 50, "max.in.flight": 1})
for number, line in enumerate(open(sys.argv[2], "rb")):
    producer.produce("readings", line.rstrip(), partition=0)
    if number % 50_000 == 0:
        producer.flush()
sys.exit(producer.flush())
"""


@contextmanager
def broker() -> Iterator[str]:
    exports = subprocess.run([SERVICES, "start", "kafka"], stdout=subprocess.PIPE, text=True, check=True).stdout
    announced = dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())
    try:
        yield announced["WEIR_KAFKA_BROKER"]
    finally:
        subprocess.run([SERVICES, "stop"], env={**os.environ, **announced}, check=True)


def read(server: Weir, address: str, rows: int) -> float:
    """Seconds from applying the connector until the last record is stored."""
    settings = json.dumps({"brokers": [address], "topic": "readings", "tls": "none"})
    text = f"kind: Connector\nname: topic\ntype: kafka\nstream: readings\nsettings: {settings}\n"
    start = time.perf_counter()
    Http(server.port).send("POST", "/api/v1/apply", json.dumps({"resources": [{"name": "t", "text": text}]}).encode())
    while server.total("received") < rows:
        if time.perf_counter() - start > 600:
            raise RuntimeError(f"the topic was not read: {Http(server.port).send('GET', '/api/v1/connectors')}")
        time.sleep(0.02)
    return time.perf_counter() - start


def run(settings: Settings) -> None:
    workload = workloads.readings(settings.rows // 2)
    path, work = workload.file(settings.folder, "jsonl"), f"read {workload.rows:,} Kafka messages of JSON"
    bodies, expected = push.batches(path), push.good_count(workload, path)
    pushes, reads, peak_mb = [], [], 0.0
    with broker() as address:
        subprocess.run([sys.executable, "-c", PRODUCE, address, path], check=True)
        for _ in range(settings.runs):
            with servers.project(settings.folder, workload.contract()) as project, servers.weir(project) as server:
                pushes.append(push.send(server, iter(bodies), "jsonl"))
                agree(work, server.sql("select count(*) from readings"), [[expected]])
            with servers.project(settings.folder, workload.contract()) as project, servers.weir(project) as server:
                reads.append(read(server, address, workload.rows))
                peak_mb = max(peak_mb, server.memory_mb())
                agree(work, server.sql("select count(*) from readings"), [[expected]])
    ours, theirs = (workload.rows / statistics.median(times) for times in (reads, pushes))
    report(work, rate(ours), f"HTTP push {rate(theirs)}", ours / theirs, peak_mb)

"""Each page of the console on a large plant, and reading over the PostgreSQL wire beside PostgreSQL itself."""

import datetime
import itertools
import json
import re
import statistics
import subprocess
import time
import urllib.request
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

from . import entities, push, sensors, servers, workloads
from .measure import WEIR, Settings, agree, report, seconds, time_process
from .servers import Http, Weir

DAYS = 5
STREAMS = 500
DEVICE = "urn:ngsi-ld:Device:04242"
PIPELINE = """kind: Pipeline
name: hourly_{0}
sql: select device_id, date_bin(interval '1 hour', observed_at) as hour, avg(value) as mean from s{0} group by 1, 2
output: {{stream: hourly_{0}}}
"""


def small_stream(hours: int) -> bytes:
    """Ten devices, each with a reading every twenty minutes until now."""
    now = datetime.datetime.now(datetime.UTC).replace(second=0, microsecond=0)
    times = [(now - datetime.timedelta(minutes=20 * step)).isoformat() for step in reversed(range(hours * 3))]
    rows = [f"d{it},{at},{20 + (step * 7 + it) % 13 / 10}" for step, at in enumerate(times) for it in range(10)]
    return "\n".join(["device_id,observed_at,value", *rows]).encode()


def settle(server: Weir) -> None:
    while not all(it["is_current"] for it in Http(server.port).send("GET", "/api/v1/status")["streams"]):
        time.sleep(2)


def plant(settings: Settings) -> Path:
    """It takes minutes to fill, so it is kept with the benchmark's other data."""
    workload, project = sensors.many_series(settings.rows * 2), settings.folder / f"plant-{settings.rows}"
    if (project / "filled").exists():
        return project
    small = tuple(f"s{number}" for number in range(1, STREAMS))
    columns = [it for it in workloads.READINGS if it.name in ("device_id", "observed_at", "value")]
    project.mkdir()
    (project / "readings.odcs.json").write_text(workload.contract())
    document = json.loads(replace(workload, columns=columns).contract(small))
    (project / "small.odcs.json").write_text(json.dumps(document | {"id": "small"}))
    for number in range(1, 21):
        (project / f"hourly_{number}.yaml").write_text(PIPELINE.format(number))
    with servers.weir(project) as server:
        bodies, http = push.batches(workload.file(settings.folder, "csv")), Http(server.port)
        push.send(server, itertools.repeat(small_stream(48), len(small)), streams=small)
        push.send(server, itertools.islice(push.day_after_day(bodies), DAYS * len(bodies)))
        for first in range(0, sensors.SERIES, entities.BATCH):
            batch = [entities.device(number) for number in range(first, first + entities.BATCH)]
            http.send("POST", entities.UPSERT, json.dumps(batch).encode())
        settle(server)
    (project / "filled").touch()
    return project


def pages(server: Weir) -> list[tuple[str, dict[str, str]]]:
    readings, device = {"stream": "readings"}, {"stream": "readings", "series": DEVICE}
    incident = server.sql("select id from system.incidents order by stream <> 'readings', id limit 1")[0][0]
    last = f"select * from readings where device_id = '{DEVICE}' order by observed_at desc limit 100"
    return [
        *((name, {}) for name in ("", "incidents", "quarantine", "devices", "catalog", "entities", "pipelines")),
        *((name, {}) for name in ("templates", "lineage", "sql", "new-stream", "files")),
        *((name, readings) for name in ("stream", "contract", "quarantine", "devices", "trace")),
        ("devices", readings | {"last": "30 days"}),
        ("device", device),
        ("device", device | {"last": "30 days"}),
        ("incident", {"id": incident}),
        ("catalog", {"text": "value"}),
        ("entities", {"type": "Device"}),
        ("entity", {"id": entities.device(4242)["id"]}),
        ("pipeline", {"name": "hourly_1"}),
        ("template", {"template": "rollup"}),
        ("sql", {"query": last}),
    ]


def run(settings: Settings) -> None:
    project = plant(settings)
    with servers.weir(project) as server:
        push.send(server, iter([small_stream(1).replace(b",20.", b",9920.")]), streams=("s1",))
        settle(server)
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        console = f"http://127.0.0.1:{server.port}/console"
        secret = re.findall(r'name="csrf" value="([^"]*)', browser.open(f"{console}/sign-in").read().decode())[0]
        browser.open(f"{console}/sign-in", urlencode({"csrf": secret, "token": servers.TOKEN}).encode())
        for name, fields in pages(server):
            address, times = f"{console}/{name}".removesuffix("/") + f"?{urlencode(fields)}", []
            for _ in range(settings.runs + 1):
                start = time.perf_counter()
                agree(address, browser.open(address).url.rstrip("?"), address.rstrip("?"))
                times.append(time.perf_counter() - start)
            work = f"page {name or 'overview'} {' '.join(fields.values())[:40]}"
            report(work, f"{seconds(statistics.median(times[1:]))}; at first {seconds(times[0])}")
        reach = ["--url", f"http://127.0.0.1:{server.port}", "--token", servers.TOKEN]
        site = time_process([WEIR, "docs", "--output", str(settings.folder / "site"), *reach], settings.runs)
        report(f"`weir docs` of {STREAMS} streams", seconds(site.seconds), peak_mb=site.peak_mb)


def run_wire(settings: Settings) -> None:
    workload, port = workloads.readings(settings.rows // 10), servers.free_port()
    names = ", ".join(column.name for column in workload.columns)
    with (
        servers.project(settings.folder, workload.contract()) as project,
        servers.weir(project, {"WEIR_PG": f"127.0.0.1:{port}"}) as server,
        servers.postgres(settings.folder, {"PGTZ": "UTC", "TZ": "UTC"}) as theirs,
    ):
        push.send(server, iter(push.batches(workload.file(settings.folder, "csv"))))
        settle(server)
        ours = [theirs[0], "-XAtq", f"postgres://bench:{servers.TOKEN}@127.0.0.1:{port}/default"]
        rows = subprocess.run([*ours, "--csv", "-c", f"select {names} from readings"], capture_output=True, check=True)
        load = ["-c", workload.postgres_table(), "-c", "copy readings from stdin csv", "-c", "vacuum analyze"]
        subprocess.run([*theirs, *load], input=rows.stdout, check=True)
        for work, query in {
            f"all {workload.rows:,} rows": f"select {names} from readings",
            "a mean for each minute": "select floor(extract(epoch from observed_at)/60)*60 as time, "
            "round(avg(value)::decimal(20, 6), 3) from readings group by 1",
            "one device's rows": f"select {names} from readings where device_id = '{DEVICE}'",
        }.items():
            weir, peer = (time_process([*psql, "-c", query], settings.runs) for psql in (ours, theirs))
            agree(work, sorted(weir.output.splitlines()), sorted(peer.output.splitlines()))
            ratio = peer.seconds / weir.seconds
            report(f"psql reads {work}", seconds(weir.seconds), f"PostgreSQL {seconds(peer.seconds)}", ratio)

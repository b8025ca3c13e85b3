"""One record a request over 128 connections, beside InfluxDB. Both sync before they answer."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import servers, workloads
from .measure import Settings, agree, rate, report

CONNECTIONS = 128


@dataclass(frozen=True)
class Load:
    requests: int
    per_second: float
    slowest_percent_ms: float

    def __str__(self) -> str:
        return f"{rate(self.per_second, 'requests')}, p99 {self.slowest_percent_ms:.0f} ms"


def load(url: str, argument: str, script_name: str = "single.lua") -> Load:
    script = str(Path(__file__).with_name(script_name))
    command = [servers.tool("wrk", "wrk"), "-t1", f"-c{CONNECTIONS}", "-d10s", "-s", script, url, "--", argument]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests, failed, micros, p99_micros = json.loads(output.splitlines()[-1])
    agree(f"failed requests to {url}", failed, 0)
    return Load(requests, requests / micros * 1e6, p99_micros / 1000)


def all_kept(stored: int, sent: Load) -> None:
    """Requests in flight when the load stops may be stored too."""
    agree(f"{stored} stored of {sent.requests} acknowledged", 0 <= stored - sent.requests <= CONNECTIONS, True)


def run(settings: Settings) -> None:
    with servers.influxdb(settings.folder) as port:
        theirs = load(f"http://127.0.0.1:{port}/write?db=bench&precision=s", "influxdb")
        reply = servers.Http(port).send("GET", "/query?db=bench&q=select+count(value)+from+readings")
        all_kept(reply["results"][0]["series"][0]["values"][0][1], theirs)
    with servers.project(settings.folder, workloads.readings(0).contract()) as project, servers.weir(project) as server:
        ours = load(f"http://127.0.0.1:{server.port}/api/v1/streams/readings/records", servers.TOKEN)
        peak_mb = server.memory_mb()
        all_kept(server.sql("select count(*) from readings")[0][0], ours)
    report("push one record a request", str(ours), f"InfluxDB {theirs}", ours.per_second / theirs.per_second, peak_mb)

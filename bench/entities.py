"""The context broker: synced upserts with history, reads by id, and queries among many entities."""

import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from . import servers, single
from .measure import Settings, agree, rate, report, seconds

API = "/ngsi-ld/v1"
UPSERT = f"{API}/entityOperations/upsert?options=update"
BATCH = 1000
# The devices stand on a grid of this many degrees, which is 111 m from north to south.
SPACING = 0.001


def device(number: int) -> dict[str, Any]:
    at = "2026-01-01T00:00:00Z"
    return {
        "id": f"urn:ngsi-ld:Device:{number:05d}",
        "type": "Device",
        "serialNumber": {"type": "Property", "value": f"SN-{number:08d}"},
        "temperature": {"type": "Property", "value": number % 997 / 10, "unitCode": "CEL", "observedAt": at},
        "batteryLevel": {"type": "Property", "value": number % 100 / 100, "observedAt": at},
        "controlledAsset": {"type": "Relationship", "object": f"urn:ngsi-ld:Machine:{number // 10}"},
        "location": {"type": "GeoProperty", "value": {"type": "Point", "coordinates": place(number)}},
    }


def place(number: int) -> list[float]:
    return [number % 1000 * SPACING, number // 1000 * SPACING]


def load(port: int) -> list[single.Load]:
    """Upserts, and then reads."""
    urls = [f"http://127.0.0.1:{port}{path}" for path in (UPSERT, f"{API}/entities/")]
    return [single.load(url, servers.TOKEN, "entities.lua") for url in urls]


def run(settings: Settings) -> None:
    with tempfile.TemporaryDirectory(dir=settings.folder) as project, servers.weir(Path(project)) as server:
        ours, peak_mb = load(server.port), server.memory_mb()
        single.all_kept(server.sql("select count(*) from system.entity_changes")[0][0], ours[0])
    theirs = load(settings.broker_port) if settings.broker_port else []
    for at, work in enumerate(["upsert one entity a request", "read an entity by id"]):
        if theirs:
            report(work, str(ours[at]), str(theirs[at]), ours[at].per_second / theirs[at].per_second, peak_mb)
        else:
            report(work, str(ours[at]), peak_mb=peak_mb)


def time_query(
    port: int, count: int, query: Callable[[int], dict[str, str]], is_right: Callable[[int, int], bool]
) -> str:
    """The median over devices from all parts of the grid. `is_right` says whether the second belongs with the first."""
    http, times = servers.Http(port), []
    for number in range(0, count, max(count // 97, 1)):
        start = time.perf_counter()
        found = http.send("GET", f"{API}/entities?{urlencode({'type': 'Device', **query(number)})}")
        times.append(time.perf_counter() - start)
        around = range(max(number - 2000, 0), min(number + 2000, count))
        agree(
            f"{query(number)}", [it["id"] for it in found], [device(it)["id"] for it in around if is_right(number, it)]
        )
    return f"{statistics.median(times) * 1000:.1f} ms"


def run_many(settings: Settings) -> None:
    count = settings.rows // 10
    work = f"{count:,} entities of five attributes"
    with tempfile.TemporaryDirectory(dir=settings.folder) as project:
        with servers.weir(Path(project)) as server:
            http, waited = servers.Http(server.port), 0.0
            for first in range(0, count, BATCH):
                batch = json.dumps([device(number) for number in range(first, min(first + BATCH, count))]).encode()
                start = time.perf_counter()
                http.send("POST", UPSERT, batch)
                waited += time.perf_counter() - start
            report(f"create {work}, {BATCH:,} a request", rate(count / waited, "entities"), peak_mb=server.memory_mb())
            equal = time_query(
                server.port,
                count,
                lambda number: {"q": f'controlledAsset=="urn:ngsi-ld:Machine:{number // 10}"'},
                lambda number, other: number // 10 == other // 10,
            )
            near = time_query(
                server.port,
                count,
                lambda it: {"georel": "near;maxDistance==170", "geometry": "Point", "coordinates": str(place(it))},
                lambda number, other: math.dist(place(number), place(other)) < 1.5 * SPACING,
            )
            report(f"query {work} by equality", equal)
            report(f"query {work} by distance", near)
        with servers.weir(Path(project)) as server:
            report(f"start with {work}", seconds(server.start_seconds), peak_mb=server.memory_mb())

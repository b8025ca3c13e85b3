"""What it costs to join a stream to entities: copying context into its records, and binding it."""

import json
import statistics
import time
from dataclasses import replace
from typing import Any

from . import entities, push, servers, single, workloads
from .measure import Settings, agree, rate, report
from .servers import Http

PREFIX = "urn:ngsi-ld:Device:"
LINK = {"type": "Device", "id": "device_id"}
COPIED = {"machine": "controlledAsset.name", "room": "controlledAsset.room.name"}


def plant() -> list[dict[str, Any]]:
    """Ten devices on each machine, and ten machines in each room."""
    count = workloads.DEVICES
    rooms = [{"id": f"urn:room:{it}", "type": "Room", "name": f"Room {it}"} for it in range(count // 100)]
    machines = [
        {
            "id": f"urn:machine:{it}",
            "type": "Machine",
            "name": f"Press {it}",
            "room": {"object": f"urn:room:{it // 10}"},
        }
        for it in range(count // 10)
    ]
    devices = [
        {"id": f"{PREFIX}{it:05d}", "type": "Device", "controlledAsset": {"object": f"urn:machine:{it // 10}"}}
        for it in range(count)
    ]
    return [*rooms, *machines, *devices]


def with_context(workload: workloads.Workload) -> str:
    document = json.loads(replace(workload, settings=workload.settings | {"context": LINK}).contract())
    document["schema"][0]["properties"] += [
        {"name": name, "logicalType": "string", "customProperties": [{"property": "weir", "value": {"context": path}}]}
        for name, path in COPIED.items()
    ]
    return json.dumps(document)


def compare_copying(settings: Settings) -> None:
    workload, things = workloads.readings(settings.rows), plant()
    bodies = push.batches(workload.file(settings.folder, "csv"))
    times: dict[bool, list[float]] = {False: [], True: []}
    for copies in [False, True] * settings.runs:
        contract = with_context(workload) if copies else workload.contract()
        with servers.project(settings.folder, contract) as project, servers.weir(project) as server:
            for first in range(0, len(things), entities.BATCH):
                batch = json.dumps(things[first : first + entities.BATCH]).encode()
                Http(server.port).send("POST", entities.UPSERT, batch)
            times[copies].append(push.send(server, iter(bodies)))
            peak_mb = server.memory_mb()
            if copies:
                right = "room = 'Room ' || (cast(right(device_id, 5) as int) / 100)"
                agree("context", *server.sql(f"select count(*) filter (where {right}) as n, count(*) from readings")[0])
    plain, copying = statistics.median(times[False]), statistics.median(times[True])
    work = f"push {workload.rows:,} readings, copying each one's machine and room"
    report(
        work, rate(workload.rows / copying), f"with no context {rate(workload.rows / plain)}", plain / copying, peak_mb
    )


def time_bound_push(settings: Settings) -> None:
    workload = workloads.readings(settings.rows // 10)
    bodies = push.batches(workload.file(settings.folder, "csv"))
    contract = replace(workload, settings=workload.settings | {"entity": LINK}).contract()
    with servers.project(settings.folder, contract) as project, servers.weir(project) as server:
        start = time.perf_counter()
        push.send(server, iter(bodies))
        while Http(server.port).send("GET", "/api/v1/status")["streams"][0]["lag"]:
            time.sleep(0.1)
        took, peak_mb = time.perf_counter() - start, server.memory_mb()
        newest = (
            "select sum(it) from (select last_value(value order by observed_at) as it from readings group by device_id)"
        )
        sums = (round(float(server.sql(it)[0][0]), 3) for it in (newest, 'select sum(value) from entities."Device"'))
        agree("entities", *sums)
        report(
            f"push {workload.rows:,} readings, until their entities show them",
            rate(workload.rows / took),
            peak_mb=peak_mb,
        )


def time_bound_upserts(settings: Settings) -> None:
    columns = [
        workloads.Column("id", "string", "", True),
        workloads.Column("observed_at", "timestamp", "", True),
        workloads.Column("temperature", "number", "", True, (-50, 150)),
    ]
    bound = workloads.Workload("bound", 0, columns, (), settings={"time": "observed_at", "entity": {"type": "Device"}})
    with servers.project(settings.folder, bound.contract()) as project, servers.weir(project) as server:
        upserts = single.load(f"http://127.0.0.1:{server.port}{entities.UPSERT}", servers.TOKEN, "entities.lua")
        single.all_kept(server.sql("select count(*) from readings")[0][0], upserts)
        report("upsert one entity a request, of a bound type", str(upserts), peak_mb=server.memory_mb())


def run(settings: Settings) -> None:
    compare_copying(settings)
    time_bound_push(settings)
    time_bound_upserts(settings)

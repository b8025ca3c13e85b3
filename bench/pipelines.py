"""What pipelines cost: how soon a filter's output follows its input, and the processor time of a record."""

import http.client
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from . import push, servers, workloads
from .measure import Settings, report, seconds
from .servers import TOKEN, Http, Weir

RECORDS_PER_SECOND = 50_000
REQUEST_ROWS = 500
FILTER = "select device_id, observed_at, value from readings where battery <= 13"
PARTS_OF_HISTORY = 5


def declare(project: Path, name: str, sql: str) -> None:
    (project / f"{name}.yaml").write_text(f"kind: Pipeline\nname: {name}\nsql: {json.dumps(sql)}\n")


def await_answer(server: Weir, query: str, expected: int) -> None:
    deadline = time.monotonic() + 900
    while (answer := server.sql(query)[0][0]) != expected:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{query}: gives {answer}, and should give {expected}")
        time.sleep(0.05)


def arrivals(server: Weir, stream: str, count: int) -> list[tuple[float, bytes]]:
    """The stream's first changes, each with when it was read."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    connection.request("GET", f"/api/v1/streams/{stream}/tail?from=0", headers={"Authorization": f"Bearer {TOKEN}"})
    events, seen, deadline = connection.getresponse(), list[tuple[float, bytes]](), time.monotonic() + 600
    while len(seen) < count:
        if not (line := events.readline()) or time.monotonic() > deadline:
            raise RuntimeError(f"{stream} has {len(seen)} changes, and should have {count}")
        if line.startswith(b"data:"):
            seen.append((time.perf_counter(), line[5:]))
    connection.close()
    return seen


def run_latency(settings: Settings) -> None:
    """From when a request was due to be sent, so a server that falls behind is charged for the queue too."""
    workload = workloads.readings(min(settings.rows, 30 * RECORDS_PER_SECOND))
    path = workload.file(settings.folder, "csv")
    header, *lines = path.read_bytes().splitlines(keepends=True)
    bodies = [header + b"".join(lines[at : at + REQUEST_ROWS]) for at in range(0, len(lines), REQUEST_ROWS)]
    request_of = {tuple(line.decode().split(",")[:2]): at // REQUEST_ROWS for at, line in enumerate(lines)}
    passing = duckdb.execute(f"select count(*) from ({push.good_rows(workload, path)}) where battery <= 13").fetchall()[
        0
    ][0]
    period = REQUEST_ROWS / RECORDS_PER_SECOND
    with servers.project(settings.folder, workload.contract()) as project, ThreadPoolExecutor(1) as pool:
        declare(project, "weak", FILTER)
        with servers.weir(project) as server:
            reading, sender, start = (
                pool.submit(arrivals, server, "weak", passing),
                Http(server.port),
                time.perf_counter() + 1,
            )
            for number, body in enumerate(bodies):
                time.sleep(max(0, start + number * period - time.perf_counter()))
                sender.send("POST", "/api/v1/streams/readings/records", body, "text/csv")
            seen, peak_mb = [(at, json.loads(event)) for at, event in reading.result()], server.memory_mb()
    delays = [at - start - request_of[row["device_id"], row["observed_at"]] * period for at, row in seen]
    percentiles = statistics.quantiles(delays, n=100)
    work = f"filter {RECORDS_PER_SECOND:,} records a second, from push to tail"
    report(work, f"median {seconds(percentiles[49])}, p99 {seconds(percentiles[98])}", peak_mb=peak_mb)


def processor_seconds(server: Weir) -> float:
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cost(settings: Settings, work: str, bodies: list[bytes], windows: list[str]) -> None:
    """The whole server's time for each record, in the first and the last fifth of the stream."""
    size, costs = max(len(bodies) // PARTS_OF_HISTORY, 1), []
    with servers.project(settings.folder, workloads.readings(settings.rows).contract()) as project:
        for number, length in enumerate(windows):
            window = f"date_bin(interval '{length}', observed_at) as window_start"
            declare(
                project,
                f"w{number}",
                f"select site, {window}, count(*) as n, avg(value) as mean from readings group by 1, 2",
            )
        with servers.weir(project) as server:
            for part in range(min(PARTS_OF_HISTORY, len(bodies))):
                before, sent = processor_seconds(server), bodies[part * size : (part + 1) * size]
                push.send(server, iter(sent))
                accepted = server.sql("select count(*) from readings")[0][0]
                for number in range(len(windows)):
                    await_answer(server, f"select sum(n) from w{number}", accepted)
                costs.append((processor_seconds(server) - before) / (len(sent) * push.BATCH_ROWS) * 1e6)
            peak_mb = server.memory_mb()
    report(f"processor time for a record, {work}", f"{costs[0]:.2f} µs early, {costs[-1]:.2f} µs late", peak_mb=peak_mb)


def run_cost(settings: Settings) -> None:
    bodies = push.batches(workloads.readings(settings.rows).file(settings.folder, "csv"))
    cost(settings, "no pipeline", bodies, [])
    cost(settings, "a 1-minute window", bodies, ["1 minute"])
    cost(settings, "a 1-day window", bodies, ["1 day"])
    cost(
        settings, "100 pipelines", bodies[: max(len(bodies) // 4, 1)], [f"{length} minutes" for length in range(1, 101)]
    )

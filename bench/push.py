"""Pushing batches of 5,000 rows, beside PostgreSQL's COPY into a table with the same constraints and key."""

import datetime
import itertools
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from . import servers, workloads
from .measure import Settings, agree, rate, report
from .servers import Http, Weir
from .workloads import Workload

BATCH_ROWS = 5000
CONNECTIONS = 4
CONTENT_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}


def batches(path: Path) -> list[bytes]:
    """A line ends a record unless it leaves a quote open."""
    bodies, rows, is_open = [], 0, False
    with path.open("rb") as file:
        header = file.readline() if path.suffix == ".csv" else b""
        lines = [header]
        for line in file:
            lines.append(line)
            is_open ^= line.count(b'"') % 2 == 1
            rows += not is_open
            if rows == BATCH_ROWS:
                bodies.append(b"".join(lines))
                lines, rows = [header], 0
    return [*bodies, b"".join(lines)] if rows else bodies


def day_after_day(bodies: list[bytes]) -> Iterator[bytes]:
    """The readings of one day, sent again for each day that follows."""
    for day in itertools.count():
        date = str(datetime.date(2026, 1, 1) + datetime.timedelta(days=day)).encode()
        yield from (body.replace(b",2026-01-01T", b"," + date + b"T") for body in bodies)


def send(server: Weir, bodies: Iterator[bytes], format: str = "csv", streams: tuple[str, ...] = ("readings",)) -> float:
    """Seconds until the last batch is acknowledged."""
    work, turn = zip(bodies, itertools.cycle(streams)), threading.Lock()

    def sender(_: int) -> None:
        http = Http(server.port)
        while True:
            with turn:
                body, stream = next(work, (b"", ""))
            if not body:
                return
            http.send("POST", f"/api/v1/streams/{stream}/records", body, CONTENT_TYPES[format])

    start = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(sender, range(CONNECTIONS)))
    return time.perf_counter() - start


def good_rows(workload: Workload, path: Path) -> str:
    """DuckDB's own account of the rows that may be kept."""
    offences = [offence for column in workload.columns for offence in column.offences("regexp_matches", "length")]
    passing = f"select *, row_number() over () as n from '{path}' where ({' or '.join(offences)}) is not true"
    return f"select * exclude (n) from (select distinct on ({', '.join(workload.key)}) * from ({passing})) order by n"


def good_count(workload: Workload, path: Path) -> int:
    return int(duckdb.execute(f"select count(*) from ({good_rows(workload, path)})").fetchall()[0][0])


def copy_rate(settings: Settings, workload: Workload, path: Path, environment: Mapping[str, str]) -> float:
    """COPY fails on the first bad row, so it is given only good ones: two large COPYs at once, its best case."""
    rows = max(workload.rows // 5, 2)
    duckdb.sql(f"create or replace table good as {good_rows(workload, path)} limit {rows}")
    halves = [settings.folder / f"half-{half}.csv" for half in (0, 1)]
    for half, file in enumerate(halves):
        duckdb.sql(f"copy (from good limit {rows // 2} offset {half * (rows // 2)}) to '{file}' (header false)")
    with servers.postgres(settings.folder, environment) as psql:
        subprocess.run([*psql, "-c", workload.postgres_table()], check=True)
        start = time.perf_counter()
        for copy in [subprocess.Popen([*psql, "-c", f"\\copy readings from '{file}' csv"]) for file in halves]:
            copy.wait()
        elapsed = time.perf_counter() - start
        stored = subprocess.run([*psql, "-c", "select count(*) from readings"], capture_output=True, check=True)
    agree("COPY", rows // 2 * 2, int(stored.stdout))
    return rows // 2 * 2 / elapsed


def compare(settings: Settings, workload: Workload, format: str, disk: Mapping[str, str], again: bool = False) -> None:
    path = workload.file(settings.folder, format)
    work = f"push {workload.name}, {workload.rows:,} rows of {format}{', 5 ms fsync' if disk else ''}"
    bodies, expected = batches(path), good_count(workload, path)
    theirs = copy_rate(settings, workload, path, disk) if format == "csv" else None
    with servers.project(settings.folder, workload.contract()) as project:
        for label in [work, f"{work}, all again after a restart"][: 1 + again]:
            with servers.weir(project, disk) as server:
                ours = workload.rows / send(server, iter(bodies), format)
                peak_mb = server.memory_mb()
                agree(label, server.sql("select count(*) from readings"), [[expected]])
            peer = f"PostgreSQL {rate(theirs)}" if theirs else ""
            report(label, rate(ours), peer, ours / theirs if theirs else None, peak_mb)


def run(settings: Settings) -> None:
    compare(settings, workloads.readings(settings.rows), "csv", {}, again=True)
    compare(settings, workloads.readings(settings.rows), "csv", servers.slow_disk(settings.folder))


def run_shapes(settings: Settings) -> None:
    for workload, format in workloads.shapes(settings.rows // 2):
        compare(settings, workload, format, {})

    workload, streams = workloads.readings(settings.rows), tuple(f"s{number}" for number in range(500))
    bodies = batches(workload.file(settings.folder, "csv"))
    with servers.project(settings.folder, workload.contract(streams)) as project, servers.weir(project) as server:
        ours = workload.rows / send(server, iter(bodies), streams=streams)
        agree("500 streams", server.total("received"), workload.rows)
        report(f"push readings to 500 streams, {workload.rows:,} rows", rate(ours), peak_mb=server.memory_mb())


def run_sustained(settings: Settings) -> None:
    workload = workloads.readings(settings.rows)
    bodies = batches(workload.file(settings.folder, "csv"))
    with servers.project(settings.folder, workload.contract()) as project, servers.weir(project) as server:
        deadline, most_behind = time.monotonic() + settings.seconds, 0
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, day_after_day(bodies))
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send, server, in_time)
            while not sending.done():
                most_behind = max(most_behind, server.total("unflushed"))
                time.sleep(0.5)
        ours, peak_mb = server.total("received") / sending.result(), server.memory_mb()
        agree("sustained", server.sql("select count(*) from readings"), [[server.total("accepted")]])
    report(
        f"push readings for {settings.seconds} s",
        f"{rate(ours)}, tables {most_behind:,} rows behind at most",
        peak_mb=peak_mb,
    )

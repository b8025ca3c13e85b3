"""Ten times the rows at rest: start-up, memory, size on disk, and SQL beside DuckDB on the same Parquet files."""

import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import deltalake
import duckdb

from . import push, servers, workloads
from .measure import Settings, agree, report, seconds

DAYS = 10
LAST_VALUE = "select device_id, {} as value from readings group by 1 order by 1"
ONE_DAY = "observed_at >= '2026-01-04T00:00:00Z' and observed_at < '2026-01-05T00:00:00Z'"
ROLL_UP = "select {} as hour, metric, count(*) as n, avg(value) as mean, max(value) as most from readings group by 1, 2"
DEVICE_DAY = (
    f"select value from readings where device_id = 'urn:ngsi-ld:Device:04242' and {ONE_DAY} order by observed_at"
)
TOP_TEN = "select device_id, avg(value) as mean from readings group by 1 order by mean desc, device_id limit 10"
# Each engine gets its own usual way to say it.
QUERIES = {
    "last value per device": (
        LAST_VALUE.format("last_value(value order by observed_at)"),
        LAST_VALUE.format("arg_max(value, observed_at)"),
    ),
    "one device's day": (DEVICE_DAY, DEVICE_DAY),
    "hourly roll-up": tuple(
        f"select metric, n, mean, most from ({ROLL_UP.format(hour)}) order by hour, metric"
        for hour in (
            "date_bin(interval '1 hour', observed_at)",
            "time_bucket(interval '1 hour', observed_at::timestamp)",
        )
    ),
    "top ten": (TOP_TEN, TOP_TEN),
}


def timed(runs: int, query: Callable[[], list[Any]]) -> tuple[float, list[list[Any]]]:
    """The median time after one run to warm up, and that run's answer."""
    answer = [[f"{value:.8g}" if isinstance(value, float) else value for value in row] for row in query()]
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        query()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


def run(settings: Settings) -> None:
    workload = workloads.readings(settings.rows)
    bodies, size = push.batches(workload.file(settings.folder, "csv")), f"{DAYS * settings.rows:,} rows"
    with servers.project(settings.folder, workload.contract()) as project:
        with servers.weir(project) as server:
            push.send(server, itertools.islice(push.day_after_day(bodies), DAYS * len(bodies)))
        files = deltalake.DeltaTable(project / ".weir/tables/default/readings").file_uris()
        peer = duckdb.connect()
        peer.sql("set timezone = 'UTC'; set parquet_metadata_cache = true")
        peer.sql(f"create view readings as from read_parquet({files})")

        with servers.weir(project) as server:
            time.sleep(3)
            report(f"start with {size}", seconds(server.start_seconds), peak_mb=server.memory_mb())
            for name, (our_query, their_query) in QUERIES.items():
                ours, our_answer = timed(settings.runs, partial(server.sql, our_query))
                theirs, their_answer = timed(settings.runs, partial(lambda it: peer.sql(it).fetchall(), their_query))
                agree(name, our_answer, their_answer)
                report(
                    f"SQL on {size}: {name}",
                    seconds(ours),
                    f"DuckDB {seconds(theirs)}",
                    theirs / ours,
                    server.memory_mb(),
                )

        copy = project / "duckdb.parquet"
        columns = ", ".join(column.name for column in workload.columns)
        peer.sql(f"copy (select {columns} from readings) to '{copy}' (compression zstd)")
        our_mb, their_mb = (
            peer.sql(f"select sum(size) from read_blob({files})").fetchall()[0][0] / 1e6,
            copy.stat().st_size / 1e6,
        )
        report(f"size of {size}", f"{our_mb:.0f} MB", f"DuckDB's zstd Parquet {their_mb:.0f} MB", their_mb / our_mb)

"""Forecasting a join beside DuckDB, centralities beside networkx, and the trace of the demo's alert."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

import networkx  # type: ignore[import-untyped]

from . import servers
from .measure import WEIR, Settings, agree, report, seconds, time_process
from .servers import Http
from .workloads import Column, Workload

DATASETS = 10_000
COUNT_JOIN = """
import duckdb, sys
duckdb.execute("set enable_progress_bar = false")
joined = f"'{sys.argv[1]}' join '{sys.argv[2]}' using (k)"
print(duckdb.sql(f"select count(*), count(a), count(b) from {joined}").fetchall()[0][0])
"""


def compare_forecast(settings: Settings) -> None:
    """Each key is on a thousand rows of either side."""
    rows, files, contracts = settings.rows // 10, [], []
    for name in "ab":
        columns = [Column("k", "string", f"'key-' || n % {rows // 1000}", True), Column(name, "integer", "n", True)]
        workload = Workload(f"join-{name}", rows, columns, key=(name,), settings={})
        contract = settings.folder / f"join-{name}.odcs.json"
        contract.write_text(workload.contract((name,)))
        files.append(str(workload.file(settings.folder, "csv")))
        contracts.append(str(contract))
    theirs = time_process([sys.executable, "-c", COUNT_JOIN, *files], 1)
    pairs = zip(contracts, files, strict=True)
    checks = sum(time_process([WEIR, "check", *pair], settings.runs).seconds for pair in pairs)
    held = [f"a={files[0]}", f"b={files[1]}", *(f"--contract={it}" for it in contracts)]
    for label, inputs in [("with contracts", held), ("with none", files)]:
        ours = time_process([WEIR, "forecast", *inputs, "--on", "k", "--format", "json"], settings.runs)
        agree("rows", json.loads(ours.output)["rows"], int(theirs.output))
        work = f"forecast a join of {int(theirs.output):,} rows, {label}"
        peer = f"DuckDB {seconds(theirs.seconds)}; checking both files {seconds(checks)}"
        report(work, seconds(ours.seconds), peer, theirs.seconds / ours.seconds, ours.peak_mb)


def compare_purity(settings: Settings) -> None:
    """Each dataset is made from two of any before it, or from two of the last fifty."""
    for shape, reach in [("wide", DATASETS), ("deep", 50)]:
        chance, graph = random.Random(1), networkx.DiGraph()
        with tempfile.TemporaryDirectory(dir=settings.folder) as project, servers.weir(Path(project)) as server:
            http = Http(server.port)
            for made in range(1, DATASETS):
                sources = {chance.randrange(max(made - reach, 0), made) for _ in range(2)}
                graph.add_edges_from((source, made) for source in sources)
                event = {
                    "eventTime": "2026-01-01T00:00:00Z",
                    "job": {"namespace": "jobs", "name": str(made)},
                    "inputs": [{"namespace": "db", "name": str(it)} for it in sources],
                    "outputs": [{"namespace": "db", "name": str(made)}],
                }
                http.send("POST", "/api/v1/lineage", json.dumps(event).encode())
            start = time.perf_counter()
            [ours] = server.sql("select sum(betweenness) as b, sum(closeness) as c from system.purity")
            took, peak_mb = time.perf_counter() - start, server.memory_mb()
        start = time.perf_counter()
        theirs = [sum(it(graph).values()) for it in (networkx.betweenness_centrality, networkx.closeness_centrality)]
        their_time = time.perf_counter() - start
        agree("centralities", [round(it, 6) for it in ours], [round(it, 6) for it in theirs])
        work = f"centralities of {DATASETS:,} datasets, {shape}"
        report(work, seconds(took), f"networkx {seconds(their_time)}", their_time / took, peak_mb)


def time_trace(settings: Settings) -> None:
    with tempfile.TemporaryDirectory(dir=settings.folder) as data:
        port = servers.free_port()
        command = [WEIR, "demo", "--data", data, "--listen", f"127.0.0.1:{port}"]
        with servers.running(command, {"WEIR_ADMIN_TOKEN": servers.TOKEN}) as process:
            server = servers.Weir(process, port, 0)
            servers.wait_until(lambda: bool(server.sql("select id from system.alerts where notified")), process)
            trace = [WEIR, "trace", "--alert", "maintenance", "--url", f"127.0.0.1:{port}", "--token", servers.TOKEN]
            traced = time_process(trace, settings.runs)
            agree("the trace reaches the readings", "readings" in traced.output, True)
            report("trace the demo's alert to its readings", seconds(traced.seconds))


def run(settings: Settings) -> None:
    compare_forecast(settings)
    time_trace(settings)
    compare_purity(settings)

"""Sensor tests: on files beside ioos_qc, and on a stream beside the same stream with no monitor."""

import json
import re
import sys
import time
from dataclasses import replace

import duckdb

from . import push, servers, workloads
from .measure import WEIR, Settings, agree, rate, report, seconds, time_process
from .servers import Http
from .workloads import Column, Workload

SERIES = 100_000
TESTS = [
    {"test": "grossRange", "suspect": [6, 34], "fail": [0, 60]},
    {"test": "spike", "suspect": 2.0005, "fail": 10.0005},
    {"test": "rateOfChange", "suspect": 0.050005},
    {"test": "flatLine", "suspect": "10m", "fail": "30m", "tolerance": 0.0105},
]
IOOS_QC = """
import sys, numpy, pandas
from ioos_qc import qartod
table, found = pandas.read_csv(sys.argv[1], parse_dates=["observed_at"]), []
for _, rows in table.groupby("device_id"):
    at = rows["observed_at"].dt.tz_localize(None).to_numpy()
    for name in rows.columns[2:]:
        value = rows[name].to_numpy()
        for test, flags in enumerate([
            qartod.gross_range_test(value, (0, 60), (6, 34)),
            qartod.spike_test(value, 2.0005, 10.0005),
            qartod.rate_of_change_test(value, at, 0.050005),
            qartod.flat_line_test(value, at, 600, 1800, 0.0105),
        ]):
            bad = numpy.isin(flags, (3, 4))
            found.append(pandas.DataFrame({"row": rows.index[bad] + 1, "property": name, "test": test}))
pandas.concat(found).to_csv(sys.argv[2])
"""


def logger_file(rows: int, devices: int, sensors: int) -> Workload:
    """Readings a minute apart, with a spike now and then, and runs of one value."""
    minute, values = f"(n // {devices})", []
    for sensor in range(sensors):
        wave = f"20 + 13 * sin({minute} / 229 + {sensor}) + hash(n, {sensor}) % 1000 / 2000"
        faulty = f"if({minute} % 5003 < 20, 21, {wave}) + if(hash(n, {sensor}, 1) % 2000 = 0, 15, 0)"
        values.append(Column(f"s{sensor}", "number", f"round({faulty}, 3)"))
    device = replace(workloads.DEVICE, value=f"'d' || n % {devices}")
    at = replace(workloads.TIME, value=f"timestamp '2024-01-01' + to_minutes({minute})")
    every: dict[str, object] = {"time": "observed_at", "series": ["device_id"], "every": "1m"}
    return Workload(f"{devices}x{sensors}-sensors", rows, [device, at, *values], settings=every)


def compare_file(settings: Settings, workload: Workload) -> None:
    path, ours_file, theirs_file = (
        workload.file(settings.folder, "csv"),
        *(settings.folder / f"{it}.csv" for it in "ab"),
    )
    work, contract = f"flag {workload.name}, {workload.rows:,} rows", settings.folder / "sensors.odcs.json"
    theirs = time_process([sys.executable, "-c", IOOS_QC, str(path), str(theirs_file)], settings.runs)
    for label, is_stated in [("the same four tests", True), ("all tests, learnt", False)]:
        learn = {"learn": not is_stated}
        document = json.loads(replace(workload, settings=workload.settings | learn).contract())
        for sensor in document["schema"][0]["properties"][2:] if is_stated else []:
            sensor["quality"] = [{"type": "custom", "engine": "weir", "implementation": test} for test in TESTS]
        contract.write_text(json.dumps(document))
        ours = time_process([WEIR, "check", str(contract), str(path), "--flags", str(ours_file)], settings.runs)
        if is_stated:
            found = 'select "row", property, count(*) from {} group by all order by all'
            decided = f"(from '{ours_file}' where flag <> 'unknown')"
            agree(work, *(duckdb.execute(found.format(it)).fetchall() for it in (decided, f"'{theirs_file}'")))
        peer = f"ioos_qc {seconds(theirs.seconds)}"
        report(f"{work}: {label}", seconds(ours.seconds), peer, theirs.seconds / ours.seconds, ours.peak_mb)


def many_series(rows: int) -> Workload:
    columns = [
        replace(it, value=re.sub(rf"\b{workloads.DEVICES}\b", str(SERIES), it.value)) for it in workloads.READINGS
    ]
    return Workload(f"{SERIES}-series", rows, columns)


def compare_push(settings: Settings) -> None:
    """Each series needs a hundred readings before all its tests run, so this takes twice the usual rows."""
    rows = settings.rows * 2
    watched = many_series(rows)
    bodies, results = push.batches(watched.file(settings.folder, "csv")), {}
    for is_on in (False, True):
        workload = replace(watched, settings=watched.settings | {"monitor": is_on})
        with servers.project(settings.folder, workload.contract()) as project, servers.weir(project) as server:
            start = time.perf_counter()
            pushed = push.send(server, iter(bodies))
            while not (status := Http(server.port).send("GET", "/api/v1/status")["streams"][0])["is_current"]:
                time.sleep(0.25)
            results[is_on] = (pushed, time.perf_counter() - start, server.memory_mb())
            agree("series", status["series"]["all"], min(SERIES, rows) if is_on else 0)
    (plain, _, plain_mb), (pushed, judged, peak_mb) = results[False], results[True]
    work, peer = f"push {rows:,} rows of {SERIES:,} series", f"with no monitor {rate(rows / plain)}, {plain_mb:.0f} MB"
    report(work, rate(rows / pushed), peer, plain / pushed, peak_mb)
    report(f"{work}, until all are tested and scored", rate(rows / judged), peer, plain / judged)


def run(settings: Settings) -> None:
    for rows, devices, sensors in [(settings.rows // 10, 1, 6), (settings.rows // 5, 1000, 1), (10_000, 1, 6)]:
        compare_file(settings, logger_file(rows, devices, sensors))
    compare_push(settings)

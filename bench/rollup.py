"""Gate, join the devices, and roll up by device and ten minutes, beside Flink."""

import importlib.metadata
import json
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb

from . import push, servers, workloads
from .measure import WEIR, Settings, agree, report, run_once, seconds
from .pipelines import await_answer, declare
from .servers import TOKEN
from .workloads import Column, Workload

DEVICES = Workload(
    "devices",
    workloads.DEVICES,
    [
        Column("device_id", "string", "'urn:ngsi-ld:Device:' || lpad(n::text, 5, '0')"),
        Column("line", "string", "'line-' || n // 50"),
    ],
    key=("device_id",),
    settings={"mode": "upsert"},
)
FIGURES = "count(*) as n, avg({0}) as mean, min({0}) as lowest, max({0}) as highest"
ROLLUP = f"""
    select r.device_id, d.line, date_bin(interval '10 minutes', r.observed_at) as window_start,
        {FIGURES.format("r.value")}
    from readings r join devices d on r.device_id = d.device_id group by 1, 2, 3"""
FLINK_TYPES = {"string": "string", "timestamp": "timestamp_ltz(3)", "number": "double", "integer": "int"}


def run_flink(workload: Workload, readings: Path, devices: Path, folder: Path) -> tuple[float, float]:
    """The job's seconds and the process's peak memory. Flink joins after the windows, which is less work."""

    def table(name: str, columns: str, path: Path, format: str) -> str:
        times = ", 'json.timestamp-format.standard' = 'ISO-8601'" if format == "json" else ""
        options = f"'connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}'{times}"
        return f"create table {name} ({columns}) with ({options})"

    columns = ", ".join(f"`{column.name}` {FLINK_TYPES[column.type]}" for column in workload.columns)
    offences = " or ".join(it for column in workload.columns for it in column.offences("regexp", "char_length"))
    results = (
        "device_id string, line string, window_start timestamp(3), n bigint, mean double, lowest double, highest double"
    )
    statements = [
        table(
            "readings", f"{columns}, watermark for observed_at as observed_at - interval '1' minute", readings, "json"
        ),
        table("devices", "device_id string, line string", devices, "json"),
        table("rollups", results, folder / "flink", "csv"),
        f"create view good as select * from readings where ({offences.replace('value', '`value`')}) is not true",
        f"""insert into rollups select w.device_id, line, window_start, n, mean, lowest, highest from (
                select device_id, window_start, {FIGURES.format("`value`")}
                from table(tumble(table good, descriptor(observed_at), interval '10' minutes))
                group by device_id, window_start, window_end
            ) w join devices on w.device_id = devices.device_id""",
    ]
    jars = importlib.metadata.distribution("apache-flink-libraries").locate_file("pyflink/lib")
    source = str(Path(__file__).with_name("FlinkSql.java"))
    subprocess.run(
        [servers.tool("javac", "default-jdk"), "-proc:none", "-cp", f"{jars}/*", "-d", folder, source], check=True
    )
    output, peak_mb = run_once(
        [servers.tool("java", "default-jdk"), "-cp", f"{folder}:{jars}/*", "FlinkSql", *statements]
    )
    return float(output.split()[-1]), peak_mb


def compare(folder: Path, repeats: int) -> None:
    """Flink keeps the repeated keys that Weir refuses, so their windows alone may differ."""
    names = ["device_id", "line", "window_start", "n", "mean", "lowest", "highest"]
    theirs = f"read_csv('{folder}/flink/*', header = false, names = {names})"
    differs = "w.n = f.n and (abs(w.mean - f.mean) > 1e-9 or w.lowest <> f.lowest or w.highest <> f.highest)"
    answers = duckdb.execute(f"""
        select count(*) filter (w.n is null or f.n is null or w.n > f.n or {differs}), sum(f.n - w.n)
        from '{folder}/weir.parquet' w full join {theirs} f
        on (w.device_id, w.line, epoch(w.window_start)) = (f.device_id, f.line, epoch(f.window_start))""")
    agree("rollup: windows that differ, and repeats", answers.fetchall(), [(0, repeats)])


def run(settings: Settings) -> None:
    workload = workloads.readings(settings.rows)
    readings, devices = workload.file(settings.folder, "jsonl"), DEVICES.file(settings.folder, "jsonl")
    bodies, accepted = push.batches(readings), push.good_count(workload, readings)
    with (
        servers.project(settings.folder, workload.contract()) as project,
        tempfile.TemporaryDirectory(dir=settings.folder) as name,
    ):
        results = Path(name)
        (project / "devices.odcs.json").write_text(
            json.dumps(json.loads(DEVICES.contract(("devices",))) | {"id": "devices"})
        )
        declare(project, "rollups", ROLLUP)
        with servers.weir(project) as server, (results / "weir.parquet").open("wb") as answer:
            push.send(server, iter([devices.read_bytes()]), "jsonl", ("devices",))
            start = time.perf_counter()
            pushed = push.send(server, iter(bodies), "jsonl")
            await_answer(server, "select sum(n) from rollups", accepted)
            ours, peak_mb, windows = (
                time.perf_counter() - start,
                server.memory_mb(),
                server.sql("select count(*) from rollups")[0][0],
            )
            repeats = server.sql("select count(*) from quarantine.readings where _rule = 'primaryKey'")[0][
                0
            ] + server.total("duplicates")
            way_in = ["--url", f"http://127.0.0.1:{server.port}", "--token", TOKEN]
            subprocess.run(
                [WEIR, "sql", *way_in, "--format", "parquet", "select * from rollups"], stdout=answer, check=True
            )
        theirs, their_peak_mb = run_flink(workload, readings, devices, results)
        compare(results, repeats)
    work = f"roll up {workload.rows:,} rows of jsonl into {windows:,}"
    report(work, f"{seconds(ours)}, the push {seconds(pushed)}", f"Flink {seconds(theirs)}", theirs / ours, peak_mb)
    report(f"{work}: peak memory", f"{peak_mb:.0f} MB", f"Flink {their_peak_mb:.0f} MB", their_peak_mb / peak_mb)

"""`weir check` beside queries written by hand for the same rules, each timed as a whole process."""

import json
import sys
from pathlib import Path

from . import workloads
from .measure import WEIR, Settings, agree, report, seconds, time_process
from .workloads import Workload

DUCKDB = "import sys, duckdb; print(list(duckdb.execute(sys.argv[1]).fetchall()[0]))"
CLICKHOUSE = "import sys, chdb; print('[' + str(chdb.query(sys.argv[1])).strip() + ']')"


def peer_queries(workload: Workload, path: Path) -> dict[str, tuple[str, str]]:
    """Each gives the rows, the repeated keys, and the rows that break each rule."""

    def offences(matches: str, length: str) -> list[str]:
        return [offence for column in workload.columns for offence in column.offences(matches, length)]

    key = ", ".join(workload.key)
    duck = [f"count(*) filter ({it})" for it in offences("regexp_matches", "length")]
    click = [f"countIf({it})" for it in offences("match", "lengthUTF8")]
    kind = {".csv": "CSVWithNames", ".jsonl": "JSONEachRow", ".parquet": "Parquet"}[path.suffix]
    return {
        "DuckDB": (DUCKDB, f"select count(*), count(*) - count(distinct ({key})), {', '.join(duck)} from '{path}'"),
        "ClickHouse": (
            CLICKHOUSE,
            f"select count(), count() - uniqExact({key}), {', '.join(click)} from file('{path}', {kind})"
            " settings date_time_input_format = 'best_effort'",
        ),
    }


def compare(settings: Settings, workload: Workload, format: str) -> None:
    path, contract = workload.file(settings.folder, format), settings.folder / "check.odcs.json"
    contract.write_text(workload.contract())
    ours = time_process([WEIR, "check", str(contract), str(path), "--format", "json"], settings.runs, (0, 1))
    found = json.loads(ours.output)
    repeats = sum(rule["violations"] for rule in found["rules"] if rule["rule"] == "primaryKey")
    others = sum(rule["violations"] for rule in found["rules"]) - repeats

    work, times = f"check {workload.name}, {workload.rows:,} rows of {format}", {}
    for peer, (script, query) in peer_queries(workload, path).items():
        theirs = time_process([sys.executable, "-c", script, query], settings.runs)
        counts = json.loads(theirs.output.splitlines()[-1])
        agree(work, [found["rows"], repeats, others], [*counts[:2], sum(counts[2:])])
        times[peer] = theirs.seconds
    peers = ", ".join(f"{peer} {seconds(time)}" for peer, time in times.items())
    report(work, seconds(ours.seconds), peers, min(times.values()) / ours.seconds, ours.peak_mb)


def run(settings: Settings) -> None:
    for format in ("csv", "jsonl", "parquet"):
        compare(settings, workloads.readings(settings.rows), format)
    for rows in (100_000, 10):
        compare(settings, workloads.readings(rows), "csv")


def run_shapes(settings: Settings) -> None:
    for workload, format in workloads.shapes(settings.rows // 2):
        compare(settings, workload, format)

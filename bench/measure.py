"""Timing whole processes, and printing results."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

WEIR = str(Path(os.environ.get("WEIR_BINARY", "target/release/weir")).resolve())


@dataclass(frozen=True)
class Settings:
    folder: Path
    rows: int
    runs: int
    seconds: int
    broker_port: int | None


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float
    output: str


def run_once(command: Sequence[str], statuses: Sequence[int] = (0,)) -> tuple[str, float]:
    """What a command prints, and its peak memory in MB."""
    # A child of this process would inherit its peak memory, so GNU time starts the command.
    with tempfile.NamedTemporaryFile("r") as usage:
        first = subprocess.run(["time", "-qf", "%M", "-o", usage.name, *command], capture_output=True, text=True)
        if first.returncode not in statuses:
            raise RuntimeError(f"{command[0]} failed: {first.stderr}")
        return first.stdout, int(usage.read()) * 1024 / 1e6


def time_process(command: Sequence[str], runs: int, statuses: Sequence[int] = (0,)) -> Timed:
    """The median time of a command, after one run that fills the page cache and measures its memory."""
    output, peak_mb = run_once(command, statuses)
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, capture_output=True)
        times.append(time.perf_counter() - start)
    return Timed(statistics.median(times), peak_mb, output)


def agree(work: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise RuntimeError(f"{work}: the answers differ\n  Weir: {str(ours)[:600]}\n  peer: {str(theirs)[:600]}")


def report(work: str, ours: str, theirs: str = "", ratio: float | None = None, peak_mb: float | None = None) -> None:
    """`ratio` is above 1 where Weir is better."""
    cells = [work, ours, theirs, f"{ratio:.2f}x" if ratio else "", f"{peak_mb:.0f} MB" if peak_mb else ""]
    print(f"| {' | '.join(cells)} |", flush=True)


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def rate(value: float, unit: str = "rows") -> str:
    return f"{float(f'{value:.3g}'):,.0f} {unit}/s"

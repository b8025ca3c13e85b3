"""Weir and its peers as servers: each on loopback, with its data in a folder of its own."""

import glob
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .measure import WEIR

TOKEN = "bench"


def tool(name: str, package: str) -> str:
    found = shutil.which(name) or max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None)
    if not found:
        raise SystemExit(f"this part needs {name}; Debian has it in the package {package}")
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def slow_disk(folder: Path) -> dict[str, str]:
    """The environment in which each sync takes 5 ms more, as on a cheap disk."""
    library, source = folder / "slow_sync.so", Path(__file__).with_name("slow_sync.c")
    subprocess.run([tool("cc", "gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library)}


def wait_until(is_ready: Callable[[], bool], process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if is_ready():
                return
        except OSError:
            pass
        time.sleep(0.005)
    raise RuntimeError(f"{process.args!r} did not start")


@contextmanager
def running(
    command: list[str], environment: Mapping[str, str], user: str | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, env={**os.environ, **environment}, stdout=quiet, stderr=quiet, user=user)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


class Http:
    """One connection."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def send(self, method: str, path: str, body: bytes = b"", content_type: str = "application/json") -> Any:
        self.connection.request(method, path, body, {"Authorization": f"Bearer {TOKEN}", "Content-Type": content_type})
        response = self.connection.getresponse()
        reply = response.read()
        if response.status not in (200, 201, 204, 422):
            raise RuntimeError(f"{path}: {response.status} {reply!r}")
        return json.loads(reply) if reply.startswith((b"{", b"[")) else reply


class Weir:
    def __init__(self, process: "subprocess.Popen[bytes]", port: int, start_seconds: float) -> None:
        self.process, self.port, self.start_seconds = process, port, start_seconds

    def sql(self, query: str) -> list[list[Any]]:
        rows = Http(self.port).send("POST", "/api/v1/sql", json.dumps({"query": query}).encode())
        return [list(row.values()) for row in rows]

    def total(self, figure: str) -> int:
        return sum(stream[figure] for stream in Http(self.port).send("GET", "/api/v1/streams"))

    def memory_mb(self, figure: str = "VmHWM") -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(figure)) * 1024 / 1e6


@contextmanager
def project(folder: Path, contract: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder) as name:
        (Path(name) / "bench.odcs.json").write_text(contract)
        yield Path(name)


@contextmanager
def weir(project: Path, environment: Mapping[str, str] | None = None, *options: str) -> Iterator[Weir]:
    port, start = free_port(), time.perf_counter()
    command = [WEIR, "serve", str(project), "--listen", f"127.0.0.1:{port}", *options]
    with running(command, {"WEIR_ADMIN_TOKEN": TOKEN, **(environment or {})}) as process:
        wait_until(lambda: bool(Http(port).send("GET", "/healthz")), process)
        yield Weir(process, port, time.perf_counter() - start)


@contextmanager
def postgres(folder: Path, environment: Mapping[str, str]) -> Iterator[list[str]]:
    """Gives the start of a psql command."""
    user, port = "postgres" if os.geteuid() == 0 else None, str(free_port())
    with tempfile.TemporaryDirectory(dir=folder) as data:
        shutil.chown(data, user or os.geteuid())
        initdb = [tool("initdb", "postgresql"), "-D", data, "-U", "bench", "-A", "trust", "--locale=C.UTF-8"]
        subprocess.run(initdb, check=True, capture_output=True, user=user, cwd=data)
        server = [tool("postgres", "postgresql"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", data]
        with running([*server, "-c", "shared_buffers=1GB", "-c", "max_wal_size=8GB"], environment, user) as process:
            psql = [tool("psql", "postgresql"), "-XAtq", "-h", "127.0.0.1", "-p", port, "-U", "bench", "postgres"]
            wait_until(lambda: subprocess.run([*psql, "-c", "select"], capture_output=True).returncode == 0, process)
            yield psql


@contextmanager
def influxdb(folder: Path) -> Iterator[int]:
    port = free_port()
    with tempfile.TemporaryDirectory(dir=folder) as data:
        settings = {
            "INFLUXDB_REPORTING_DISABLED": "true",
            "INFLUXDB_BIND_ADDRESS": f"127.0.0.1:{free_port()}",
            "INFLUXDB_HTTP_BIND_ADDRESS": f"127.0.0.1:{port}",
            "INFLUXDB_HTTP_LOG_ENABLED": "false",
            "INFLUXDB_MONITOR_STORE_ENABLED": "false",
            **{f"INFLUXDB_{name}_DIR": f"{data}/{name}" for name in ("META", "DATA", "DATA_WAL")},
        }
        with running([tool("influxd", "influxdb"), "-config", os.devnull], settings) as process:
            wait_until(lambda: bool(Http(port).send("POST", "/query?q=create+database+bench")), process)
            yield port

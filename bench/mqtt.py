"""QoS 1 messages from 100 clients with 20 in flight each. Weir judges and syncs them; Mosquitto only passes them on."""

import json
import socket
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import servers, workloads
from .measure import Settings, agree, rate, report

CLIENTS = 100


@dataclass(frozen=True)
class Load:
    per_second: float
    generator_share: float

    def __str__(self) -> str:
        return f"{rate(self.per_second, 'messages')}, generator busy {self.generator_share:.0%}"


def load(program: Path, port: int, messages: int, *options: str) -> Load:
    command = [str(program), str(port), servers.TOKEN, str(CLIENTS), str(messages), *options]
    seconds, busy = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return Load(messages / seconds, busy / seconds)


def listens(port: int) -> bool:
    with socket.create_connection(("127.0.0.1", port)):
        return True


def mosquitto(settings: Settings, program: Path, messages: int, in_flight: int) -> Load:
    """It keeps nothing on disk, and may queue without limit, so that it drops nothing."""
    port = servers.free_port()
    with tempfile.NamedTemporaryFile("w", dir=settings.folder) as file:
        file.write(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n")
        file.write(f"max_queued_messages 0\nmax_inflight_messages {in_flight}\n")
        file.flush()
        with servers.running([servers.tool("mosquitto", "mosquitto"), "-c", file.name], {}) as process:
            servers.wait_until(lambda: listens(port), process)
            return load(program, port, messages, "subscribe")


def weir(settings: Settings, program: Path, messages: int) -> tuple[Load, float]:
    port = servers.free_port()
    with (
        servers.project(settings.folder, workloads.readings(0).contract()) as project,
        servers.weir(project, {}, "--mqtt", f"127.0.0.1:{port}") as server,
    ):
        ours, peak_mb = load(program, port, messages), server.memory_mb()
        agree("messages stored", server.sql("select count(*) from readings")[0][0], messages)
        return ours, peak_mb


def median(loads: list[Load]) -> Load:
    wanted = statistics.median_low(it.per_second for it in loads)
    return next(it for it in loads if it.per_second == wanted)


def run(settings: Settings) -> None:
    program, messages = settings.folder / "mqtt_load", settings.rows // 10 // CLIENTS * CLIENTS
    source = Path(__file__).with_name("mqtt_load.c")
    subprocess.run([servers.tool("cc", "gcc"), "-O2", "-o", program, source], check=True)
    # How many may be in flight to its subscriber decides much, so the better of its default and a large number counts.
    tried = [median([mosquitto(settings, program, messages, it) for _ in range(settings.runs)]) for it in (20, 2000)]
    theirs = max(tried, key=lambda it: it.per_second)
    runs = [weir(settings, program, messages) for _ in range(settings.runs)]
    ours, peak_mb = median([it for it, _ in runs]), max(peak for _, peak in runs)
    report(
        "take MQTT messages at QoS 1", str(ours), f"Mosquitto {theirs}", ours.per_second / theirs.per_second, peak_mb
    )

import argparse
import tempfile
from pathlib import Path

from . import check, console, context, entities, kafka, lineage, mqtt, pipelines, push, rollup, sensors, single, stored
from .measure import Settings

PARTS = {
    "check": check.run,
    "shapes": check.run_shapes,
    "push": push.run,
    "push-shapes": push.run_shapes,
    "single": single.run,
    "kafka": kafka.run,
    "mqtt": mqtt.run,
    "stored": stored.run,
    "rollup": rollup.run,
    "pipeline-latency": pipelines.run_latency,
    "pipeline-cost": pipelines.run_cost,
    "entities": entities.run,
    "many-entities": entities.run_many,
    "context": context.run,
    "sensors": sensors.run,
    "lineage": lineage.run,
    "console": console.run,
    "wire": console.run_wire,
    "sustained": push.run_sustained,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description="Times Weir beside its peers.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of `readings`; other sizes follow from it")
    parser.add_argument("--runs", type=int, default=3, help="the median of this many is reported")
    parser.add_argument("--seconds", type=int, default=300, help="how long `sustained` pushes")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "weir-bench", help="for the data")
    parser.add_argument("--broker-port", type=int, help="of an empty NGSI-LD broker on loopback, for `entities`")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    settings = Settings(arguments.folder, arguments.rows, arguments.runs, arguments.seconds, arguments.broker_port)
    print("| Work | Weir | Peer | Weir is | Weir's peak memory |\n|---|---|---|---|---|")
    for part in arguments.parts or PARTS:
        PARTS[part](settings)


main()

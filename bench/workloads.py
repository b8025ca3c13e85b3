"""The data and its rules. Each workload gives Weir's contract, the peers' queries and PostgreSQL's table."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

DEVICES = 10_000
POSTGRES_TYPES = {"string": "text", "timestamp": "timestamptz", "number": "float8", "integer": "bigint"}


@dataclass(frozen=True)
class Column:
    """`value` is DuckDB SQL over the row number `n`, and `slot`, which a repeated key shares with the row before."""

    name: str
    type: str
    value: str
    required: bool = False
    bounds: tuple[int, int] | None = None
    allowed: tuple[str, ...] = ()
    pattern: str | None = None
    max_length: int | None = None

    def offences(self, matches: str, length: str) -> Iterator[str]:
        """SQL conditions, one for each rule, given the dialect's functions."""
        if self.required:
            yield f"{self.name} is null"
        if self.bounds:
            yield f"{self.name} not between {self.bounds[0]} and {self.bounds[1]}"
        if self.allowed:
            yield f"{self.name} not in {self.allowed}"
        if self.pattern:
            yield f"not {matches}({self.name}, '{self.pattern}')"
        if self.max_length:
            yield f"{length}({self.name}) > {self.max_length}"

    def odcs(self, is_key: bool) -> dict[str, object]:
        least, most = self.bounds or (None, None)
        options = {"minimum": least, "maximum": most, "pattern": self.pattern, "maxLength": self.max_length}
        listed = {"metric": "invalidValues", "arguments": {"validValues": self.allowed}, "mustBe": 0}
        return {
            "name": self.name.split(".")[-1],
            "logicalType": self.type,
            "required": self.required,
            "primaryKey": is_key,
            "logicalTypeOptions": {name: value for name, value in options.items() if value is not None},
            "quality": [listed] if self.allowed else [],
        }


@dataclass(frozen=True)
class Workload:
    """A column named `a.b` is a member of the nested object `a`."""

    name: str
    rows: int
    columns: list[Column]
    key: tuple[str, ...] = ("device_id", "observed_at")
    order: str = "n"
    settings: dict[str, object] = field(default_factory=lambda: {"time": "observed_at", "series": ["device_id"]})

    def groups(self) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {}
        for column in self.columns:
            groups.setdefault(column.name.split(".")[0], []).append(column)
        return groups

    def contract(self, streams: tuple[str, ...] = ("readings",)) -> str:
        properties = [
            members[0].odcs(name in self.key)
            if members[0].name == name
            else {"name": name, "logicalType": "object", "properties": [member.odcs(False) for member in members]}
            for name, members in self.groups().items()
        ]
        settings = [{"property": "weir", "value": self.settings}]
        schema = [{"name": name, "customProperties": settings, "properties": properties} for name in streams]
        head = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "bench", "version": "1.0.0", "status": "active"}
        return json.dumps(head | {"schema": schema})

    def file(self, folder: Path, format: str) -> Path:
        path = folder / f"{self.name}-{self.rows}.{format}"
        if not path.exists():
            unfinished = path.with_suffix(".part")
            options = {"csv": "csv", "jsonl": "json", "parquet": "parquet"}[format]
            duckdb.sql(f"copy ({self.select(format == 'parquet')}) to '{unfinished}' (format {options})")
            unfinished.rename(path)
        return path

    def select(self, has_typed_times: bool) -> str:
        def value(column: Column) -> str:
            if column.type != "timestamp":
                return column.value
            utc = f"timezone('UTC', {column.value})"
            return utc if has_typed_times else f"strftime({column.value}, '%Y-%m-%dT%H:%M:%SZ')"

        def nested(members: list[Column]) -> str:
            return "{" + ", ".join(f"{member.name.split('.')[1]}: {value(member)}" for member in members) + "}"

        parts = [
            f"{value(it[0]) if it[0].name == name else nested(it)} as {name}" for name, it in self.groups().items()
        ]
        numbers = f"select range as n, n - (n % 9973 = 9972)::int as slot from range({self.rows})"
        return f"select {', '.join(parts)} from ({numbers}) order by {self.order}"

    def postgres_table(self) -> str:
        def checks(column: Column) -> str:
            return " ".join(f"check (not ({offence}))" for offence in column.offences("regexp_like", "length"))

        columns = [f"{it.name} {POSTGRES_TYPES[it.type]} {checks(it)}" for it in self.columns]
        return f"create table readings ({', '.join(columns)}, primary key ({', '.join(self.key)}))"


def planted(every: int, at: int, fault: str, otherwise: str) -> str:
    return f"if(n % {every} = {at}, {fault}, {otherwise})"


def listed(name: str, allowed: tuple[str, ...]) -> Column:
    return Column(name, "string", f"{list(allowed)}[slot % 4 + 1]", allowed=allowed)


MINUTE = f"(slot // {DEVICES})"
DEVICE = Column("device_id", "string", f"'urn:ngsi-ld:Device:' || lpad((slot % {DEVICES})::text, 5, '0')", True)
TIME = Column("observed_at", "timestamp", f"timestamp '2026-01-01' + to_seconds({MINUTE} * 60 + slot % 60)", True)
WAVE = f"round(20 + 15 * sin({MINUTE} / 60) + n * 2654435761 % 1000003 / 200000, 3)"
VALUE = Column("value", "number", planted(4999, 17, "null", planted(7919, 23, "9999.0", WAVE)), True, (-50, 500))
UNIT = listed("unit", ("CEL", "P1", "BAR", "KWT"))
VERSION = "concat('v', slot % 3 + 1, '.', slot % 10, '.', slot % 20)"
READINGS = [
    DEVICE,
    TIME,
    replace(listed("metric", ("temperature", "humidity", "pressure", "power")), required=True),
    VALUE,
    replace(UNIT, value=planted(15013, 5, "'degF'", UNIT.value)),
    Column("battery", "integer", planted(20011, 7, "255", f"100 - ({MINUTE} + slot) % 90") + "::int", bounds=(0, 100)),
    Column("firmware", "string", planted(30011, 11, "'unknown'", VERSION), pattern="^v[0-9]+[.][0-9]+[.][0-9]+$"),
    Column("site", "string", f"'plant-' || lpad((slot % {DEVICES} // 250)::text, 2, '0')", max_length=32),
]


def readings(rows: int) -> Workload:
    """10,000 devices report once a minute, and about one row in 1,700 has a fault."""
    return Workload("readings", rows, READINGS)


def shapes(rows: int) -> list[tuple[Workload, str]]:
    """Workloads of other shapes, each with its format, sized to take about as long as `rows` readings."""
    sensors = [Column(f"s{it}", "number", f"hash(n, {it}) % 100001 / 100", bounds=(0, 999)) for it in range(198)]
    words = "concat('pallet ', hash(n) % 997, ', \"fragile\"', if(n % 5 = 0, chr(10), ' '), md5(n::text))"
    event = Column("event_id", "string", "md5(slot::text)::uuid::text", True)
    often_bad = replace(VALUE, value=f"if(hash(n) % 10 < 3, 9999.0, {WAVE})")
    members = [replace(it, name=f"{'reading' if at < 3 else 'device'}.{it.name}") for at, it in enumerate(READINGS[2:])]
    return [
        (Workload("200-columns", rows // 20, [DEVICE, TIME, *sensors]), "csv"),
        (Workload("nested", rows // 2, [DEVICE, TIME, *members]), "jsonl"),
        (Workload("quoted-text", rows // 2, [*READINGS, Column("note", "string", words, max_length=54)]), "csv"),
        (Workload("uuid-keys", rows, [event, *READINGS], key=("event_id",)), "csv"),
        (Workload("30%-bad", rows, [often_bad if it is VALUE else it for it in READINGS]), "csv"),
        (Workload("shuffled", rows, READINGS, order="hash(n)"), "csv"),
    ]

"""Reads from Weir with pandas and three drivers, and prints what each saw."""

import asyncio
import json
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import asyncpg
import pandas
import psycopg
import sqlalchemy

URL = sys.argv[1]
VALUES = {
    "id": 2**53 + 1,
    "note": 'it\'s "ü"; $1 \\',
    "ratio": 3.5e-12,
    "ok": True,
    "day": date(1999, 12, 31),
    "at": datetime(2026, 3, 1, 8, 0, 0, 250_000, UTC),
}
EXACT = """select cast(-12345.006 as decimal(20, 5)), arrow_cast('18446744073709551615', 'UInt64'),
    interval '1 day 3600.5 seconds', decode('00ff', 'hex'), time '08:30:00', cast('-inf' as double)"""
ENDLESS = "select count(*) from generate_series(1, 100000000000) where value % 7 = 8"


def finding(placeholder):
    conditions = " and ".join(f"{name} = {placeholder(index, name)}" for index, name in enumerate(VALUES))
    return f"select {', '.join(VALUES)} from kinds where {conditions}"


def shown(row):
    return "|".join(map(str, row))


def with_pandas(driver):
    engine = sqlalchemy.create_engine(URL.replace("postgresql:", f"postgresql+{driver}:"))
    means = pandas.read_sql("select device, avg(value) from readings group by 1 order by 1", engine)
    table = pandas.read_sql("readings", engine)
    with engine.connect() as connection:
        found = connection.execute(sqlalchemy.text(finding(lambda _, name: f":{name}")), VALUES).one()
        try:
            connection.execute(sqlalchemy.text("select * from nothing"))
        except sqlalchemy.exc.ProgrammingError:
            connection.rollback()
            after_error = connection.execute(sqlalchemy.text("select count(*) from readings")).scalar()
        streaming = connection.execution_options(stream_results=True)
        chunks = [len(chunk) for chunk in pandas.read_sql("select * from readings", streaming, chunksize=100)]
    return {
        "means": means.values.tolist(),
        "table": [len(table), str(table["at"].dtype), str(table["value"].dtype)],
        "tables": sorted(sqlalchemy.inspect(engine).get_table_names()),
        "chunks": chunks,
        "found": shown(found),
        "after_error": after_error,
    }


def with_psycopg(code):
    with psycopg.connect(URL) as connection, connection.cursor(binary=code == "b") as cursor:
        query = finding(lambda *_: f"%{code}") + f" and id = any(%{code}) and note = any(%{code})"
        found = cursor.execute(query, [*VALUES.values(), [7, VALUES["id"]], ["a,b", VALUES["note"]]]).fetchone()
        given = [Decimal("-12345.00600"), Decimal(2**64 - 1), timedelta(days=1, seconds=3600.5), b"\x00\xff"]
        given += [time(8, 30), float("-inf")]
        echo = "select " + ", ".join(f"%{code} as c{index}" for index in range(len(given)))
        return {"found": shown(found), "exact": shown(cursor.execute(echo, given).fetchone())}


async def with_asyncpg():
    connection = await asyncpg.connect(URL)
    try:
        await connection.fetch(ENDLESS, timeout=0.2)
    except TimeoutError:
        cancelled = True
    found = await connection.fetchrow(finding(lambda index, _: f"${index + 1}"), *VALUES.values())
    some = "select * from readings where device = any($2::text[]) and value <= $3::int limit $1"
    async with connection.transaction():
        rows = [row async for row in connection.cursor(some, 500, ["a", "b"], 2, prefetch=50)]
    exact = await connection.fetchrow(EXACT)
    return {"found": shown(found), "exact": shown(exact), "cursor": len(rows), "cancelled": cancelled}


seen = {driver: with_pandas(driver) for driver in ("psycopg2", "psycopg")}
print(
    json.dumps(seen | {"binary": with_psycopg("b"), "text": with_psycopg("t"), "asyncpg": asyncio.run(with_asyncpg())})
)

"""What the tests of this folder do to a pipeline and its database."""

import random
import re
from collections.abc import Callable, Iterable
from itertools import cycle
from typing import Any

import pytest

from support.postgres import PgDatabase
from support.process import REFUSED, Run, Tenon
from support.specs import Spec
from support.wait import wait_until
from testbed import Server
from testbed.postgres import VERSIONS

Launch = Callable[[Server], Any]

FULL = "REPLICA IDENTITY FULL"
LONG, OTHER_LONG = (random.Random(seed).randbytes(10_000).hex() for seed in range(2))
"""They do not compress enough to stay in their rows."""
PADDED_ROWS = 2000
HALF = PADDED_ROWS * 1000 / 2
"""Bytes of a table of `create_padded`. Its rows outweigh all else that the server sends."""

OLDEST, NEWEST = VERSIONS[0], VERSIONS[-1]
on_one_version = pytest.mark.parametrize("version", [NEWEST])
"""For a test in which the server's version plays no part."""


def on_versions_in_turn(name: str, cases: Iterable[object]) -> pytest.MarkDecorator:
    """Parametrizes `name`, with one version for each case."""
    return pytest.mark.parametrize((name, "version"), list(zip(cases, cycle(VERSIONS))))


def on_one_version_from(major: int) -> pytest.MarkDecorator:
    too_old = pytest.mark.skipif(major > NEWEST, reason=f"needs Postgres {major} or later")
    return pytest.mark.parametrize("version", [pytest.param(NEWEST, marks=too_old)])


def create_padded(pg: PgDatabase, name: str) -> None:
    pg.create(name, "id int PRIMARY KEY, version int, padding text")
    numbers = f"generate_series(0, {PADDED_ROWS - 1}) n"
    pg.run(f"INSERT INTO {name} SELECT n, 0, repeat('x', 1000) FROM {numbers}")


def create_partitioned(pg: PgDatabase, name: str, kind: str = "bigint") -> None:
    """Of `id`, `n` and `body`, for ids below 20.

    One partition has its columns in another order, and one has partitions of its own.
    """
    pg.run(
        f"CREATE TABLE {name} (id int PRIMARY KEY, n int, body {kind}) PARTITION BY RANGE (id)",
        f"CREATE TABLE {name}_low (body {kind}, n int, id int PRIMARY KEY)",
        f"ALTER TABLE {name} ATTACH PARTITION {name}_low FOR VALUES FROM (0) TO (10)",
        f"""CREATE TABLE {name}_mid PARTITION OF {name} FOR VALUES FROM (10) TO (20)
        PARTITION BY HASH (id)""",
        f"""CREATE TABLE {name}_deep PARTITION OF {name}_mid
        FOR VALUES WITH (MODULUS 1, REMAINDER 0)""",
    )


def write_elsewhere(pg: PgDatabase, megabytes: int) -> int:
    """Fills a table that is not published. Returns a position just before the commit."""
    with pg.connection.transaction():
        pg.run(
            "CREATE TABLE IF NOT EXISTS noise (filler text)",
            f"INSERT INTO noise SELECT repeat('x', 1000) FROM generate_series(1, {megabytes}000)",
        )
        return pg.lsn


def wait_until_received(run: Run, pg: PgDatabase, position: int) -> None:
    """Waits until the run has answered the server after being sent the log up to there."""

    def sender(condition: str, value: object) -> bool:
        senders = f"pg_stat_replication WHERE usename = '{pg.user}'"
        return bool(pg.query(f"SELECT 1 FROM {senders} AND {condition}", [value]))

    run.wait_until(lambda: sender("sent_lsn - '0/0' >= %s", position), "the log to be sent")
    [(sent_at,)] = pg.query("SELECT clock_timestamp()")
    run.wait_until(lambda: sender("reply_time > %s", sent_at), "a report to the server")


def is_streaming(pg: PgDatabase) -> bool:
    slots = "pg_replication_slots JOIN pg_stat_replication ON pid = active_pid"
    mine = "database = current_database() AND NOT temporary AND state <> 'startup'"
    return bool(pg.query(f"SELECT 1 FROM {slots} WHERE {mine}"))


def wait_until_released(pg: PgDatabase) -> None:
    """The server can take a moment to notice that a run has ended."""
    active = "SELECT 1 FROM pg_replication_slots WHERE active AND database = current_database()"
    wait_until(lambda: not pg.query(active), "the slot to be released")


def follow(tenon: Tenon, pg: PgDatabase, spec: Spec) -> Run:
    """Starts a run and waits until it reads its slot."""
    wait_until_released(pg)
    run = tenon.start(spec)
    run.wait_until(lambda: is_streaming(pg), "the slot to be read")
    return run


def resync(tenon: Tenon, spec: Spec, target: str = "parcel") -> None:
    tenon.command("resync", spec, target).finish()


def assert_names(run: Run, *words: str) -> None:
    assert [word for word in words if word not in run.errors] == [], run.errors


def refusal(tenon: Tenon, spec: Spec, *words: str) -> str:
    """`check` and `run` must both refuse the spec with all of `words`. Returns the error."""
    for run in (tenon.once(spec, REFUSED), tenon.check(spec, status=REFUSED)):
        assert_names(run, *words)
    return run.errors


def run_printed_statements(pg: PgDatabase, errors: str) -> None:
    start = r"ALTER (?:TABLE|ROLE|PUBLICATION)|CREATE PUBLICATION|GRANT [A-Z]+"
    statements = re.findall(rf"\b(?:{start}) [^;\n]+", errors)
    assert statements, errors
    pg.run(*statements)

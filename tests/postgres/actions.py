"""What the tests of this folder do to a pipeline and its database."""

import re
from collections.abc import Iterable
from itertools import cycle

import pytest

from support.postgres import PgDatabase
from support.process import REFUSED, Run, Tenon
from support.specs import Spec
from support.wait import wait_until
from testbed.postgres import VERSIONS

OLDEST, NEWEST = VERSIONS
on_one_version = pytest.mark.parametrize("version", [NEWEST])
"""For a test in which the server's version plays no part."""


def on_versions_in_turn(name: str, cases: Iterable[object]) -> pytest.MarkDecorator:
    """Parametrizes `name`, with one version for each case."""
    return pytest.mark.parametrize((name, "version"), list(zip(cases, cycle(VERSIONS))))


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


def refusal(tenon: Tenon, spec: Spec, *words: str) -> str:
    """`check` and `run` must both refuse the spec with all of `words`. Returns the error."""
    for run in (tenon.once(spec, REFUSED), tenon.check(spec, status=REFUSED)):
        assert all(word in run.errors for word in words), run.errors
    return run.errors


def run_printed_statements(pg: PgDatabase, errors: str) -> None:
    start = r"ALTER (?:TABLE|ROLE|PUBLICATION)|CREATE PUBLICATION|GRANT [A-Z]+"
    statements = re.findall(rf"\b(?:{start}) [^;\n]+", errors)
    assert statements, errors
    pg.run(*statements)

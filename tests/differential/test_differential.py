"""The log, a fresh copy and a reference query all give what the server's own SELECT does.

`TENON_SEEDS=1-100` runs those seeds instead of the first, and `TENON_SEEDS=7,31` those two.
A seed differs from server to server, and covers every type on each. It gives the same
statements each time, and a failure says where they are kept.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from conftest import fresh_database, serving
from support.database import FLAVOURS
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from testbed import Postgres
from testbed.postgres import VERSIONS

from .dice import Dice
from .mysql_source import MySqlSource
from .postgres_source import PostgresSource
from .row_changes import RowChanges
from .schema_changes import SchemaChanges
from .source import Source
from .trial import Trial


def seeds() -> Iterator[int]:
    for part in (os.environ.get("TENON_SEEDS") or "1").split(","):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


@pytest.fixture(scope="module", params=VERSIONS)
def each_postgres(request: pytest.FixtureRequest) -> Iterator[Postgres]:
    with serving(Postgres(version=request.param)) as server:
        yield server


@pytest.mark.parametrize("seed", list(seeds()))
@pytest.mark.parametrize("flavour", FLAVOURS)
def test_every_path_from_mysql_gives_what_select_does(
    request: pytest.FixtureRequest,
    tenon: Tenon,
    lake: Lake,
    tmp_path: Path,
    flavour: str,
    seed: int,
) -> None:
    with fresh_database(request.getfixturevalue(flavour)) as db:
        source = MySqlSource(db, Dice(f"{flavour} {seed}"), tmp_path / "history.sql")
        play(tenon, lake, source, seed)


@pytest.mark.parametrize("seed", list(seeds()))
def test_every_path_from_postgres_gives_what_select_does(
    each_postgres: Postgres, tenon: Tenon, lake: Lake, tmp_path: Path, seed: int
) -> None:
    with PgDatabase(each_postgres) as db:
        dice = Dice(f"postgres {each_postgres.version} {seed}")
        play(tenon, lake, PostgresSource(db, dice, tmp_path / "history.sql"), seed)


def play(tenon: Tenon, lake: Lake, source: Source, seed: int) -> None:
    dice = source.dice
    source.create_tables()
    trial, rows, schema = (
        Trial(tenon, lake, source, seed),
        RowChanges(source),
        SchemaChanges(source),
    )
    # The tables are empty, so the targets get every row from the log.
    trial.follow_log()

    def fill() -> None:
        for table in source.tables:
            rows.fill(table)

    fill()
    trial.check_log()
    assert trial.logged_generators == set(source.generators), f"seed {seed} misses a generator"

    # The shares of writes that come after a change that needs no copy, and after one that does.
    for quiet, copying in (0.3, 0), (0.2, 0.25), (0.3, 0):
        for _ in range(25):
            if dice.chance(quiet):
                schema.change(copying=False)
            if dice.chance(copying):
                schema.change(copying=True)
            if dice.chance(0.03) or source.swapped:
                trial.follow_log()
                source.swapped = False
            rows.write()
        trial.check_log()

    # Columns have come and changed, and most of the first edges have been overwritten.
    fill()
    trial.check_log()
    trial.check_copy_and_reference()

"""Whatever an administrator or a foreign key does, each upsert target equals the server's own
SELECT or JOIN, with no manual step.

`TENON_SEEDS` chooses the seeds. Each one draws every kind of event that its server has, between
random writes, while the pipeline is running, stopped or being killed. A seed gives the same
statements each time, and a failure prints them.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pytest

from conftest import fresh_database
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from testbed import Postgres

from .dice import Dice
from .events.cascades import Cascades, draw_graph
from .events.event import Event
from .events.migrations import Migrations, draw_tables
from .events.partitions import Partitions
from .events.pipeline import Pipeline
from .events.postgres_values import PostgresValues
from .events.servers import MySqlServer, PostgresServer, Server
from .events.writes import Writes

Plot = Callable[[Server, Writes], list[Event]]
"""Creates the tables, and gives the events that can happen to them."""


def cascades(server: Server, writes: Writes) -> list[Event]:
    server.build(draw_graph(server.dice))
    return Cascades(server, writes).events()


def migrations(server: Server, writes: Writes) -> list[Event]:
    server.build(draw_tables(server))
    events = Migrations(server, writes).events() + Partitions(server, writes).events()
    if isinstance(server, PostgresServer):
        events += PostgresValues(server, writes).events()
    return events


@pytest.mark.parametrize("plot", [cascades, migrations])
@pytest.mark.parametrize("flavour", [MYSQL, MARIADB])
def test_targets_of_mysql_equal_their_queries_after_every_event(
    request: pytest.FixtureRequest,
    tenon: Tenon,
    lake: Lake,
    tmp_path: Path,
    flavour: str,
    plot: Plot,
    seed: int,
) -> None:
    with fresh_database(request.getfixturevalue(flavour)) as db:
        dice = Dice(f"{flavour} {plot.__name__} {seed}")
        play(tenon, lake, MySqlServer(db, dice, tmp_path / "history.sql"), plot, seed)


def test_targets_of_postgres_equal_their_queries_after_migrations(
    each_postgres: Postgres, tenon: Tenon, lake: Lake, tmp_path: Path, seed: int
) -> None:
    play_on_postgres(each_postgres, tenon, lake, tmp_path, migrations, seed)


def test_targets_of_postgres_equal_their_queries_after_cascades(
    postgres: Postgres, tenon: Tenon, lake: Lake, tmp_path: Path, seed: int
) -> None:
    """Postgres logs them, so one version will do."""
    play_on_postgres(postgres, tenon, lake, tmp_path, cascades, seed)


def play_on_postgres(
    postgres: Postgres, tenon: Tenon, lake: Lake, tmp_path: Path, plot: Plot, seed: int
) -> None:
    with PgDatabase(postgres) as db:
        dice = Dice(f"postgres {postgres.version} {plot.__name__} {seed}")
        play(tenon, lake, PostgresServer(db, dice, tmp_path / "history.sql"), plot, seed)


def play(tenon: Tenon, lake: Lake, server: Server, plot: Plot, seed: int) -> None:
    writes = Writes(server)
    events = plot(server, writes)
    pipeline = Pipeline(tenon, lake, server, writes)
    # A run that outlived its database would end its output with errors that mislead.
    with pipeline.explaining(seed), closing(tenon):
        writes.top_up()
        pipeline.catch_up()
        # Those that need no copy come first, where none can hide a mistake or pass unnoticed.
        pipeline.play([event for event in events if not event.may_copy])
        pipeline.play([event for event in events if event.may_copy])
    kinds = {event.name for event in events} | {"running", "stopped", "killed"}
    assert set(pipeline.drawn) == kinds, f"seed {seed} misses a kind of event"

"""The log, a fresh copy and a reference query all give what the server's own SELECT does.

`TENON_SEEDS=1-100` runs those seeds instead of the first, and `TENON_SEEDS=7,31` those two.
A seed differs from server to server, and covers every type on each. It gives the same
statements each time, and a failure says where they are kept.
"""

from pathlib import Path

import pytest

from conftest import fresh_database
from support.database import FLAVOURS
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from testbed import Postgres

from .dice import Dice
from .mysql_source import MySqlSource
from .postgres_source import PostgresSource
from .row_changes import RowChanges
from .schema_changes import SchemaChanges
from .source import Source
from .trial import Trial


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

    # The spec names columns from here on, so they no longer change.
    hide_unlogged_column(source, trial)
    declare_unfit_values(source, trial, rows)


def hide_unlogged_column(source: Source, trial: Trial) -> None:
    table = source.dice.choice(source.tables)
    if name := source.add_unlogged_column(table):
        trial.check_stop([name], "columnFilter")
        table.settings["columnFilter"] = [column.name for column in table.columns]


def declare_unfit_values(source: Source, trial: Trial, rows: RowChanges) -> None:
    """They stop the run until `columns` makes them null or text."""
    unfit = {t: {c: c.type.unfit for c in t.writable if c.type.unfit} for t in source.tables}
    names = [column.name for columns in unfit.values() for column in columns]
    if not names:
        return
    for table, values in unfit.items():
        rows.fill_unfit(table, values)
    trial.check_stop(names, "columns")

    for table, values in unfit.items():
        declared: dict[str, object] = {column.name: {"unfit": "null"} for column in values}
        for column in values:
            if source.dice.chance(0.4):
                declared[column.name] = "string"
                column.type = column.type.as_text(source.printed)
        if declared:
            table.settings["columns"] = declared
            source.rewritten.add(table)
    # A column that has become text has its table copied, so these come by both paths.
    trial.check_log()
    for table, values in unfit.items():
        rows.fill_unfit(table, values)
    trial.check_log()

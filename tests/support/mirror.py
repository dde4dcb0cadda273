"""Compares an upsert target with the table of the same name, whatever its columns are by now."""

from support.database import Database
from support.lake import Lake
from support.process import Run
from support.rows import by_id, pick


def assert_mirrors(lake: Lake, db: Database, table: str = "parcel") -> None:
    columns = db.columns(table)
    assert sorted(lake.types(table)) == sorted(columns), table
    lake.assert_rows(table, pick(db.records(table), *columns), *columns)


def wait_for_mirror(run: Run, lake: Lake, db: Database, table: str = "parcel") -> None:
    run.wait_for(lambda: by_id(lake.records(table)), by_id(db.records(table)))

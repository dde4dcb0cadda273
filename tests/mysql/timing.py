"""Has a test's changes made while the pipeline runs, or while it is stopped."""

from collections.abc import Callable
from contextlib import suppress

import pytest
from pyiceberg.exceptions import NoSuchTableError

from support.database import MARIADB, MYSQL, NO_GTIDS, Database
from support.lake import Lake
from support.process import Tenon
from support.rows import Record, ordered
from support.specs import Spec

AGAIN = "snapshotting again"


def timed(*cases: tuple[str, bool]) -> pytest.MarkDecorator:
    """Each case is a server for `db`, and a value for `live`."""
    ids = [f"{flavour}, {'live' if live else 'stopped'}" for flavour, live in cases]
    return pytest.mark.parametrize(("db", "live"), cases, indirect=["db"], ids=ids)


live_and_stopped = timed((MYSQL, True), (MARIADB, False))
on_each_live_or_stopped = timed((MYSQL, True), (NO_GTIDS, False), (MARIADB, False))


class Pipeline:
    """Its first copy is done. If `live`, one run follows the log from then on."""

    def __init__(self, tenon: Tenon, spec: Spec, live: bool) -> None:
        self._tenon = tenon
        self._spec = spec
        tenon.once(spec)
        self._live = tenon.follow(spec) if live else None
        self._runs = [self._live] if self._live else []

    @property
    def log(self) -> str:
        """Of the runs after the first copy."""
        return "".join(run.stderr for run in self._runs)

    def reaches(self, read: Callable[[str], object], expected: dict[str, object]) -> None:
        """`read` must come to give what is expected of each target."""
        if not self._live:
            self._runs.append(self._tenon.once(self._spec))
            assert {name: read(name) for name in expected} == expected, self._runs[-1].stderr
            return
        for name, value in expected.items():

            def found(name: str = name) -> object:
                with suppress(KeyError, NoSuchTableError):  # A column or the table is yet to come.
                    return {name: read(name)}

            self._live.wait_for(found, {name: value})

    def mirrors(self, lake: Lake, db: Database, *tables: str) -> None:
        """Each target must come to have the columns and the rows of the table of its name."""
        expected = {name: comparable(db.records(name)) for name in tables}
        self.reaches(lambda name: comparable(lake.records(name)), expected)

    def stop(self) -> None:
        if self._live:
            self._live.stop()


def comparable(records: list[Record]) -> list[Record]:
    """In an order that does not depend on the order of the columns."""
    columns = sorted(records[0]) if records else []
    rows = ordered([record[name] for name in columns] for record in records)
    return [dict(zip(columns, row, strict=True)) for row in rows]

"""A pipeline that is either running or stopped while a test changes its source."""

from collections.abc import Callable, Iterable

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Run, Tenon
from support.rows import Record, Row, ordered, pick
from support.specs import Spec, step

from .actions import NEWEST, OLDEST, assert_names, follow

COPYING_AGAIN = "snapshotting again"

running_and_stopped = pytest.mark.parametrize(
    ("version", "moment"), [(OLDEST, "running"), (NEWEST, "stopped")]
)
stopped_and_running = pytest.mark.parametrize(
    ("version", "moment"), [(OLDEST, "stopped"), (NEWEST, "running")]
)


def repaired(table: str, **settings: object) -> Spec:
    """A step `depot` that follows this table, and keeps the target equal to the join."""
    return step({"follow": table}, onChange="repair", **settings)


def _in_order(records: Iterable[Record]) -> list[Row]:
    return ordered(sorted((k, v is not None, v) for k, v in r.items()) for r in records)


class Pipeline:
    """Has made its first copy. If `moment` is "running", it reads the log from then on."""

    def __init__(
        self, tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str, *tables: Spec, **source: object
    ) -> None:
        self._tenon = tenon
        self._pg = pg
        self._lake = lake
        self.spec = pg.pipeline(lake.sink, *tables, **source)
        tenon.once(self.spec)
        self._runs: list[Run] = []
        self._running: Run | None = None
        if moment == "running":
            self.start()

    def start(self) -> None:
        self._running = follow(self._tenon, self._pg, self.spec)
        self._runs.append(self._running)

    def assert_reaches(self, read: Callable[[str], object], expected: dict[str, object]) -> None:
        """`read` must come to give what is expected for each name."""
        if not self._running:
            self._once()
            assert {name: read(name) for name in expected} == expected
            return
        for name, value in expected.items():
            self._running.wait_for(lambda name=name: {name: read(name)}, {name: value})

    def assert_selects(self, queries: dict[str, str]) -> None:
        """Each target must come to have the columns and rows of its query, in both readers."""
        selected = {name: self._pg.records(query) for name, query in queries.items()}
        expected = {name: _in_order(records) for name, records in selected.items()}
        self.assert_reaches(lambda name: _in_order(self._lake.records(name)), expected)
        for name, records in selected.items():
            columns = list(self._lake.types(name))
            assert self._lake.duckdb_rows(name) == ordered(pick(records, *columns)), name

    def assert_equal(self, *names: str) -> None:
        """Each target must come to equal the table of its name."""
        self.assert_selects({name: f"TABLE {name}" for name in names})

    def assert_stops(self, *words: str) -> str:
        """This run or the next must fail with all of `words`, and so must the one after it."""
        running, self._running = self._running, None
        first = running.finish(REFUSED) if running else self._tenon.once(self.spec, REFUSED)
        assert_names(first, *words)
        assert_names(self._tenon.once(self.spec, REFUSED), *words)
        return first.errors

    def finish(self) -> str:
        """Leaves nothing for a later run to notice. Returns the log since the first copy."""
        if self._running:
            self._running.stop()
            self._running = None
        self._once()
        return "".join(run.stderr for run in self._runs)

    def _once(self) -> None:
        self._runs.append(self._tenon.once(self.spec))

"""Runs Tenon on a source's tables, and holds each target to the server's own SELECT."""

import pytest

from support import specs
from support.lake import Lake
from support.process import REFUSED, Run, Status, Tenon
from support.rows import Record

from . import targets
from .model import TAG, Table
from .source import Source

POSITION = "_position"
"""Null in a row that was copied, which shows whether a copy has hidden what the log gave."""


class Trial:
    def __init__(self, tenon: Tenon, lake: Lake, source: Source, seed: int) -> None:
        self._tenon, self._lake, self._source, self._seed = tenon, lake, source, seed
        self._copied: dict[Table, set[int]] = {table: set() for table in source.tables}
        self.logged_generators: set[str] = set()
        """Those with a value that came by the log and was compared."""

    def follow_log(self, status: Status = 0) -> Run:
        source = self._source
        tables = [
            specs.table(source.in_spec(table), table.target, metadata=[{"from": "position"}])
            | table.settings
            for table in source.tables
        ]
        return self._once(source.db.pipeline(self._lake.sink, *tables, chunkRows=11), status)

    def check_stop(self, columns: list[str], setting: str) -> None:
        """The run must stop at one of these columns, and name the setting that lets it go on."""
        errors = self.follow_log(REFUSED).errors
        assert setting in errors, f"{errors}\n{self._origin}"
        assert any(name in errors for name in columns), f"{errors}\n{self._origin}"

    def check_log(self) -> None:
        self.follow_log()
        for table in self._source.tables:
            types, rows = self._lake.types(table.target), targets.read(self._lake, table.target)
            del types[POSITION]
            self._compare("the log", table, types, rows)

            copied = {row[TAG] for row in rows if row[POSITION] is None}
            if not self._source.settle(table) and copied - self._copied[table]:
                self._fail("the log", table, ["it was copied again, with no change that needs it"])
            self._copied[table] = copied
            for row in rows:
                if row[TAG] not in copied:
                    filled = (column for column in table.payload if row[column.name] is not None)
                    self.logged_generators.update(column.generator for column in filled)

    def check_copy_and_reference(self) -> None:
        """Copies each table afresh, joined to a query of itself."""
        source, db = self._source, self._source.db
        tables = []
        for table in source.tables:
            query = db.reference(source.reference_query(table))
            itself = specs.step(query, table="q", on={TAG: TAG}, select=["*"])
            tables.append(specs.table(source.in_spec(table), f"{table.target}_copy", itself))
        ranges = {"chunkRows": source.dice.randint(2, 9), "copyWorkers": source.dice.randint(2, 4)}
        self._once(db.pipeline(self._lake.sink, *tables, **ranges) | {"pipeline": "copy"})

        for table in source.tables:
            target = f"{table.target}_copy"
            types, rows = self._lake.types(target), targets.read(self._lake, target)
            self._compare("the copy", table, _own(types), [_own(row) for row in rows])
            self._compare("the reference", table, _joined(types), [_joined(row) for row in rows])

    def _once(self, spec: specs.Spec, status: Status = 0) -> Run:
        self._source.note(f"-- tenon run --once, of the pipeline {spec['pipeline']}")
        try:
            return self._tenon.once(spec, status)
        except AssertionError as error:
            error.add_note(self._origin)
            raise

    def _compare(self, path: str, table: Table, types: dict[str, str], rows: list[Record]) -> None:
        differences = targets.type_differences(table, types) or targets.row_differences(
            table, rows, self._source.select(table)
        )
        if differences:
            self._fail(path, table, differences)

    def _fail(self, path: str, table: Table, differences: list[str]) -> None:
        heading = f"the table {table.name!r}, as {path} gave it:"
        pytest.fail("\n".join([heading, *differences, self._origin]), pytrace=False)

    @property
    def _origin(self) -> str:
        return f"seed {self._seed}; its statements are in {self._source.journal}"


def _own(record: Record) -> Record:
    return {name: value for name, value in record.items() if not name.startswith("q.")}


def _joined(record: Record) -> Record:
    return {name[2:]: value for name, value in record.items() if name.startswith("q.")}

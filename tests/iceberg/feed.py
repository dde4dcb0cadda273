"""The table `parcel(id, zone, weight)`, fed from files of changes, with one commit a run."""

from collections.abc import Iterable

import pyarrow as pa

from support.process import Run, Status, Tenon
from support.rows import Row, jsonl, ordered
from support.specs import Spec, from_files, table

ZONES = ("north", "south")
SCHEMA = pa.schema({"id": pa.int64(), "zone": pa.string(), "weight": pa.int32()})


def parcels(ids: Iterable[int], weight: int = 0) -> list[Row]:
    return [(number, ZONES[number % 2], weight) for number in ids]


class Feed:
    """`sink`, `table` and `columns` are parts of the spec, and may be changed between runs."""

    def __init__(self, tenon: Tenon, sink: Spec, name: str = "parcel") -> None:
        self.sink = dict(sink)
        self.columns = {"id": "long", "zone": "string", "weight": "int"}
        self.table = table(f"{name}-*.jsonl", name, columns=self.columns, primaryKey=["id"])
        self._tenon = tenon
        self._name = name
        self._rows: dict[int, Row] = {}
        self._files = 0

    @property
    def spec(self) -> Spec:
        return from_files(self.table, sink=self.sink, format="debezium")

    @property
    def rows(self) -> list[Row]:
        """What an upsert target should hold."""
        return ordered(self._rows.values())

    def write(self, *rows: Row, delete: Iterable[int] = ()) -> None:
        """Adds a file that upserts `rows`, and then deletes by key alone."""
        changes = [{"op": "c", "after": dict(zip(self.columns, row, strict=True))} for row in rows]
        self._rows |= {row[0]: row for row in rows}
        for key in delete:
            changes.append({"op": "d", "before": {"id": key}})
            self._rows.pop(key, None)
        self._files += 1
        self._tenon.write(f"in/{self._name}-{self._files:04}.jsonl", jsonl(*changes))

    def commit(self, *rows: Row, delete: Iterable[int] = (), status: Status = 0) -> Run:
        self.write(*rows, delete=delete)
        return self._tenon.run(self.spec, status)

    def rewrite(self, times: int) -> None:
        """Each commit replaces all rows, so each snapshot has a data file of its own."""
        for _ in range(times):
            self.commit(*parcels(range(2), weight=self._files))

"""Reads the targets with pyiceberg, past the proxies, and holds them to the bank's history."""

import json
import threading
from collections import Counter

from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import Table

from support.lake import POSITION, Lake
from support.rows import Row, pick
from support.specs import ZONE

from .bank import BALANCE, CLOCK, COLUMNS, ID, TXN, Bank

TARGETS = UPSERTED, APPENDED = "accounts", "changes"
OUTPUT = {UPSERTED: (*COLUMNS, ZONE), APPENDED: (*COLUMNS, ZONE, "_op")}


def assert_same(found: list[Row], expected: list[Row], what: str) -> None:
    lost, extra = Counter(expected) - Counter(found), Counter(found) - Counter(expected)
    if lost or extra:
        raise AssertionError(
            f"{what}: {lost.total()} rows lost, such as {list(lost)[:3]}; "
            f"{extra.total()} doubled or stale, such as {list(extra)[:3]}"
        )


class Auditor:
    """Every snapshot that `read` finds must be the source as some whole transaction left it.

    For the upsert target, that holds from the first transaction that began after its copy.
    """

    def __init__(self, lake: Lake, bank: Bank) -> None:
        self.checked: Counter[str] = Counter()
        self.compactions: set[int] = set()
        self.pause = threading.Lock()
        self._lake = lake
        self._bank = bank
        self._seen: dict[str, int] = {}
        self._reached: Counter[str] = Counter()
        self._copy_ended_by: int | None = None
        self._copied_at: int | None = None

    def read(self) -> None:
        for name in TARGETS:
            with self.pause:
                self._read(name)

    def has_seen_the_last_transaction(self) -> bool:
        return all(self._reached[name] == len(self._bank.history) - 1 for name in TARGETS)

    def has_seen_maintenance(self) -> bool:
        """Whether a compaction was committed, and both targets have lost their first snapshot."""
        tables = [self._table(name) for name in TARGETS]
        return bool(self.compactions) and all(
            table and min((s.sequence_number or 0 for s in table.snapshots()), default=0) > 1
            for table in tables
        )

    def check_the_end(self) -> None:
        """For when the bank is closed and the pipeline has caught up."""
        assert self._copied_at is not None
        history = self._bank.appended(self._copied_at, len(self._bank.history) - 1)
        for name, expected in ((UPSERTED, self._bank.joined()), (APPENDED, history)):
            assert_same(self._lake.rows(name, *OUTPUT[name]), expected, f"{name} in pyiceberg")
            assert_same(self._lake.duckdb_rows(name, *OUTPUT[name]), expected, f"{name} in DuckDB")
            io = self._lake.table(name).io
            paths = {file.file_path for file in self._lake.files(name)}
            assert [path for path in paths if not io.new_input(path).exists()] == []

    def _table(self, name: str) -> Table | None:
        try:
            table = self._lake.table(name)
        except NoSuchTableError:
            return None
        for snapshot in table.snapshots():
            if snapshot.summary and snapshot.summary.operation.value == "replace":
                self.compactions.add(snapshot.snapshot_id)
        position = json.loads(table.properties.get(POSITION, "{}"))
        is_copied = name == UPSERTED and position.get("log") and not position.get("copy")
        if is_copied and self._copy_ended_by is None:
            self._copy_ended_by = len(self._bank.history)
        return table

    def _read(self, name: str) -> None:
        table = self._table(name)
        snapshot = table and table.current_snapshot()
        if not table or not snapshot or self._seen.get(name) == snapshot.snapshot_id:
            return
        self._seen[name] = snapshot.snapshot_id
        try:
            rows = pick(table.scan().to_arrow().to_pylist(), *OUTPUT[name])
        except OSError:
            # Only a snapshot that has expired meanwhile may lose its files.
            if self._lake.table(name).snapshot_by_id(snapshot.snapshot_id):
                raise
            return
        what = f"{name} at sequence number {snapshot.sequence_number}"
        clocks = [row[TXN] for row in rows if row[ID] == CLOCK]
        txn = max(clocks, default=-1)
        if name == UPSERTED:
            if self._copy_ended_by is None or txn < self._copy_ended_by:
                return
            expected = self._bank.state(txn)
        else:
            if not rows and self._copied_at is None:
                return
            if self._copied_at is None:
                self._copied_at = min(clocks)
            expected = self._bank.appended(self._copied_at, txn)
        assert txn >= self._reached[name], f"{what} went back from {self._reached[name]} to {txn}"
        assert_same(rows, expected, f"{what}, transaction {txn}")
        assert name == APPENDED or sum(row[BALANCE] for row in rows) == 0, what
        self._reached[name] = txn
        self.checked[name] += 1

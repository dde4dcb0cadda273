"""Whether a table that takes thousands of commits stops getting dearer once its history is full."""

import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import Table

from bench import report
from bench.cache import clear
from bench.race import BenchError, Setup
from testbed import MySql

NAME = "endurance"
ROWS, CUSTOMERS = 100_000, 1_000
COMMITS, EARLY = 5_000, 100
FULL = 2_300
"""By default a table keeps 2,000 snapshots, and expires them when it has 200 more."""
REACH = 100
"""A window is this many commits either side of its middle, so it spans a batch of expiry."""
FEWEST_COMMITS = EARLY + 4 * REACH
UPDATES_A_SECOND, UPDATES_A_TRANSACTION = 1_000, 20
POLL_SECONDS, STALL_SECONDS = 0.5, 120
TARGET = "bronze.orders"
COMMIT_TIME = re.compile(r"committed [\d,]+ changes? in ([\d.]+)(µs|ms|s)")
MILLISECONDS = {"µs": 0.001, "ms": 1, "s": 1000}

# With the default `deleteAfter` of an hour, old metadata files would take gigabytes of disk.
SPEC = """\
pipeline: bench-endurance
source: {{kind: mysql, uri: "{uri}"}}
sink:
  uri: out
  formatVersion: {version}
  commitInterval: 100ms
  maintenance: {{deleteAfter: 1m}}
tables:
  - source: shop.orders
    target: bronze.orders
    enrich:
      - table: customers
        source: {{uri: "{uri}", query: "SELECT id, name FROM customers"}}
        on: {{customer_id: id}}
        select: [name]
        joinType: left
"""
JOIN = """SELECT o.*, c.name FROM shop.orders o LEFT JOIN shop.customers c ON c.id = o.customer_id
    ORDER BY o.id"""


@dataclass(frozen=True)
class Window:
    commit_ms: float
    snapshots: float
    metadata_kib: float
    files: float
    resident_mib: float
    scan_ms: float


MEASURES = {
    "commit_ms": ("commit time", " ms"),
    "snapshots": ("snapshots", ""),
    "metadata_kib": ("metadata file", " KiB"),
    "files": ("live files", ""),
    "resident_mib": ("resident memory", " MiB"),
    "scan_ms": ("full scan", " ms"),
}


class Pipeline:
    """A running Tenon, and the count of its commits since the first copy."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path, warehouse: Path) -> None:
        self._process = process
        self._log = log
        self._wait_for_log("following the binary log")
        self._catalog = SqlCatalog("tenon", uri=f"sqlite:///{warehouse}/catalog.db")
        self._first = 0
        self._compactions: set[int] = set()

    def table(self) -> Table:
        return self._catalog.load_table(TARGET)

    def wait_for_copy(self, rows: int) -> None:
        for _ in self._polls("the first copy"):
            with suppress(NoSuchTableError):
                table = self.table()
                if table.scan(selected_fields=("id",)).to_arrow().num_rows == rows:
                    self._first = table.last_sequence_number
                    return

    def follow(self, last: int, writer: Future[None]) -> Iterator[Table]:
        """Yields the table as it changes, until it has taken that many commits."""
        commits = -1
        while commits < last:
            for _ in self._polls("a commit"):
                if writer.done():
                    writer.result()
                table = self.table()
                if (now := self._commits(table)) > commits:
                    break
            if now // 500 > commits // 500 >= 0:
                print(f"  {now:,} commits", file=sys.stderr)
            commits = now
            yield table

    def log(self) -> str:
        return self._log.read_text()

    def resident_mib(self) -> float:
        kib = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self._process.pid)])
        return int(kib) / 1024

    def _commits(self, table: Table) -> int:
        # Snapshots are kept for far longer than a poll takes, so no compaction goes unseen.
        for snapshot in table.snapshots():
            number = snapshot.sequence_number or 0
            is_compaction = snapshot.summary and snapshot.summary.operation.value == "replace"
            if is_compaction and number > self._first:
                self._compactions.add(number)
        return table.last_sequence_number - self._first - len(self._compactions)

    def _wait_for_log(self, text: str) -> None:
        for _ in self._polls(repr(text)):
            if text in self.log():
                return

    def _polls(self, what: str) -> Iterator[None]:
        deadline = time.monotonic() + STALL_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            yield
        raise BenchError(f"tenon ended or stalled before {what}:\n{self.log()[-2000:]}")


def run(setup: Setup, commits: int) -> str:
    """Measures both formats, and returns the report."""
    rows = max(UPDATES_A_TRANSACTION, round(ROWS * setup.scale))
    middles = (EARLY, min(FULL, commits - 2 * REACH), commits)
    headings = " | ".join(f"around commit {middle:,}" for middle in middles)
    lines = [
        f"### {NAME}\n",
        f"MySQL to the embedded catalog: {rows:,} rows take up to {UPDATES_A_SECOND:,} random "
        "updates a second, with `commitInterval: 100ms`, `deleteAfter: 1m` and otherwise default "
        "maintenance.\n",
        f"| format | measure | {headings} | ratio of the last two |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
    ]
    with MySql() as mysql:
        for version in (2, 3):
            print(f"{NAME}, format {version}", file=sys.stderr)
            windows = _endure(setup, mysql, version, rows, middles)
            for field, (measure, unit) in MEASURES.items():
                values = [getattr(window, field) for window in windows]
                figures = " | ".join(f"{value:,.1f}{unit}" for value in values)
                ratio = values[-1] / values[-2]
                lines.append(f"| {version} | {measure} | {figures} | {ratio:.2f}x |")
    verdict = (
        "The history is full at the last two points, and the target is a ratio of 2 at most."
        if FULL in middles
        else "The run was too short to compare two points with a full history."
    )
    lines.append(
        f"\nEach figure covers {2 * REACH} commits: times are medians, and the others are means. "
        f"Live files are data and delete files. pyiceberg does the scans.\n{verdict}\n"
        f"Both final tables matched MySQL's own join.\n{report.hardware()}"
    )
    return "\n".join(lines)


def _endure(
    setup: Setup, mysql: MySql, version: int, rows: int, middles: tuple[int, ...]
) -> list[Window]:
    _load(mysql, rows)
    clear(setup.folder)
    spec, log = setup.folder / "pipeline.yaml", setup.folder / "tenon.log"
    spec.write_text(SPEC.format(uri=mysql.uri("shop"), version=version))
    command = [str(setup.binary), "run", str(spec)]
    chance = random.Random(1)
    with log.open("wb") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:
            pipeline = Pipeline(process, log, setup.output)
            pipeline.wait_for_copy(rows)
            windows = [_window(pipeline, mysql, chance, rows, middle) for middle in middles]
            process.terminate()
            if process.wait() or subprocess.call([*command, "--once"], stderr=errors):
                raise BenchError(f"tenon failed:\n{pipeline.log()[-2000:]}")
        finally:
            process.kill()
    records = pipeline.table().scan().to_arrow().sort_by("id").to_pylist()
    if [tuple(record.values()) for record in records] != mysql.execute(JOIN):
        raise BenchError(f"the table in {setup.output} differs from MySQL's join")
    return windows


def _window(
    pipeline: Pipeline, mysql: MySql, chance: random.Random, rows: int, middle: int
) -> Window:
    with _updating(mysql, chance, rows) as writer:
        for _ in pipeline.follow(middle - REACH, writer):
            pass
        logged = len(pipeline.log())
        samples = [
            (table, pipeline.resident_mib(), _metadata_kib(table))
            for table in pipeline.follow(middle + REACH, writer)
        ]
        times = COMMIT_TIME.findall(pipeline.log(), logged)
    if not times:
        raise BenchError("tenon logged no commit time")
    tables, memory, metadata = zip(*samples, strict=True)
    # The snapshots are scanned with the updates paused, so that neither slows the other.
    return Window(
        commit_ms=median(float(number) * MILLISECONDS[unit] for number, unit in times),
        snapshots=mean(len(table.snapshots()) for table in tables),
        metadata_kib=mean(metadata),
        files=mean(map(_live_files, tables)),
        resident_mib=mean(memory),
        scan_ms=median(_scan_ms(table, rows) for table in tables),
    )


def _metadata_kib(table: Table) -> float:
    return len(table.io.new_input(table.metadata_location)) / 1024


def _live_files(table: Table) -> int:
    snapshot = table.current_snapshot()
    manifests = snapshot.manifests(table.io) if snapshot else []
    return sum((m.added_files_count or 0) + (m.existing_files_count or 0) for m in manifests)


def _scan_ms(table: Table, rows: int) -> float:
    start = time.perf_counter()
    found = table.scan().to_arrow().num_rows
    if found != rows:
        raise BenchError(f"snapshot {table.last_sequence_number} has {found} rows of {rows}")
    return (time.perf_counter() - start) * 1000


def _load(mysql: MySql, rows: int) -> None:
    mysql.execute("DROP DATABASE IF EXISTS shop")
    mysql.execute("CREATE DATABASE shop")
    with mysql.connect("shop") as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE customers (id BIGINT PRIMARY KEY, name VARCHAR(100))")
        cursor.execute(
            "CREATE TABLE orders "
            "(id BIGINT PRIMARY KEY, customer_id BIGINT, amount DECIMAL(12, 2), note VARCHAR(40))"
        )
        customers = [(n, f"customer {n}") for n in range(CUSTOMERS)]
        cursor.executemany("INSERT INTO customers VALUES (%s, %s)", customers)
        chance = random.Random(0)
        orders = [(n, n % CUSTOMERS, n % 997, chance.randbytes(20).hex()) for n in range(rows)]
        cursor.executemany("INSERT INTO orders VALUES (%s, %s, %s, %s)", orders)


@contextmanager
def _updating(mysql: MySql, chance: random.Random, rows: int) -> Iterator[Future[None]]:
    done = threading.Event()
    statement = f"""UPDATE orders SET customer_id = (customer_id + 7) %% {CUSTOMERS},
        amount = amount + 0.01, note = SHA1(note) WHERE id IN %s"""

    def update() -> None:
        with mysql.connect("shop") as connection, connection.cursor() as cursor:
            due = time.monotonic()
            while not done.wait(max(0, due - time.monotonic())):
                due = max(due + UPDATES_A_TRANSACTION / UPDATES_A_SECOND, time.monotonic())
                cursor.execute(statement, [chance.sample(range(rows), UPDATES_A_TRANSACTION)])

    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(update)
        finally:
            done.set()

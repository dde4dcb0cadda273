"""What MySQL's cascading foreign keys cost: in a backlog where none fires, and when one does."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from bench import digest, race, report, tenon, warehouse
from bench.cache import clear, remove
from bench.digest import Digest
from bench.output import Folder, Restored
from bench.race import BenchError, Race, Setup
from bench.tenon import BASELINE
from testbed.mysql import MySql

BACKLOG = "cascades-backlog"
FIRING = "cascades-firing"
CONTENDERS = ("tenon", BASELINE)

BACKLOG_ROWS = 500_000
SIZES = (200_000, 1_000_000)
TOUCHED = (10, 1_000, 100_000)
FAMILY = 10
"""The children of one row of the middle table."""
STRIDE = 1_000_003
"""A prime, which scatters the children of a parent over their table."""
INTERVAL = "100ms"
POLL_SECONDS = 0.01
STALL_SECONDS = 300

TARGET = "children"
CHECKED = "id, owner_id, amount, note"
SPEC = """\
pipeline: {name}
source: {{kind: mysql, uri: "{uri}"}}
sink: {{type: iceberg, uri: out, namespace: {name}, {sink}}}
tables:
  - {{source: children, target: {target}}}
"""


class Families(MySql):
    """`children` hang from `parents`, directly or through `middles`. Only they are captured."""

    def __init__(self) -> None:
        super().__init__("--innodb-buffer-pool-size=2G", "--tls-version=")

    def run(self, *statements: str) -> None:
        with self.connect("family") as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def number(self, query: str) -> int:
        return int(self.execute(query, database="family")[0][0])

    def load(self, rows: int, through: bool, parent_of: str) -> None:
        """`parent_of` is SQL that gives the parent of the family numbered `{}`."""
        self.execute("DROP DATABASE IF EXISTS family")
        self.execute("CREATE DATABASE family")
        key = "FOREIGN KEY (owner_id) REFERENCES {} (id) ON DELETE CASCADE ON UPDATE CASCADE"
        family = f"id * {STRIDE} % {rows} DIV {FAMILY}"
        owner = family if through else parent_of.format(family)
        self.run(
            f"SET sql_log_bin = 0, cte_max_recursion_depth = {rows}",
            "CREATE TABLE numbers (id BIGINT PRIMARY KEY)",
            "INSERT INTO numbers WITH RECURSIVE n (id) AS "
            f"(SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id + 1 < {rows}) SELECT id FROM n",
            "CREATE TABLE parents (id BIGINT PRIMARY KEY, name VARCHAR(40), visits INT)",
            "CREATE TABLE middles (id BIGINT PRIMARY KEY, owner_id BIGINT, visits INT, "
            f"{key.format('parents')})",
            "CREATE TABLE children (id BIGINT PRIMARY KEY, owner_id BIGINT, amount INT, "
            f"note VARCHAR(40), {key.format('middles' if through else 'parents')})",
            f"CREATE VIEW all_middles AS SELECT id, {parent_of.format('id')} AS owner_id, "
            f"0 AS visits FROM numbers WHERE id < {rows // FAMILY}",
            f"CREATE VIEW all_children AS SELECT id, {owner} AS owner_id, id % 1000 AS amount, "
            "md5(id) AS note FROM numbers",
            "INSERT INTO parents SELECT DISTINCT owner_id, 'a parent', 0 FROM all_middles",
            *(["INSERT INTO middles SELECT * FROM all_middles"] if through else []),
            "INSERT INTO children SELECT * FROM all_children",
        )

    def spec(self, name: str, sink: str) -> str:
        return SPEC.format(name=name, uri=self.uri("family"), sink=sink, target=TARGET)

    def digest(self) -> Digest:
        """The server's own, which `_digest` repeats on a target."""
        hashed = f"CAST(conv(left(md5(concat_ws(' ', {CHECKED})), 8), 16, 10) AS UNSIGNED)"
        [(rows, checksum)] = self.execute(f"SELECT count(*), sum({hashed}) FROM family.children")
        return Digest((), rows, int(checksum))

    def rows_sent(self) -> int:
        """To Tenon, in answer to its queries."""
        return self.number(
            "SELECT coalesce(sum(sum_rows_sent), 0) FROM performance_schema."
            f"events_statements_summary_by_user_by_event_name WHERE user = '{self.user}'"
        )


def _digest(folder: Path, table: str) -> Digest:
    hashed = f"('0x' || left(md5(concat_ws(' ', {CHECKED})), 8))::BIGINT"
    with digest.scanning(warehouse.load(folder, table).metadata_location) as rows:
        [(count, checksum)] = rows.aggregate(f"count(*), sum({hashed})").fetchall()
    return Digest((), count, checksum)


def _scaled(rows: int, scale: float) -> int:
    """Whole families."""
    return max(1, round(rows * scale / FAMILY)) * FAMILY


def backlog(setup: Setup, runs: int) -> str:
    print(BACKLOG, file=sys.stderr)
    rows = max(_scaled(BACKLOG_ROWS, setup.scale), 1000)
    binaries = {"tenon": setup.binary, BASELINE: tenon.baseline()}
    output = Restored(setup.output, setup.folder / "copied")
    with Families() as server:
        server.load(rows, True, f"{{}} DIV {FAMILY}")
        contenders = []
        for name, binary in binaries.items():
            if binary and setup.enters(name):
                namespace = name.replace("-", "_")
                spec = server.spec(namespace, "commitInterval: 10s")
                read = partial(_digest, setup.output, f"{namespace}.{TARGET}")
                own = replace(setup, binary=binary)
                contenders.append(tenon.contender(own, spec, f"`{binary}`", read, name))
        if not contenders:
            raise BenchError(f"{BASELINE} needs TENON_BASELINE_BIN")
        # A table's files name their own folder, so the copies are made there and then put aside.
        clear(output.path)
        for contender in contenders:
            race.time(contender, Folder(output.path))
        remove(output.image)
        output.path.rename(output.image)

        changes = _write_backlog(server, rows)
        description = (
            f"MySQL's log to Iceberg: {changes:,} changes, to a copy of {rows:,} children. Two in "
            "seven are inserts and updates of the two uncaptured tables above them. Every key "
            "cascades, and none fires."
        )
        contest = Race(description, changes, contenders, output, server.digest())
        sent = server.rows_sent()
        samples = race.run(contest, runs)
        sent = server.rows_sent() - sent
    return (
        f"{report.table(BACKLOG, contest, samples)}\nMedians of {runs} interleaved runs, in all of "
        f"which the server's queries sent {sent:,} rows. Every table matched the source.\n"
        f"{report.hardware()}"
    )


def _write_backlog(server: Families, rows: int) -> int:
    """Says how many rows it changed."""
    changes = 0
    with server.connect("family") as connection, connection.cursor() as cursor:
        for first in range(0, rows - 99, 100):
            ids = [turn * STRIDE % rows for turn in range(first, first + 50)]
            new = range(rows + first, rows + first + 5)
            middles = [number % (rows // FAMILY) for number in ids[:5]]
            parents = [number % (rows // FAMILY**2) for number in ids[:5]]
            statements: list[tuple[str, list[object]]] = [
                (f"INSERT INTO parents VALUES {', '.join(f'({n}, NULL, 0)' for n in new)}", []),
                (f"INSERT INTO middles VALUES {', '.join(f'({n}, {n}, 0)' for n in new)}", []),
                ("UPDATE parents SET visits = visits + 1 WHERE id IN %s", [parents]),
                ("UPDATE middles SET visits = visits + 1 WHERE id IN %s", [middles]),
                ("UPDATE children SET amount = amount + 1 WHERE id IN %s", [ids[:20]]),
                ("UPDATE children SET owner_id = %s WHERE id IN %s", [new[0], ids[20:25]]),
                ("UPDATE children SET id = -id - 1 WHERE id IN %s", [ids[25:30]]),
                (
                    "INSERT INTO children SELECT id + %s, owner_id, amount, note FROM children "
                    "WHERE id IN %s",
                    [rows, ids[30:45]],
                ),
                ("DELETE FROM children WHERE id IN %s", [ids[45:]]),
            ]
            cursor.execute("BEGIN")
            changes += sum(cursor.execute(statement, args) for statement, args in statements)
            cursor.execute("COMMIT")
    return changes


@dataclass(frozen=True)
class Cost:
    seconds: float
    rows_sent: int


class Pipeline:
    """A running Tenon, and what its target shows."""

    TABLE = f"bench.{TARGET}"

    def __init__(self, process: subprocess.Popen[bytes], setup: Setup, server: Families) -> None:
        self._process = process
        self._setup = setup
        self._server = server

    def wait_for_rows(self, count: int) -> float:
        """When the commit that gave the target that many rows was written."""
        deadline = time.monotonic() + STALL_SECONDS
        seen = None
        while self._process.poll() is None and time.monotonic() < deadline:
            location = warehouse.metadata_location(self._setup.output, self.TABLE)
            if location and location != seen:
                seen = location
                with digest.scanning(location) as rows:
                    if rows.aggregate("count(*)").fetchall() == [(count,)]:
                        return Path(location.removeprefix("file://")).stat().st_mtime
            time.sleep(POLL_SECONDS)
        log = (self._setup.folder / "tenon.log").read_text()
        raise BenchError(f"tenon ended, or the target never had {count:,} rows:\n{log[-2000:]}")

    def catch_up(self) -> None:
        self.wait_for_rows(self._server.number("SELECT count(*) FROM children"))

    def check(self) -> None:
        if _digest(self._setup.output, self.TABLE) != self._server.digest():
            raise BenchError(f"the table in {self._setup.output} differs from the source")


@contextmanager
def _following(setup: Setup, server: Families) -> Iterator[Pipeline]:
    """A new run, which has already delivered one ordinary change."""
    command = [str(setup.binary), "run", str(setup.folder / "tenon.yaml")]
    with (setup.folder / "tenon.log").open("wb") as log:
        subprocess.run([*command, "--once"], stderr=log, check=True)
        with subprocess.Popen(command, stderr=log) as process:
            try:
                pipeline = Pipeline(process, setup, server)
                server.run("INSERT INTO children SELECT max(id) + 1, NULL, 0, '' FROM children")
                pipeline.catch_up()
                yield pipeline
                process.terminate()
                process.wait()
            finally:
                process.kill()


def firing(setup: Setup, runs: int) -> str:
    lines = [
        f"### {FIRING}\n",
        f"MySQL to the embedded catalog, with `commitInterval: {INTERVAL}` and no maintenance. One "
        "uncaptured parent is deleted, and its children are scattered over their table. From "
        f"MySQL's commit to Iceberg's. Later cascades of a run are medians of {runs}.\n",
        "| children | path | rows touched | first, time | first, rows sent | later, time "
        "| later, rows sent |",
        "| ---: | --- | ---: | ---: | ---: | ---: | ---: |",
    ]
    counts = sorted({_scaled(count, setup.scale) for count in TOUCHED})
    # The parent -N has N children, and each other parent one family.
    cases = (
        f"WHEN {{0}} < {sum(counts[: at + 1]) // FAMILY} THEN -{count}"
        for at, count in enumerate(counts)
    )
    parent_of = f"CASE {' '.join(cases)} ELSE {{0}} END"
    with Families() as server:
        for size in SIZES:
            rows = max(_scaled(size, setup.scale), sum(counts) + FAMILY)
            for path, through in ("direct", False), ("through a middle table", True):
                print(f"{FIRING}, {rows:,} children, {path}", file=sys.stderr)
                server.load(rows, through, parent_of)
                clear(setup.folder)
                spec = server.spec("bench", f"commitInterval: {INTERVAL}, maintenance: false")
                (setup.folder / "tenon.yaml").write_text(spec)
                for count in counts:
                    with _following(setup, server) as pipeline:
                        costs = [_fire(server, pipeline, count, through) for _ in range(1 + runs)]
                    cells = (*_cells(costs[:1]), *_cells(costs[1:]))
                    lines.append(report.row(f"{rows:,}", path, f"{count:,}", *cells))
    lines.append(
        "\nRows sent are those of all of Tenon's queries meanwhile, of the catalog too. The table "
        f"matched the source after every cascade.\n{report.hardware()}"
    )
    return "\n".join(lines)


def _cells(costs: list[Cost]) -> tuple[str, str]:
    seconds = median(cost.seconds for cost in costs)
    return f"{seconds:.2f} s", f"{median(cost.rows_sent for cost in costs):,.0f}"


def _fire(server: Families, pipeline: Pipeline, count: int, through: bool) -> Cost:
    """Deletes the parent that has that many children, and afterwards puts them all back."""
    left = server.number("SELECT count(*) FROM children") - count
    sent = server.rows_sent()
    server.run(f"DELETE FROM parents WHERE id = -{count}")
    started = time.time()
    seconds = pipeline.wait_for_rows(left) - started
    cost = Cost(seconds, server.rows_sent() - sent)
    print(f"  {count:,} rows: {seconds:.2f} s, {cost.rows_sent:,} sent", file=sys.stderr)
    pipeline.check()

    mine = f"owner_id = -{count}"
    server.run(f"INSERT INTO parents VALUES (-{count}, 'a parent', 0)")
    if through:
        server.run(f"INSERT INTO middles SELECT * FROM all_middles WHERE {mine}")
        mine = f"owner_id IN (SELECT id FROM middles WHERE {mine})"
    server.run(f"INSERT INTO children SELECT * FROM all_children WHERE {mine}")
    pipeline.catch_up()
    return cost

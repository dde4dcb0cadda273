"""Each job runs once for a number of tables, and returns what it has measured."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from bench.many_tables.rig import ROWS, Rig, cpu_seconds
from bench.many_tables.slow_link import slow_link

Measures = dict[str, float]

TRANSACTIONS = 150
PAUSE_SECONDS = 0.1
SETTLING_SECONDS = 10
"""For what follows a start, such as each table's first look at its maintenance."""
IDLE_SECONDS = 15
CATALOG_SECONDS = 0.15
BUSY_SECONDS = 35
CUSTOMERS = 200_000


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    tables: int
    measure: Callable[[Rig, int], Measures]


def _mirroring(source: dict[str, object], tables: int, target: str = "{}") -> dict[str, object]:
    """Names each table, so that a release without patterns can be measured too."""
    entries = [{"source": f"t{n}", "target": target.format(f"t{n}")} for n in range(tables)]
    return {"source": source, "tables": entries}


def _trickle(rig: Rig, transactions: int) -> None:
    with rig.mysql.connect(rig.name) as connection, connection.cursor() as cursor:
        for number in range(transactions):
            cursor.execute(f"INSERT INTO t0 VALUES ({ROWS + number}, 1, 'new')")
            time.sleep(PAUSE_SECONDS)


def trickle(rig: Rig, tables: int) -> Measures:
    spec = _mirroring(rig.in_mysql(tables), tables)
    rig.command("run", spec, "--once").finish()
    run = rig.start(spec)
    run.wait_until(lambda: "following the" in run.log)
    time.sleep(SETTLING_SECONDS)
    before = cpu_seconds(run.process.pid)
    _trickle(rig, TRANSACTIONS)
    spent = cpu_seconds(run.process.pid) - before
    run.wait_for_rows(TRANSACTIONS)
    return {"CPU, s": spent}


def idle(rig: Rig, tables: int) -> Measures:
    run = rig.start(_mirroring(rig.in_postgres(tables), tables))
    run.wait_for_rows(tables * ROWS)
    time.sleep(SETTLING_SECONDS)
    sessions = f"SELECT pid FROM pg_stat_activity WHERE datname = '{rig.name}'"
    backends = [int(pid) for pid in rig.postgres.execute(sessions).split()]
    before = sum(map(cpu_seconds, backends))
    time.sleep(IDLE_SECONDS)
    spent = sum(map(cpu_seconds, backends)) - before
    run.stop()
    return {"Postgres's CPU, % of a core": 100 * spent / IDLE_SECONDS}


def snapshot(rig: Rig, tables: int) -> Measures:
    spec = _mirroring(rig.in_mysql(tables), tables)

    def connections() -> int:
        return int(rig.mysql.execute("SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])

    before = connections()
    seconds = rig.command("run", spec, "--once").finish()
    made = connections() - before - 1
    rig.command("verify", spec).finish()
    return {"connections": made, "wall, s": seconds}


def topics(rig: Rig, tables: int) -> Measures:
    sink = {"type": "kafka", "uri": rig.kafka.uri}
    run = rig.start(_mirroring(rig.in_mysql(tables), tables, rig.name + ".{}") | {"sink": sink})
    seconds = run.wait_for_rows(tables * ROWS)
    time.sleep(1)
    return {
        "threads": run.status("Threads"),
        "peak memory, MiB": run.status("VmHWM") / 1024,
        "start, s": seconds,
    }


def catalog(rig: Rig, tables: int) -> Measures:
    port = rig.undo.enter_context(slow_link(rig.catalog, CATALOG_SECONDS))
    sink = {"uri": rig.catalog.uri.replace(f":{rig.catalog.port}/", f":{port}/")}
    run = rig.start(_mirroring(rig.in_mysql(tables), tables, rig.name + ".{}") | {"sink": sink})
    start = run.wait_for_rows(tables * ROWS)
    _trickle(rig, round(BUSY_SECONDS / PAUSE_SECONDS))
    commits = re.findall(r"^(\S+) .*\.t0: committed", run.log, re.MULTILINE)[1:]
    gaps = [datetime.fromisoformat(b) - datetime.fromisoformat(a) for a, b in pairwise(commits)]
    longest = max((gap.total_seconds() for gap in gaps), default=BUSY_SECONDS)
    return {"longest time between commits, s": longest, "start, s": start, "stop, s": run.stop()}


def reference(rig: Rig, tables: int) -> Measures:
    source = rig.in_postgres(tables)
    rig.postgres.execute(
        "CREATE TABLE customers AS SELECT n::bigint id, md5(n::text) email, 'name ' || n AS name "
        f"FROM generate_series(1, {CUSTOMERS}) n; ALTER TABLE customers ADD PRIMARY KEY (id)",
        rig.name,
    )
    step = {
        "table": "customer",
        "source": {"follow": "customers"},
        "on": {"customer_id": "id"},
        "select": ["email", "name"],
        "joinType": "left",
    }
    entries = [{"source": f"t{n}", "target": f"t{n}", "enrich": [step]} for n in range(tables)]
    run = rig.start({"source": source, "tables": entries})
    seconds = run.wait_for_rows(tables * (ROWS + CUSTOMERS))
    time.sleep(SETTLING_SECONDS)
    memory = {"peak memory, MiB": "VmHWM", "memory at rest, MiB": "VmRSS"}
    measures = {name: run.status(field) / 1024 for name, field in memory.items()}
    run.stop()
    return measures | {"start, s": seconds}


JOBS = [
    Job("trickle", f"{TRANSACTIONS} one-row transactions on one MySQL table", 400, trickle),
    Job("idle", "idle Postgres tables", 300, idle),
    Job("snapshot", "the initial snapshot of MySQL tables", 300, snapshot),
    Job("topics", "MySQL tables to Kafka", 100, topics),
    Job("catalog", "one busy table, and a catalog that takes 150 ms a request", 200, catalog),
    Job("reference", "tables that follow one reference", 20, reference),
]

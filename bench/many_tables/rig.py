"""The servers, each started when a job first needs it, and a running Tenon."""

import json
import re
import subprocess
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bench.cache import clear
from bench.race import BenchError, Setup
from testbed import Kafka, MySql, Postgres, RestCatalog

ROWS = 100
COLUMNS = "id BIGINT PRIMARY KEY, customer_id BIGINT, note VARCHAR(40)"
WAIT_SECONDS = 600
OPEN_FILES = 1024


def cpu_seconds(pid: int) -> float:
    # The id of a process's CPU clock, as `clock_getcpuclockid` gives it on Linux.
    return time.clock_gettime(~pid << 3 | 2)


class Running:
    def __init__(self, command: list[str | Path], log: Path) -> None:
        self._log = log
        self.started = time.monotonic()
        with log.open("wb") as stderr:
            self.process = subprocess.Popen(command, stdout=stderr, stderr=stderr)

    @property
    def log(self) -> str:
        return self._log.read_text()

    def wait_until(self, condition: Callable[[], object]) -> float:
        """Returns the seconds since its start."""
        while not condition():
            if self.process.poll() is not None or time.monotonic() > self.started + WAIT_SECONDS:
                raise BenchError(f"tenon did not get there:\n{self.log[-2000:]}")
            time.sleep(0.1)
        return time.monotonic() - self.started

    def targets(self) -> list[dict[str, Any]]:
        address = re.search(r"listening on (http://\S+)", self.log)
        if not address:
            return []
        with urllib.request.urlopen(f"{address[1]}/status.json") as response:
            return list(json.load(response)["targets"])

    def wait_for_rows(self, rows: int) -> float:
        return self.wait_until(lambda: sum(each["committed"] for each in self.targets()) == rows)

    def status(self, field: str) -> int:
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(text.split(f"{field}:")[1].split()[0])

    def finish(self) -> float:
        """Returns the seconds that it had still to go."""
        asked = time.monotonic()
        if self.process.wait(WAIT_SECONDS):
            raise BenchError(f"tenon failed:\n{self.log[-2000:]}")
        return time.monotonic() - asked

    def stop(self) -> float:
        self.process.terminate()
        return self.finish()


class Rig:
    name: str
    """Of the pipeline, its database and its namespace."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._servers = ExitStack()
        self.undo = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()

    @contextmanager
    def fresh(self) -> Iterator[None]:
        self.name = f"shop_{uuid.uuid4().hex[:8]}"
        clear(self._setup.folder)
        with self.undo:
            yield

    @cached_property
    def mysql(self) -> MySql:
        return self._servers.enter_context(MySql("--innodb-flush-method=nosync"))

    @cached_property
    def postgres(self) -> Postgres:
        return self._servers.enter_context(Postgres("autovacuum=off"))

    @cached_property
    def kafka(self) -> Kafka:
        return self._servers.enter_context(Kafka())

    @cached_property
    def catalog(self) -> RestCatalog:
        return self._servers.enter_context(RestCatalog())

    def in_mysql(self, tables: int) -> dict[str, object]:
        """Creates `t0`, `t1` and so on, and returns the spec's `source`."""
        self.mysql.execute(f"CREATE DATABASE {self.name}")
        self.mysql.execute(f"GRANT LOCK TABLES ON {self.name}.* TO {self.mysql.user}")
        with self.mysql.connect(self.name) as connection, connection.cursor() as cursor:
            for statement in _statements(tables):
                cursor.execute(statement)
        return {"kind": "mysql", "uri": self.mysql.uri(self.name)}

    def in_postgres(self, tables: int) -> dict[str, object]:
        self.postgres.execute(f"CREATE DATABASE {self.name}")
        self.undo.callback(self.postgres.execute, f"DROP DATABASE {self.name} WITH (FORCE)")
        self.postgres.execute(";".join(_statements(tables)), self.name)
        return {"kind": "postgres", "uri": self.postgres.uri(self.name)}

    def command(self, name: str, spec: dict[str, object], *options: str) -> Running:
        path = self._setup.folder / "tenon.yaml"
        path.write_text(json.dumps({"pipeline": self.name} | spec))
        limited: list[str | Path] = ["prlimit", f"--nofile={OPEN_FILES}"]
        command = [*limited, self._setup.binary or "tenon", name, path, *options]
        running = Running(command, self._setup.folder / f"{name}.log")
        self.undo.callback(running.process.wait)
        self.undo.callback(running.process.kill)
        return running

    def start(self, spec: dict[str, object]) -> Running:
        return self.command("run", spec, "--listen", "0")


def _statements(tables: int) -> Iterator[str]:
    rows = ", ".join(f"({n}, {n + 1}, 'note {n}')" for n in range(ROWS))
    for number in range(tables):
        yield f"CREATE TABLE t{number} ({COLUMNS})"
        yield f"INSERT INTO t{number} VALUES {rows}"

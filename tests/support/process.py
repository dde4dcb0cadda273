"""Runs the binary. Everything that it prints is searched for secrets and panics."""

import os
import re
import signal
import subprocess
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import yaml
from pyiceberg.exceptions import NoSuchTableError

from support.specs import Spec
from support.wait import DEADLINE_SECONDS, reached
from testbed import Azurite, Kafka, Minio, MySql, OAuth, Postgres, Registry, RestCatalog

ROOT = Path(__file__).resolve().parents[2]
WRONG_PASSWORD = "hunter2"
NEVER_PRINTED = (
    MySql.password,
    Postgres.password,
    Kafka.password,
    Registry.password,
    Minio.secret_key,
    Azurite.key,
    OAuth.client_secret,
    RestCatalog.token_prefix,
    WRONG_PASSWORD,
    "panicked at",
)
NO_METADATA_SERVICES = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
CLOUD_VARIABLES = ("AWS_", "AZURE_", "CLOUDSDK_", "GCE_", "GOOGLE_")
FAILED, BAD_SPEC = 1, 2
REFUSED = (FAILED, BAD_SPEC)
"""For a conflict between the spec and a target, in which either may be at fault."""

Status = int | tuple[int, ...]


class Run:
    """One process. Its output goes to files, so it can be read at any time."""

    def __init__(
        self, argv: list[str], folder: Path, env: dict[str, str], stdin: str, secrets: list[str]
    ) -> None:
        self._folder = folder
        self._secrets = secrets
        (folder / "cwd").mkdir(parents=True)
        (folder / "stdin").write_text(stdin)
        with (
            (folder / "stdin").open("rb") as source,
            (folder / "stdout").open("wb") as stdout,
            (folder / "stderr").open("wb") as stderr,
        ):
            self._process = subprocess.Popen(
                argv, cwd=folder / "cwd", env=env, stdin=source, stdout=stdout, stderr=stderr
            )

    @property
    def stdout(self) -> str:
        return (self._folder / "stdout").read_text()

    @property
    def stderr(self) -> str:
        return (self._folder / "stderr").read_text(errors="replace")

    @property
    def status(self) -> int | None:
        return self._process.poll()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def errors(self) -> str:
        """Standard error from the first error on, so that a log line cannot pass for one."""
        start = re.search(r"^error", self.stderr, re.MULTILINE)
        assert start, f"no error was printed:\n{self.stderr}"
        return self.stderr[start.start() :]

    @property
    def peak_memory(self) -> int:
        """The most bytes that the process, which must be running, has had resident."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def number(self, pattern: str) -> int:
        """The number that the one group of `pattern` matches on standard error."""
        unseparated = re.sub(r"(?<=\d),(?=\d{3})", "", self.stderr)
        found = re.search(pattern, unseparated, re.MULTILINE)
        assert found, f"nothing matches {pattern!r} in:\n{self.stderr}"
        return int(found[1])

    @property
    def port(self) -> int:
        """The one that `--listen 0` has chosen."""
        self.wait_for_log("listening on")
        return self.number(r"listening on http://127\.0\.0\.1:(\d+)")

    def get(self, path: str, method: str = "GET") -> tuple[int, str]:
        with closing(HTTPConnection("127.0.0.1", self.port, DEADLINE_SECONDS)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            body = response.read().decode()
        assert not [text for text in self._secrets if text in body], body
        return response.status, body

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the series that have these labels, or None if there are none."""
        series = re.findall(rf"^{name}\{{(.*)\}} (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [float(value) for found, value in series if all(one in found for one in wanted)]
        return sum(values) if values else None

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Fails at once if the process ends first."""
        in_time = reached(lambda: self.status is not None or condition())
        assert in_time, f"gave up waiting for {what}:\n{self.stderr}"
        if self.status is not None:
            assert condition(), f"exit {self.status} while waiting for {what}:\n{self.stderr}"

    def wait_for_log(self, text: str, times: int = 1) -> None:
        self.wait_until(lambda: self.stderr.count(text) >= times, f"{times} of {text!r}")

    def wait_for(self, read: Callable[[], object], expected: object) -> None:
        """Waits until `read` returns `expected`. The table that it reads may not exist yet."""
        found: object = "no table"

        def settled() -> bool:
            nonlocal found
            ended = self.status is not None
            with suppress(NoSuchTableError):
                found = read()
            return ended or found == expected

        reached(settled)
        assert found == expected, f"exit status {self.status}:\n{self.stderr}"

    def finish(self, status: Status = 0) -> "Run":
        """Waits for the process to end by itself."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(DEADLINE_SECONDS)
        allowed = status if isinstance(status, tuple) else (status,)
        assert self.status in allowed, self.stderr
        printed = self.stdout + self.stderr
        assert not [text for text in self._secrets if text in printed], printed
        return self

    def stop(self, number: signal.Signals = signal.SIGTERM) -> "Run":
        assert self.status is None, self.stderr
        self._process.send_signal(number)
        return self.finish()

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        """`kill -9`, of a process that must still be running."""
        self._process.kill()
        self.finish(-signal.SIGKILL)

    def abandon(self) -> None:
        self._process.kill()
        self._process.wait()


def _without_cloud_logins(scratch: Path) -> dict[str, str]:
    """The environment, in which no test finds the accounts of the machine or of its user."""
    kept = {name: text for name, text in os.environ.items() if not name.startswith(CLOUD_VARIABLES)}
    files = {
        "AWS_CONFIG_FILE": str(scratch / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(scratch / "aws-credentials"),
        "XDG_CONFIG_HOME": str(scratch / "config"),
    }
    return kept | files | NO_METADATA_SERVICES


class Tenon:
    """A user's project folder, and commands on the spec in it.

    Each command starts in an empty folder of its own, so a path that is wrongly taken as
    relative to the working directory finds nothing.
    """

    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary = binary
        self.folder = scratch / "project"
        self.folder.mkdir()
        self.env = _without_cloud_logins(scratch) | {"NO_COLOR": "1", "TMPDIR": str(scratch)}
        self.secrets = list(NEVER_PRINTED)
        """A test adds those that are made while it runs."""
        self._scratch = scratch
        self._runs: list[Run] = []

    def write(self, name: str, content: str | bytes) -> Path:
        """Replaces a file of the project in one step."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._scratch / "draft"
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        return draft.replace(path)

    def files(self) -> dict[Path, bytes | None]:
        """Everything in the project but its spec."""
        paths = (path for path in self.folder.rglob("*") if path.name != "pipeline.yaml")
        return {path: path.read_bytes() if path.is_file() else None for path in paths}

    def spawn(self, *argv: str | Path, stdin: str = "") -> Run:
        folder = self._scratch / f"run-{len(self._runs)}"
        self._runs.append(Run([str(word) for word in argv], folder, self.env, stdin, self.secrets))
        return self._runs[-1]

    def command(self, name: str, spec: Spec | str, *options: str, stdin: str = "") -> Run:
        if not isinstance(spec, str):
            spec = yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, width=10_000)
        path = self.write("pipeline.yaml", spec)
        return self.spawn(self.binary, name, path, *options, stdin=stdin)

    def start(self, spec: Spec | str, *options: str) -> Run:
        return self.command("run", spec, *options)

    def follow(self, spec: Spec | str) -> Run:
        """Starts a run and waits until it reads the source's log."""
        run = self.start(spec)
        run.wait_for_log("following the binary log")
        return run

    def run(self, spec: Spec | str, status: Status = 0, stdin: str = "") -> Run:
        """Runs a source that ends by itself."""
        return self.command("run", spec, stdin=stdin).finish(status)

    def once(self, spec: Spec | str, status: Status = 0) -> Run:
        return self.command("run", spec, "--once").finish(status)

    def check(self, spec: Spec | str, *options: str, status: Status = 0) -> Run:
        return self.command("check", spec, *options).finish(status)

    def preview(self, spec: Spec | str, *options: str, status: Status = 0) -> Run:
        return self.command("preview", spec, *options).finish(status)

    def verify(self, spec: Spec | str, *options: str, status: Status = 0) -> Run:
        return self.command("verify", spec, *options).finish(status)

    def resync(self, spec: Spec | str, target: str, status: Status = 0) -> Run:
        return self.command("resync", spec, target).finish(status)

    def close(self) -> None:
        for run in self._runs:
            run.abandon()

"""The life cycle that all servers share."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from .ports import HOST, free_port

START_SECONDS = 120
STOP_SECONDS = 30


def unwind_on_sigterm() -> None:
    """Makes SIGTERM act as Ctrl-C does, so that `with` blocks get to stop their servers."""

    def interrupt(*_: object) -> None:
        # A second one, as from a parent that passes its own on, must not cut that short.
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)


class Server(ABC):
    """One child process with its own port and folder.

    Inside the `with` block, `stop` and `start` make an outage: the port and the data stay.
    """

    host = HOST
    port: int
    folder: Path
    stop_signal = signal.SIGTERM
    _process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> None:
        """Locates the program and fills `folder`. Runs once."""

    @abstractmethod
    def launch(self) -> subprocess.Popen[bytes]:
        """Starts the process, by way of `spawn`."""

    @abstractmethod
    def is_ready(self) -> bool:
        """Whether the server answers requests."""

    def __enter__(self) -> Self:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"tenon-{type(self).__name__.lower()}-"))
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError(f"{type(self).__name__} is not running")
        return self._process.pid

    @property
    def log(self) -> str:
        return (self.folder / "server.log").read_text(errors="replace")

    def start(self) -> None:
        self._process = self.launch()
        deadline = time.monotonic() + START_SECONDS
        while not self.is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log[-4000:]}")
            time.sleep(0.1)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        try:
            process.send_signal(self.stop_signal)
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            process.kill()
            process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Meanwhile the process, though not its children, answers nothing and writes nothing."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOWAIT)
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def spawn(
        self, argv: list[str | Path], env: dict[str, str] | None = None, user: int | None = None
    ) -> subprocess.Popen[bytes]:
        """Starts a process in `folder`, with its output going to `log`."""
        with (self.folder / "server.log").open("ab") as log:
            return subprocess.Popen(
                argv,
                cwd=self.folder,
                env=env,
                user=user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def run_to_end(self, argv: list[str | Path], user: int | None = None) -> None:
        """Runs a set-up command, such as the one that creates a data folder."""
        process = self.spawn(argv, user=user)
        try:
            if process.wait(START_SECONDS) != 0:
                raise RuntimeError(f"{argv[0]} failed:\n{self.log[-4000:]}")
        finally:
            process.kill()
            process.wait()

    def accepts_connections(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

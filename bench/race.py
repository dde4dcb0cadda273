"""Runs a workload's contenders in turn and checks the output of every run."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from bench import measure
from bench.cache import clear, remove
from bench.digest import Digest
from bench.output import Output, Restored


class BenchError(Exception):
    """A failure that its message explains without a traceback."""


@dataclass(frozen=True)
class Setup:
    """What a workload is prepared with."""

    workload: str
    cache: Path
    scale: float
    binary: Path | None
    """None when Tenon is not going to be run."""
    only: frozenset[str] = frozenset()
    """The contenders to run. Empty for all."""

    def enters(self, contender: str) -> bool:
        return not self.only or contender in self.only

    @property
    def folder(self) -> Path:
        return self.cache / self.workload

    @property
    def output(self) -> Path:
        return self.folder / "out"


@dataclass(frozen=True)
class Contender:
    name: str
    version: str
    settings: str
    command: Sequence[str | Path]
    read_output: Callable[[], Digest] | None
    """None for a baseline that writes nothing."""


@dataclass(frozen=True)
class Race:
    description: str
    rows: int
    contenders: Sequence[Contender]
    output: Output
    expected: Digest


@dataclass(frozen=True)
class Sample:
    wall: float
    cpu: float
    peak_bytes: int
    output_bytes: int


def run(race: Race, runs: int) -> dict[str, list[Sample]]:
    """Interleaves the contenders, so that a noisy spell falls on all of them."""
    samples: dict[str, list[Sample]] = {contender.name: [] for contender in race.contenders}
    race.output.reset()
    for turn in range(1, runs + 1):
        for contender in race.contenders:
            sample = time(contender, race.output)
            print(f"  {turn}/{runs} {contender.name}: {sample.wall:.2f} s", file=sys.stderr)
            check(contender, race.output, race.expected)
            # Deleting the output also spares the next contender its write-back.
            race.output.reset()
            samples[contender.name].append(sample)
    return samples


def copy_first(contenders: Sequence[Contender], output: Restored) -> None:
    """A table's files name their own folder, so the copies are made there and then put aside."""
    clear(output.path)
    for contender in contenders:
        done = subprocess.run(contender.command, capture_output=True, text=True)
        if done.returncode:
            raise BenchError(f"the first copy of {contender.name} failed:\n{done.stderr}")
    remove(output.image)
    shutil.move(output.path, output.image)


def time(contender: Contender, output: Output) -> Sample:
    command = [str(part) for part in contender.command]
    launcher = [sys.executable, "-I", "-S", measure.__file__]
    with subprocess.Popen(
        launcher + command,
        env=os.environ | output.environment(),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            usage, errors = process.communicate()
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode != 0:
        raise BenchError(f"{contender.name} failed: {shlex.join(command)}\n{errors}")
    wall, cpu, peak = usage.split()
    return Sample(float(wall), float(cpu), int(peak), output.size())


def check(contender: Contender, output: Output, expected: Digest) -> None:
    if contender.read_output is None:
        return
    subject = f"the output of {contender.name}, {output.whereabouts},"
    try:
        found = contender.read_output()
    except Exception as error:
        raise BenchError(f"{subject} cannot be read: {error!r}") from error
    if found != expected:
        raise BenchError(f"{subject} is wrong\nexpected {expected}\n   found {found}")

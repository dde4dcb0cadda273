"""Keeps a pipeline running, as an operator's supervisor would, and judges each of its exits."""

import re
from collections import Counter

from support.process import FAILED, Tenon
from support.specs import Spec

NO_SPACE = re.compile("No space left|disk is full")


class Supervisor:
    """A run may stop on a full disk, or on a fault in its checks at start or its first load."""

    def __init__(self, tenon: Tenon, spec: Spec) -> None:
        self.exits: Counter[str] = Counter()
        self._tenon = tenon
        self._spec = spec
        self._earlier_logs = ""
        self._was_hit = False
        self.run = tenon.start(spec)

    @property
    def last_lines(self) -> str:
        return "\n".join(self.run.stderr.splitlines()[-30:])

    def logged_commits(self, target: str) -> int:
        """Over all runs."""
        return (self._earlier_logs + self.run.stderr).count(f".{target}: committed")

    def note_fault(self) -> None:
        self._was_hit = True

    def kill(self) -> bool:
        """Returns whether the signal found the process alive."""
        self.run.abandon()
        if self.run.status == FAILED:
            self.tend()
            return False
        self.run.kill()
        self._restart()
        return True

    def tend(self) -> None:
        """Restarts a run that had reason to stop, and fails on any other that has ended."""
        assert "panicked at" not in self.run.stderr, self.run.stderr
        if self.run.status is None:
            return
        self.run.finish(FAILED)
        if NO_SPACE.search(self.run.errors):
            self.exits["on a full disk"] += 1
        else:
            is_excused = self._was_hit and not self._has_started()
            assert is_excused, f"the run should have carried on:\n{self.last_lines}"
            self.exits["on a fault at start"] += 1
        self._restart()

    def _has_started(self) -> bool:
        log = self.run.stderr
        return "reference depot: loaded" in log and bool(
            re.search(": snapshotting|following the", log)
        )

    def _restart(self) -> None:
        self._earlier_logs += self.run.stderr
        self._was_hit = False
        self.run = self._tenon.start(self._spec)

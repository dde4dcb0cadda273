"""Deals faults to a running pipeline, no faster than it recovers from them."""

import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from support.wait import reached

from .audit import TARGETS, Auditor
from .disk import Disk
from .proxies import Fault, HttpProxy, Proxy
from .supervisor import NO_SPACE, Supervisor

WRITES = ("POST", "PUT", "DELETE")
MOST_IN_A_ROW = 3
"""Faults with no commit between them. Each doubles the time that Tenon waits."""


class Storm:
    """`hits` counts the faults that found a request, a process or a write to hit.

    The seed fixes the faults and their order, but not the moments at which they land. Each hit
    is printed, and `jobs` are the threads whose failure ends the storm.
    """

    def __init__(
        self,
        chance: random.Random,
        supervisor: Supervisor,
        auditor: Auditor,
        proxies: dict[str, Proxy],
        disk: Disk | None,
        jobs: list[Future[None]],
    ) -> None:
        self.hits: Counter[str] = Counter()
        self._chance = chance
        self._supervisor = supervisor
        self._auditor = auditor
        self._proxies = proxies
        self._jobs = jobs
        self._deck: list[Callable[[], None]] = []
        for name, proxy in proxies.items():
            proxy.on_hit = partial(self._note, name)
            self._deck += [partial(self._mistreat, name, kind) for kind in proxy.KINDS]
        self._deck += [self._kill] * (len(self._deck) // 3 + 1)
        if disk:
            self._deck += [partial(self._fill, disk)] * len(self._deck)

    def rage(self, faults: int) -> None:
        """Ends with a pipeline that has recovered, been audited and done maintenance."""
        hand: list[Callable[[], None]] = []
        in_a_row = 0
        while self.hits.total() < faults:
            hand = hand or self._chance.sample(self._deck, len(self._deck))
            hand.pop()()
            in_a_row += 1
            if self._chance.random() < 0.4 or in_a_row == MOST_IN_A_ROW:
                self._recover()
                in_a_row = 0
        self._recover()
        checked = self._auditor.checked
        self._wait(lambda: all(checked[name] for name in TARGETS), "an audit of each target")
        self._wait(self._auditor.has_seen_maintenance, "a compaction and an expiry")

    def wait_until_caught_up(self) -> None:
        self._wait(self._auditor.has_seen_the_last_transaction, "the last transaction")

    def _wait(self, condition: Callable[[], object], what: str) -> None:
        def is_met() -> object:
            for job in self._jobs:
                if job.done():
                    job.result()
            self._supervisor.tend()
            return condition()

        assert reached(is_met), f"gave up waiting for {what}:\n{self._supervisor.last_lines}"

    def _progress(self, commits: int) -> Callable[[], bool]:
        """A condition: each target has logged that many commits since this call."""
        count = self._supervisor.logged_commits
        before = {name: count(name) for name in TARGETS}
        return lambda: all(count(name) >= before[name] + commits for name in TARGETS)

    def _recover(self) -> None:
        self._wait(self._progress(1), "a commit to each target")
        for proxy in self._proxies.values():
            proxy.fault = None

    def _count(self, kind: str) -> None:
        self.hits[kind] += 1
        _log(f"fault {self.hits.total()}: {kind}")

    def _note(self, name: str, fault: Fault, what: str) -> None:
        self._supervisor.note_fault()
        _log(f"{name}: {fault.kind}: {what}")

    def _kill(self) -> None:
        time.sleep(self._chance.uniform(0, 0.5))
        if self._supervisor.kill():
            self._count("kill -9")

    def _mistreat(self, name: str, kind: str) -> None:
        chance, proxy = self._chance, self._proxies[name]
        fault = Fault(kind, seconds=chance.uniform(0.05, 1), skip=chance.randrange(20))
        if isinstance(proxy, HttpProxy):
            fault.skip = chance.randrange(4 if name == "S3" else 2)
            fault.status = chance.choice([500, 502, 503, 504])
            reads = name == "S3" and chance.random() < 0.3
            fault.methods = WRITES if kind in proxy.OF_WRITES else ("GET",) if reads else ()
        if kind != "reply delayed":
            # The long bursts outlast the retries of a single request.
            fault.times = chance.choices([1, 2, 6 if fault.methods else 3], [7, 2, 1])[0]
        # A fault that finds nothing to hit in this many commits is withdrawn.
        has_missed = self._progress(4)
        proxy.fault = fault
        self._wait(lambda: fault.hits or has_missed(), f"a request to {name}")
        if fault.hits:
            self._count(f"{name}: {kind}")
        else:
            proxy.fault = None

    def _fill(self, disk: Disk) -> None:
        spare = self._chance.randrange(16) * 4096
        self._wait(self._progress(1), "a commit to each target")
        run = self._supervisor.run
        logged = len(run.stderr)

        def has_hit() -> object:
            nonlocal spare
            # Maintenance makes room again.
            disk.fill(spare)
            spare //= 2
            return NO_SPACE.search(run.stderr, logged) or run.status is not None

        # SQLite's readers need room too.
        with self._auditor.pause:
            try:
                assert reached(has_hit), f"a full disk was missed:\n{self._supervisor.last_lines}"
            finally:
                disk.free()
        if NO_SPACE.search(run.stderr, logged):
            self._count("full disk")
        self._recover()


def _log(text: str) -> None:
    now = time.time()
    print(f"{time.strftime('%H:%M:%S', time.gmtime(now))}.{int(now % 1 * 1000):03} {text}")

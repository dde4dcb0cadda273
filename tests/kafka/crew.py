"""Worker processes that share one spec, and the faults that are dealt to them."""

import random
import re
import signal
import time
from collections.abc import Callable

from support.process import Run, Tenon
from support.specs import Spec
from support.wait import reached

from .cluster import READING, Cluster, Topic

QUICK_GROUP = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "200"}
FAULTS = ("pause", "kill", "leave", "pause", "kill", "leave")
"""Each that ends a worker is followed by the joining of another."""


def partitions_of(run: Run) -> set[tuple[str, int]] | None:
    """What it last said that it reads. None while it is taking partitions up."""
    *earlier, last = run.stderr.split("this worker's partitions are ")
    if not earlier or READING not in last:
        return None
    topics = re.findall(r"(\S+) \[([\d, ]+)\]", last.splitlines()[0])
    return {(topic, int(n)) for topic, numbers in topics for n in numbers.split(",")}


class Crew:
    def __init__(self, tenon: Tenon, kafka: Cluster, spec: Spec, *topics: Topic) -> None:
        self._tenon, self._kafka = tenon, kafka
        self.spec = spec | {"source": spec["source"] | {"properties": QUICK_GROUP}}
        self.topics = topics or (kafka.stream,)
        self.options: tuple[str, ...] = ()
        self.workers: list[Run] = []
        self.former: list[Run] = []

    @property
    def logs(self) -> str:
        return "\n---\n".join(run.stderr for run in self.former + self.workers)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        def is_over() -> bool:
            return any(run.status is not None for run in self.workers)

        in_time = reached(lambda: is_over() or condition())
        assert not is_over(), f"a worker ended while waiting for {what}:\n{self.logs}"
        assert in_time, f"gave up waiting for {what}:\n{self.logs}"

    def settle(self) -> None:
        """Waits until the workers have every partition once, in even shares."""
        everything = sorted((topic.name, n) for topic in self.topics for n in topic.partitions)

        def is_even() -> bool:
            shares = [share for run in self.workers if (share := partitions_of(run)) is not None]
            return (
                len(shares) == len(self.workers)
                and sorted(partition for share in shares for partition in share) == everything
                and max(map(len, shares)) - min(map(len, shares)) <= 1
            )

        self.wait_until(is_even, "a rebalance")

    def join(self, count: int = 1) -> "Crew":
        self.workers += [self._tenon.start(self.spec, *self.options) for _ in range(count)]
        self.settle()
        return self

    def remove(self, run: Run) -> Run:
        self.workers.remove(run)
        self.former.append(run)
        return run

    def lag(self) -> int:
        """How far the group's offsets are behind, as a lag tool would see it."""
        group = self.spec["pipeline"]
        done = sum(sum(self._kafka.committed_offsets(group, topic)) for topic in self.topics)
        return sum(sum(topic.ends().values()) for topic in self.topics) - done

    def catch_up(self) -> None:
        """Takes as long as it needs, provided that the lag keeps changing."""
        while lag := self.lag():
            self.wait_until(lambda: self.lag() != lag, "progress")

    def stop(self) -> None:
        for run in self.workers:
            run.send(signal.SIGTERM)
        for run in self.workers:
            run.finish()

    def suffer(self, feed: Callable[[int], object], answer: Callable[[int], object]) -> None:
        """For each fault's number: `feed`, the fault in the midst of the work, and `answer`."""
        chance = random.Random(1)
        for number, fault in enumerate(FAULTS):
            feed(number)
            time.sleep(chance.uniform(0, 0.3))  # Spreads the faults over the commit cycle.
            victim = self.remove(chance.choice(self.workers))
            if fault == "pause":
                victim.send(signal.SIGSTOP)
            else:
                (victim.kill if fault == "kill" else victim.stop)()
            self.settle()
            answer(number)
            if fault == "pause":
                # It wakes with work in hand that the others have since delivered.
                self.catch_up()
                self.workers.append(self.former.pop())
                victim.send(signal.SIGCONT)
                self.settle()
            else:
                self.join()
        self.catch_up()
        self.stop()

"""Kills one leader after another, and makes sure that messages flow before and after each kill."""

import os
import random
import time
from collections import Counter
from dataclasses import dataclass

from support.process import Run
from testbed.kafka_cluster import KafkaCluster

from ..cluster import Cluster
from ..crew import Crew
from . import replicas
from .feed import Feed
from .watchers import Watcher

SEED = int(os.environ.get("TENON_SEED") or 1)
KILLS = int(os.environ.get("TENON_KILLS") or 6)
WORKER_EVERY = 3
"""So often a worker dies with the broker, and the other must take over from the replicas."""


@dataclass
class Kills:
    servers: KafkaCluster
    kafka: Cluster
    crew: Crew
    feed: Feed
    watcher: Watcher

    def deal(self, roles: dict[str, str]) -> Counter[str]:
        """`roles` are named leaders, each of a topic. Returns how often each was killed.

        Every role is aimed at in turn, and a broker often has several.
        """
        dice = random.Random(SEED)
        turns = dice.sample(sorted(roles), len(roles))
        killed: Counter[str] = Counter()
        for number in range(KILLS):
            self.crew.wait_until(lambda: replicas.are_in_sync(self.kafka), "replicas in sync")
            self._catch_up("with every broker up")
            time.sleep(dice.uniform(0, 0.3))  # Spreads the kills over the commit cycle.
            layout = replicas.layout(self.kafka)
            leaders = {role: [p.leader for p in layout[topic]] for role, topic in roles.items()}
            node = dice.choice(leaders[turns[number % len(turns)]])
            held = [role for role in roles if node in leaders[role]]
            worker = dice.choice(self.crew.workers) if (number + 1) % WORKER_EVERY == 0 else None
            held += ["worker"] if worker else []
            print(f"\nseed {SEED}, kill {number + 1}: broker {node}, {', '.join(held)}")
            self._kill(node, worker)
            killed.update(held)
        return killed

    def _kill(self, node: int, worker: Run | None) -> None:
        def is_replaced() -> bool:
            topics = replicas.layout(self.kafka).values()
            others = self.servers.brokers.keys() - {node}
            return all(partition.leader in others for topic in topics for partition in topic)

        self.servers.brokers[node].stop()
        if worker:
            self.crew.remove(worker).kill()
        start, sent, delivered = time.monotonic(), self.feed.sent, self.watcher.delivered()
        self.crew.wait_until(is_replaced, f"other leaders than broker {node}")
        elected = time.monotonic() - start
        self._catch_up(f"with broker {node} down")
        print(
            f"  {delivered:,} of {sent:,} messages had arrived; new leaders after {elected:.1f} s, "
            f"{self.watcher.delivered():,} messages after {time.monotonic() - start:.1f} s",
            end="",
        )
        self.servers.brokers[node].start()
        if worker:
            self.crew.join()

    def _catch_up(self, when: str) -> None:
        """Waits for more than has been sent so far, which only live input can supply."""
        sent = self.feed.sent
        self.crew.wait_until(lambda: self.watcher.delivered() > sent, f"message {sent}, {when}")

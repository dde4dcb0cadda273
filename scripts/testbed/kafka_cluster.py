"""Apache Kafka as it is run in production: three brokers that replicate, and a controller."""

from contextlib import ExitStack
from typing import Self

from .kafka import Kafka

BROKERS = 3
CONTROLLER_ID = 100

REPLICATION = {
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": BROKERS,
    "transaction.state.log.replication.factor": BROKERS,
    "transaction.state.log.min.isr": 2,
    # So the leader of each of these logs is the coordinator of every group, or every transaction.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # A leader changes only when it is stopped.
    "auto.leader.rebalance.enable": "false",
}


class KafkaCluster(Kafka):
    """Its own process is the controller, which holds no topic. So any of `brokers` may be stopped.

    As in Kafka's own defaults, a topic gets one replica unless its creator asks for more.
    """

    brokers: dict[int, Kafka]
    """By node id."""

    def __init__(self) -> None:
        super().__init__(heap="256m")
        self._started = ExitStack()

    def __enter__(self) -> Self:
        super().__enter__()
        self.brokers = {}
        try:
            for node in range(1, BROKERS + 1):
                self.brokers[node] = self._started.enter_context(_Broker(node, self._quorum))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._started.close()
        finally:
            super().__exit__()

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(broker.bootstrap_servers for broker in self.brokers.values())

    @property
    def _quorum(self) -> str:
        return f"{CONTROLLER_ID}@{self.host}:{self.port}"

    def _defaults(self) -> dict[str, object]:
        listeners = f"CONTROLLER://{self.host}:{self.port}"
        return super()._defaults() | _node(CONTROLLER_ID, "controller", listeners, self._quorum)


class _Broker(Kafka):
    def __init__(self, node: int, quorum: str) -> None:
        super().__init__()
        self._id = node
        self._quorum = quorum

    def _defaults(self) -> dict[str, object]:
        listeners = f"OPEN://{self.bootstrap_servers}"
        return super()._defaults() | _node(self._id, "broker", listeners, self._quorum)


def _node(node: int, role: str, listeners: str, quorum: str) -> dict[str, object]:
    return {
        "node.id": node,
        "process.roles": role,
        "listeners": listeners,
        "controller.quorum.voters": quorum,
        **REPLICATION,
    }

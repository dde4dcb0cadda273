"""Live input: numbered parcels, each of the newest depot that the cluster has acknowledged."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError

from support.wait import DEADLINE_SECONDS, repeating

from ..cluster import Cluster, encoded

LANES = 500
"""The message keys. A parcel's is its id modulo this."""
BURST, PAUSE_SECONDS = 60, 0.03
BURSTS_PER_DEPOT = 4


class Feed:
    """It waits for no broker, so the input goes on while a partition has no leader."""

    def __init__(self, kafka: Cluster) -> None:
        self.depots: list[int] = []
        """That of each parcel so far."""
        self._kafka = kafka
        self._depot_producer = kafka.new_producer({"delivery.report.only.error": False})
        self._newest_depot = 0
        kafka.table.send("0", {"zone": zone(0)})

    @property
    def sent(self) -> int:
        return len(self.depots)

    def rows(self) -> list[tuple[int, int, str]]:
        """The id, lane and zone of each parcel."""
        return [(n, n % LANES, zone(depot)) for n, depot in enumerate(self.depots)]

    @contextmanager
    def flowing(self) -> Iterator[None]:
        with repeating(self._send, PAUSE_SECONDS):
            yield
        for producer in (self._kafka.producer, self._depot_producer):
            assert producer.flush(DEADLINE_SECONDS) == 0
        assert not self._kafka.undelivered
        # Otherwise Tenon would be blamed for what the cluster or this producer did.
        ids = sorted(value["id"] for value in self._kafka.stream.values())
        assert ids == list(range(self.sent)), "the input itself lost or doubled a message"

    def _send(self) -> None:
        producer = self._kafka.producer
        for number in range(self.sent, self.sent + BURST):
            lane, depot = number % LANES, self._newest_depot
            value = b'{"id":%d,"lane":%d,"depot_id":%d}' % (number, lane, depot)
            producer.produce(self._kafka.stream.name, value, b"%d" % lane)
            self.depots.append(depot)
        depot, rest = divmod(self.sent, BURST * BURSTS_PER_DEPOT)
        if not rest:
            self._add_depot(depot)
        self._depot_producer.poll(0)

    def _add_depot(self, depot: int) -> None:
        def acknowledge(error: KafkaError | None, _: object) -> None:
            assert error is None, error
            self._newest_depot = depot

        topic, value = self._kafka.table.name, encoded({"zone": zone(depot)})
        self._depot_producer.produce(topic, value, str(depot), on_delivery=acknowledge)


def zone(depot: int) -> str:
    return f"zone {depot}"

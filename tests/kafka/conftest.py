"""Each test has topics and a pipeline name of its own."""

from collections.abc import Iterator

import pytest

from testbed import Kafka

from .cluster import Cluster


@pytest.fixture
def kafka(broker: Kafka) -> Iterator[Cluster]:
    cluster = Cluster(broker)
    yield cluster
    cluster.close()

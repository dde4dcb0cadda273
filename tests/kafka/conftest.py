"""Each test has topics and a pipeline name of its own."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from testbed import Kafka, Registry

from .cluster import Cluster
from .serde import Serde


@pytest.fixture
def kafka(broker: Kafka) -> Iterator[Cluster]:
    cluster = Cluster(broker)
    yield cluster
    cluster.close()


@pytest.fixture
def serde(registry: Registry) -> Iterator[Serde]:
    with closing(Serde(registry)) as opened:
        yield opened

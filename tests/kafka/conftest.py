"""One broker serves this folder. Each test has topics and a pipeline name of its own."""

from collections.abc import Iterator

import pytest

from conftest import serving
from testbed import Kafka

from .cluster import Cluster


@pytest.fixture(scope="package")
def broker() -> Iterator[Kafka]:
    with serving(Kafka()) as server:
        yield server


@pytest.fixture
def kafka(broker: Kafka) -> Iterator[Cluster]:
    cluster = Cluster(broker)
    yield cluster
    cluster.close()

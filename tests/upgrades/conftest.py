import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from conftest import fresh_database
from following.network import ALL, POSTGRES, Source
from kafka.cluster import Cluster
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from testbed import Kafka

from .recording import RELEASES, Recording, at_fixed_path


def releases() -> list[str]:
    if new := os.environ.get("TENON_RECORD"):
        return [new]
    found = sorted(folder.name for folder in RELEASES.iterdir())
    assert found, f"{RELEASES} is empty"
    return found


@pytest.fixture(params=releases())
def recording(request: pytest.FixtureRequest, tenon: Tenon, tmp_path: Path) -> Iterator[Recording]:
    """The one that the function's `case` mark and its other parameters name."""
    [case] = request.node.get_closest_marker("case").args
    others = [value for name, value in request.node.callspec.params.items() if name != "recording"]
    recording = Recording(request.param, "-".join(map(str, [case, *others])))
    with at_fixed_path(recording.home, kept_in=tmp_path):
        yield recording
        tenon.close()


@pytest.fixture
def lake(recording: Recording) -> Lake:
    return Lake.embedded(recording.home / "warehouse")


@pytest.fixture(params=ALL)
def source(request: pytest.FixtureRequest, tenon: Tenon) -> Iterator[Source]:
    """A database of each kind. A position names its MySQL database, so that name is fixed."""
    server = request.getfixturevalue(request.param)
    if request.param == POSTGRES:
        with PgDatabase(server) as postgres:
            yield postgres
            tenon.close()
    else:
        with fresh_database(server, "upgraded") as database:
            database.allow_append()
            yield database


@pytest.fixture
def kafka(broker: Kafka, recording: Recording) -> Iterator[Cluster]:
    """Its topics and its pipeline have the names that they had in the recording."""
    cluster = Cluster(broker, "".join(filter(str.isalnum, recording.home.name)))
    yield cluster
    cluster.close()

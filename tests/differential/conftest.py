"""A test that takes `seed` runs once for each in `TENON_SEEDS`, such as `1-100` or `7,31`."""

import os
from collections.abc import Iterator

import pytest

from conftest import serving
from testbed import Postgres
from testbed.postgres import VERSIONS


def _seeds() -> Iterator[int]:
    for part in (os.environ.get("TENON_SEEDS") or "1").split(","):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


@pytest.fixture(params=list(_seeds()))
def seed(request: pytest.FixtureRequest) -> int:
    return int(request.param)


@pytest.fixture(scope="package", params=VERSIONS)
def each_postgres(request: pytest.FixtureRequest) -> Iterator[Postgres]:
    with serving(Postgres(version=request.param)) as server:
        yield server

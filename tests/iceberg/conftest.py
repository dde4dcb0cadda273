"""One Java process is both a reader and the other engine."""

from collections.abc import Iterator

import pytest

from support.database import Database
from support.faulty_catalog import FaultyCatalog
from support.lake import Lake
from support.process import Tenon
from testbed import IcebergEngine, RestCatalog

from .feed import Feed
from .java import Java
from .stream import Stream


@pytest.fixture
def java(request: pytest.FixtureRequest, engine: IcebergEngine, lake: Lake) -> Java:
    callspec = getattr(request.node, "callspec", None)
    catalog = callspec.params.get("lake", "embedded") if callspec else "embedded"
    return Java(engine, lake, None if catalog == "embedded" else request.getfixturevalue(catalog))


@pytest.fixture
def version() -> int:
    """The format of the tables, unless `in_both_formats` sets it."""
    return 2


@pytest.fixture
def feed(tenon: Tenon, lake: Lake, version: int) -> Feed:
    return Feed(tenon, lake.sink | {"formatVersion": version})


@pytest.fixture
def stream(tenon: Tenon, db: Database, lake: Lake, version: int) -> Stream:
    return Stream(tenon, db, lake, version)


@pytest.fixture
def relay(open_catalog: RestCatalog) -> Iterator[FaultyCatalog]:
    with FaultyCatalog(open_catalog) as relay:
        yield relay

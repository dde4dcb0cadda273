"""Tenon reaches each catalog through a gateway. The readers go around it."""

from collections.abc import Iterator

import pytest

from conftest import serving
from iceberg.feed import Feed
from iceberg.stream import Stream
from support.database import Database
from support.lake import Lake
from support.process import Tenon
from testbed import Azurite, Gcs, Minio, RestCatalog

from .fence import Fence
from .gateway import Gateway
from .s3_gate import S3Gate
from .token_file import TokenFile


@pytest.fixture(scope="session")
def bare_catalog(s3: Minio) -> Iterator[RestCatalog]:
    """Tables in S3. It has no login and hands out nothing, which leaves both to the gateway."""
    with serving(RestCatalog(s3=s3, vend_s3_settings=False)) as server:
        yield server


@pytest.fixture(scope="session")
def azurite() -> Iterator[Azurite]:
    with serving(Azurite()) as server:
        yield server


@pytest.fixture(scope="session")
def gcs() -> Iterator[Gcs]:
    with serving(Gcs()) as server:
        yield server


@pytest.fixture(autouse=True)
def only_loopback(tenon: Tenon) -> Iterator[None]:
    with Fence() as fence:
        tenon.env |= fence.env
        yield
    assert [request.target for request in fence.requests] == []


@pytest.fixture
def catalog(bare_catalog: RestCatalog) -> RestCatalog:
    return bare_catalog


@pytest.fixture
def lake(catalog: RestCatalog) -> Lake:
    return Lake.rest(catalog)


@pytest.fixture
def gateway(catalog: RestCatalog) -> Iterator[Gateway]:
    with Gateway(catalog) as gateway:
        yield gateway


@pytest.fixture
def s3_gate(s3: Minio) -> Iterator[S3Gate]:
    with S3Gate(s3) as gate:
        yield gate


@pytest.fixture
def identity(tenon: Tenon) -> TokenFile:
    return TokenFile(tenon)


@pytest.fixture
def feed(tenon: Tenon, lake: Lake, gateway: Gateway) -> Feed:
    return Feed(tenon, lake.sink | {"uri": gateway.uri})


@pytest.fixture
def stream(tenon: Tenon, db: Database, lake: Lake, gateway: Gateway) -> Stream:
    stream = Stream(tenon, db, lake, version=3)
    stream.sink["uri"] = gateway.uri
    return stream

"""Storage keys that the catalog vends for three seconds are renewed, and never printed."""

import random
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet
import pytest

from conftest import serving
from support.lake import Lake
from support.process import Run, Tenon
from support.specs import from_files, table
from support.wait import wait_until
from testbed import Minio, OAuth, RestCatalog

from .faulty_store import FaultyStore, Request
from .marks import on_catalog
from .stream import Stream

pytestmark = on_catalog("leasing_catalog")


@pytest.fixture(scope="module")
def leasing_catalog(s3: Minio) -> Iterator[RestCatalog]:
    with serving(RestCatalog(s3=s3, lease_seconds=3, oauth=OAuth(token_seconds=3))) as server:
        yield server


def assert_keeps_secrets(run: Run, catalog: RestCatalog) -> None:
    secrets = [text for _, *texts in catalog.leases for text in texts]
    assert [text for text in secrets if text in run.stdout + run.stderr] == []


def test_a_run_outlasts_its_storage_keys(
    stream: Stream, s3: Minio, leasing_catalog: RestCatalog
) -> None:
    stream.start()
    readers, lease = stream.readers(), leasing_catalog.leases[-1]
    stream.run.wait_until(lambda: s3.refuses(*lease), "the keys to expire")
    stream.change("UPDATE parcel SET weight = 1 WHERE id = 1")
    assert stream.readers() == readers
    assert_keeps_secrets(stream.run.stop(), leasing_catalog)


def test_a_file_stays_open_for_longer_than_the_keys_that_began_it(
    tenon: Tenon, lake: Lake, s3: Minio, leasing_catalog: RestCatalog
) -> None:
    noise = random.Random(1)
    rows = pa.table({"id": range(3000), "load": [noise.randbytes(10_000) for _ in range(3000)]})
    pyarrow.parquet.write_table(rows, tenon.write("in/parcels.parquet", b""))

    def begins_an_upload(request: Request) -> bool:
        return request.method == "POST" and "?uploads" in request.path

    def outwait_the_keys(request: Request) -> None:
        if begins_an_upload(request):
            [lease] = (lease for lease in leasing_catalog.leases if lease[0] == request.key_id)
            wait_until(lambda: s3.refuses(*lease), "the keys to expire")

    with FaultyStore(s3) as store:
        store.before_answering = outwait_the_keys
        sink = lake.sink | {"properties": s3.address | {"s3.endpoint": store.endpoint}}
        run = tenon.run(from_files(table("parcels.parquet", "parcel"), sink=sink))
    [first] = filter(begins_an_upload, store.passed)
    later = {request.key_id for request in store.passed if "uploadId" in request.path}
    assert later
    assert first.key_id not in later
    assert lake.table("parcel").scan().to_arrow().sort_by("id").to_pydict() == rows.to_pydict()
    assert_keeps_secrets(run, leasing_catalog)

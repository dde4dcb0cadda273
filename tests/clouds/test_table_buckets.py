"""Snapshots expire in buckets that refuse some requests, or whose service does the deleting."""

from collections.abc import Callable

import pytest

from iceberg.feed import Feed, parcels
from iceberg.storage import NOTES, assert_whole
from support.lake import Lake
from support.relay import Request
from testbed import Minio

from . import aws
from .gateway import Gateway
from .s3_gate import S3Gate
from .workloads import AT_ONCE, existing


@pytest.fixture
def feed(feed: Feed, s3_gate: S3Gate) -> Feed:
    feed.sink |= {"properties": s3_gate.properties, "maintenance": AT_ONCE}
    return feed


def writes_an_unknown_name(request: Request) -> bool:
    return request.method == "PUT" and not request.path.endswith((".parquet", ".avro"))


def lists(request: Request) -> bool:
    return "list-type" in request.query


@pytest.mark.parametrize("denied", [writes_an_unknown_name, lists])
def test_expiry_runs_in_a_bucket_that_cannot_keep_its_notes(
    feed: Feed, lake: Lake, s3_gate: S3Gate, denied: Callable[[Request], bool]
) -> None:
    s3_gate.denies = denied
    feed.rewrite(1)
    first = lake.needed_paths("parcel")
    assert feed.commit(*parcels(range(2), 5)).stderr.count("warning") == 1
    assert len(lake.snapshots("parcel")) == 1
    assert existing(lake, first) == set()
    assert lake.rows("parcel") == feed.rows
    assert_whole(lake)


@pytest.mark.parametrize("reason", ["an S3 Tables bucket", "the catalog's setting"])
def test_snapshots_expire_and_no_object_is_deleted_where_the_service_does_that(
    feed: Feed, lake: Lake, gateway: Gateway, s3: Minio, s3_gate: S3Gate, reason: str
) -> None:
    if reason == "an S3 Tables bucket":
        bucket = f"{lake.namespace.replace('_', '-')}--table-s3"
        aws.client(s3, "s3").create_bucket(Bucket=bucket)
        gateway.root = f"s3://{bucket}"
    else:
        gateway.with_table = lambda *_: {"config": {"s3.delete-enabled": "false"}}
    feed.sink["maintenance"] = AT_ONCE | {"orphansAfter": "3d"}
    feed.commit(*parcels(range(10)))
    one_version = {"write.metadata.previous-versions-max": "1"}
    lake.table("parcel").transaction().set_properties(one_version).commit_transaction()
    first = lake.needed_paths("parcel") | {lake.table("parcel").metadata_location}

    assert "warning" not in feed.commit(*parcels([9], 1), delete=range(5)).stderr
    assert lake.operations("parcel") == ["replace"]
    assert existing(lake, first) == first
    assert [r.target for r in s3_gate.requests if r.method == "DELETE" or "delete" in r.query] == []
    assert [r.target for r in s3_gate.requests if r.method == "PUT" and NOTES in r.path] == []
    assert lake.rows("parcel") == feed.rows

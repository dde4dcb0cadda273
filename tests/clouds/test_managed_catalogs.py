"""Rules of their own that managed catalogs have, as their users have reported them."""

import json
import re

from iceberg.feed import Feed, parcels
from support.lake import Lake
from support.process import FAILED
from support.relay import Reply, Request
from testbed import Minio

from .gateway import DELEGATION, Gateway, asks_for, refusal


def creates_a_table(request: Request) -> bool:
    return request.method == "POST" and request.path.endswith("/tables")


def test_a_table_goes_into_its_namespaces_folder_if_the_catalog_chooses_none(
    feed: Feed, lake: Lake, gateway: Gateway, s3: Minio
) -> None:
    properties = {}

    def as_glue(request: Request) -> Reply | None:
        if request.path.endswith(f"/namespaces/{lake.namespace}"):
            return Reply.json(200, {"namespace": [lake.namespace], "properties": properties})
        if creates_a_table(request) and not json.loads(request.body).get("location"):
            return refusal(400, "InvalidInputException", "Location information cannot be null")
        return None

    gateway.intercept = as_glue
    lake.catalog().create_namespace(lake.namespace)
    assert "help:" in feed.commit(*parcels([1]), status=FAILED).errors

    properties["location"] = folder = f"s3://{s3.bucket}/{lake.namespace}"
    feed.commit(*parcels([2]))
    assert lake.table("parcel").location() == f"{folder}/parcel"
    assert lake.rows("parcel") == feed.rows


def test_upserts_need_no_identifier_fields(feed: Feed, lake: Lake, gateway: Gateway) -> None:
    def as_databricks(request: Request) -> Reply | None:
        if re.search(rb'"identifier-field-ids": ?\[\d', request.body):
            return refusal(400, "BadRequestException", "Table with identifier columns not allowed")
        return None

    gateway.intercept = as_databricks
    feed.commit(*parcels([1, 2]))
    feed.columns["label"] = "string"
    feed.commit((1, "west", 5, "new"))
    assert lake.rows("parcel", "id", "label") == [(1, "new"), (2, None)]


def test_credentials_are_asked_for_with_each_change_of_a_table(
    feed: Feed, lake: Lake, gateway: Gateway, s3: Minio
) -> None:
    def as_biglake(request: Request) -> Reply | None:
        if "/tables" in request.path and not asks_for(request, "vended-credentials"):
            return refusal(400, "BadRequestException", f"{DELEGATION} header must be present")
        return None

    gateway.intercept = as_biglake
    gateway.with_table = lambda *_: {"config": s3.properties}
    feed.sink["properties"] = s3.address
    feed.commit(*parcels([1]))
    assert lake.rows("parcel") == feed.rows


def test_a_catalog_that_takes_no_commits_is_called_read_only(feed: Feed, gateway: Gateway) -> None:
    routes = ["GET /v1/{prefix}/namespaces/{namespace}/tables/{table}"]
    config = Reply.json(200, {"defaults": {}, "overrides": {}, "endpoints": routes})
    gateway.intercept = lambda request: config if request.path.endswith("/config") else None
    assert "read-only" in feed.commit(*parcels([1]), status=FAILED).errors

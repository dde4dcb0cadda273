"""A catalog that vends no keys either signs each request to S3, or leaves the keys to Tenon."""

from dataclasses import dataclass

import pytest

from iceberg.feed import Feed, parcels
from support.lake import Lake
from support.process import FAILED, Tenon
from support.relay import Reply, Request
from support.specs import Spec
from testbed import Minio

from .gateway import DELEGATION, Gateway, asks_for, refusal
from .signer import sign
from .workloads import upsert_compact_and_expire

LOGIN, TABLE_TOKEN = "token-of-the-login", "token-of-the-table"


@dataclass
class Signing:
    config: dict[str, str]
    """What comes with a table."""
    path: str
    token: str = LOGIN
    location: str = ""


@pytest.fixture
def signing(tenon: Tenon, feed: Feed, gateway: Gateway, s3: Minio) -> Signing:
    config = s3.address | {"s3.remote-signing-enabled": "true"}
    signing = Signing(config, "/api/catalog/v1/aws/s3/sign")

    def with_table(request: Request, location: str) -> Spec:
        signing.location = location
        return {"config": config if asks_for(request, "remote-signing") else s3.address}

    def signer(request: Request) -> Reply | None:
        if request.path != signing.path:
            return None
        if request.headers["Authorization"] != f"Bearer {signing.token}":
            return refusal(403, "ForbiddenException", "may not sign for this table")
        return sign(request, s3, signing.location)

    gateway.with_table, gateway.intercept = with_table, signer
    feed.sink |= {"token": LOGIN, "properties": {}}
    tenon.secrets += [LOGIN, TABLE_TOKEN, "Signature="]
    return signing


@pytest.mark.usefixtures("signing")
def test_a_table_is_kept_with_requests_that_the_catalog_signs(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    upsert_compact_and_expire(tenon, feed, lake)


def test_a_table_may_name_its_own_signer_and_token(
    feed: Feed, lake: Lake, gateway: Gateway, signing: Signing
) -> None:
    signing.path, signing.token = "/signer/v1/parcel/sign", TABLE_TOKEN
    signing.config["s3.signer.uri"] = f"{gateway.endpoint}/signer/"
    signing.config["s3.signer.endpoint"] = "v1/parcel/sign"
    signing.config["token"] = TABLE_TOKEN
    feed.table["partitionBy"] = ["zone"]
    feed.commit((1, "a path with + & = % and ü", 0))
    feed.commit(*parcels([2]))
    assert lake.rows("parcel") == feed.rows


def test_a_signer_whose_address_has_expired_is_found_again(
    feed: Feed, lake: Lake, gateway: Gateway, signing: Signing
) -> None:
    def expire_after_the_data_file(request: Request) -> Reply | None:
        if request.path.endswith("/aws/s3/sign") and b".avro" in request.body:
            signing.config["signer.endpoint"] = "v1/renewed/sign"
            signing.path = "/api/catalog/v1/renewed/sign"
            return refusal(400, "IllegalArgumentException", "Invalid signature")
        return signer(request)

    signer, gateway.intercept = gateway.intercept, expire_after_the_data_file
    assert "warning" not in feed.commit(*parcels([1])).stderr
    assert "renewed" in signing.path
    assert lake.rows("parcel") == feed.rows


def test_a_signer_that_refuses_fails_the_check_and_the_run_until_the_spec_has_keys(
    tenon: Tenon, feed: Feed, lake: Lake, s3: Minio, signing: Signing
) -> None:
    feed.commit(*parcels([1]))
    signing.token = "another"
    assert "may not sign" in tenon.check(feed.spec, status=FAILED).errors
    run = feed.commit(*parcels([2]), status=FAILED)
    assert "may not sign" in run.errors
    assert "trying again" not in run.stderr

    feed.sink["properties"] = s3.properties | {f"header.{DELEGATION}": "remote-signing"}
    tenon.run(feed.spec)
    assert lake.rows("parcel") == feed.rows


def test_a_catalog_that_cannot_vend_is_asked_once_and_the_environments_keys_are_used(
    tenon: Tenon, feed: Feed, lake: Lake, gateway: Gateway, s3: Minio
) -> None:
    refused = []

    def as_polaris_without_sts(request: Request) -> Reply | None:
        # It looks for the table before it looks at the header.
        is_missing = request.method == "GET" and not lake.has("parcel")
        if DELEGATION not in request.headers or is_missing:
            return None
        refused.append(request)
        return refusal(400, "IllegalArgumentException", "Credential vending was requested")

    gateway.intercept = as_polaris_without_sts
    feed.sink["properties"] = {}
    tenon.env |= {"AWS_ACCESS_KEY_ID": s3.access_key, "AWS_SECRET_ACCESS_KEY": s3.secret_key}
    tenon.env["AWS_ENDPOINT_URL_S3"] = s3.endpoint
    feed.commit(*parcels([1]))
    feed.commit(*parcels([1, 2], 1))
    assert [request.method for request in refused] == ["POST", "GET"]

    feed.sink["properties"] = s3.properties
    feed.commit(*parcels([3]))
    assert len(refused) == 2, "a spec with keys does not ask"
    assert lake.rows("parcel") == feed.rows

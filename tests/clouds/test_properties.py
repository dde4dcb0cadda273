"""Each of `sink.properties` is honoured or refused."""

import base64

import pytest

from iceberg.feed import Feed, parcels
from support.lake import Lake
from support.process import BAD_SPEC, WRONG_PASSWORD, Tenon
from testbed import Minio, OAuth, RestCatalog

from . import aws
from .gateway import Gateway
from .s3_gate import S3Gate


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("s3.sse.typ", "kms", "`s3.sse.type`"),
        ("s3.secret-acess-key", WRONG_PASSWORD, "`s3.secret-access-key`"),
        ("s3.sse.type", "aes", "dsse-kms"),
        ("rest.auth.type", "kerberos", "sigv4"),
        ("rest.sigv4-enabled", "yes please", "true"),
        ("rest.client.socket-timeout-ms", "soon", "number"),
        ("warehouse", "another", "does not apply beside"),
    ],
)
def test_a_property_that_cannot_be_honoured_is_an_error_in_the_spec(
    tenon: Tenon, feed: Feed, gateway: Gateway, name: str, value: str, said: str
) -> None:
    feed.sink |= {"warehouse": "lake", "properties": {name: value}}
    feed.write(*parcels([1]))
    errors = tenon.check(feed.spec, status=BAD_SPEC).errors
    assert name in errors
    assert said in errors
    assert gateway.requests == []


def test_objects_are_written_as_the_spec_and_the_catalog_say(
    feed: Feed, lake: Lake, gateway: Gateway, s3: Minio, s3_gate: S3Gate
) -> None:
    encryption = {"s3.sse.type": "kms", "s3.sse.key": s3.kms_key}
    gateway.with_table = lambda *_: {"config": encryption | {"s3.of-a-later-release": "on"}}
    feed.sink["properties"] = s3_gate.properties | {
        "s3.acl": "bucket-owner-full-control",
        "s3.checksum-enabled": "true",
        "s3.write.storage-class": "REDUCED_REDUNDANCY",
        "s3.write.tags.team": "parcels + post",
    }
    feed.commit(*parcels(range(3)))
    assert lake.rows("parcel") == feed.rows

    store = aws.client(s3, "s3")
    uploads = [request for request in s3_gate.requests if request.method == "PUT"]
    assert len(uploads) >= 3
    for upload in uploads:
        # MinIO keeps no ACLs.
        assert upload.headers["x-amz-acl"] == "bucket-owner-full-control"
        assert any(n.lower().startswith(("x-amz-checksum-", "content-md5")) for n in upload.headers)
        name = {"Bucket": s3.bucket, "Key": upload.path.removeprefix(f"/{s3.bucket}/")}
        stored = store.head_object(**name)
        assert stored["SSEKMSKeyId"].endswith(s3.kms_key)
        assert stored["StorageClass"] == "REDUCED_REDUNDANCY"
        tags = store.get_object_tagging(**name)["TagSet"]
        assert tags == [{"Key": "team", "Value": "parcels + post"}]


def test_a_basic_login_and_headers_go_with_every_request_to_the_catalog(
    tenon: Tenon, feed: Feed, gateway: Gateway
) -> None:
    login = base64.b64encode(f"ana:{WRONG_PASSWORD}".encode()).decode()
    tenon.secrets.append(login)
    feed.sink["properties"] |= {
        "rest.auth.type": "basic",
        "rest.auth.basic.username": "ana",
        "rest.auth.basic.password": WRONG_PASSWORD,
        "header.X-Realm": "parcels",
    }
    feed.commit(*parcels([1]))
    sent = {(r.headers["Authorization"], r.headers["X-Realm"]) for r in gateway.requests}
    assert sent == {(f"Basic {login}", "parcels")}


def test_the_login_may_be_spelled_as_icebergs_own_clients_do(
    tenon: Tenon, oauth_catalog: RestCatalog
) -> None:
    lake = Lake.rest(oauth_catalog)
    properties = {
        "credential": f"{OAuth.client_id}:{OAuth.client_secret}",
        "oauth2-server-uri": f"{oauth_catalog.uri}/v1/oauth/tokens",
        "scope": OAuth.scope,
        "warehouse": oauth_catalog.warehouse,
    }
    sink = {"uri": oauth_catalog.uri, "namespace": lake.namespace, "properties": properties}
    feed = Feed(tenon, sink)
    feed.commit(*parcels([1]))
    assert lake.rows("parcel") == feed.rows

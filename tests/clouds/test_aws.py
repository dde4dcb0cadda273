"""One AWS login serves a catalog that checks SigV4, as Glue and S3 Tables do, and S3."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import pytest

from iceberg.feed import Feed, parcels
from iceberg.stream import Stream
from support.lake import Lake
from support.process import FAILED, REFUSED, WRONG_PASSWORD, Tenon
from support.relay import Reply, Request
from support.specs import Spec
from testbed import Minio

from .aws import EXTERNAL_ID, ROLE, Aws
from .gateway import Gateway
from .token_file import TokenFile
from .workloads import outlast_credentials

BUCKET_ARN = f"arn:aws:s3tables:{Aws.region}:123456789012:bucket/lake"


@pytest.fixture
def aws(tenon: Tenon, s3: Minio, identity: TokenFile, gateway: Gateway) -> Iterator[Aws]:
    with Aws(s3, identity, tenon.secrets) as aws:
        tenon.env |= {"AWS_ENDPOINT_URL_STS": aws.endpoint, "AWS_REGION": aws.region}
        # The signature covers this path encoded a second time.
        gateway.prefix = quote(BUCKET_ARN, safe="")
        gateway.intercept = partial(aws.refusal, service="s3tables")
        yield aws


@pytest.fixture
def signed(s3: Minio, aws: Aws) -> Spec:
    """The settings of the sink, which name no keys."""
    signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables"}
    return {"warehouse": BUCKET_ARN, "properties": s3.address | signing}


@pytest.fixture
def feed(feed: Feed, signed: Spec) -> Feed:
    feed.sink |= signed
    return feed


@pytest.fixture
def web_identity(tenon: Tenon, identity: TokenFile) -> None:
    tenon.env |= {"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": str(identity.path)}


def configure(tenon: Tenon, file: str, section: str, **settings: object) -> None:
    lines = [f"[{section}]", *(f"{name} = {value}" for name, value in settings.items())]
    Path(tenon.env[file]).write_text("\n".join(lines) + "\n")


def store_keys(tenon: Tenon, aws: Aws, profile: str) -> None:
    keys = {"aws_access_key_id": aws.user.id, "aws_secret_access_key": aws.user.secret}
    configure(tenon, "AWS_SHARED_CREDENTIALS_FILE", profile, **keys)


@pytest.mark.usefixtures("web_identity")
def test_a_run_outlasts_the_keys_of_its_web_identity(
    stream: Stream, lake: Lake, aws: Aws, signed: Spec, gateway: Gateway, s3: Minio
) -> None:
    def latest() -> Callable[[], bool]:
        keys = aws.issued[-1]
        return partial(s3.refuses, keys.id, keys.secret, keys.token)

    aws.key_seconds = 3
    stream.sink |= signed
    outlast_credentials(stream, lake, latest)
    lake.assert_rows("parcel", stream.rows)
    assert gateway.requests[0].query == {"warehouse": BUCKET_ARN}


@pytest.mark.usefixtures("web_identity")
def test_keys_that_the_catalog_refuses_before_their_time_are_renewed(
    feed: Feed, lake: Lake, aws: Aws, gateway: Gateway
) -> None:
    def revoke_at_a_commit(request: Request) -> Reply | None:
        if b'"add-snapshot"' in request.body:
            aws.revoked = aws.issued[:1]
        return aws.refusal(request, "s3tables")

    gateway.intercept = revoke_at_a_commit
    feed.commit(*parcels([1]))
    assert len(aws.issued) == 2
    assert lake.rows("parcel") == feed.rows


@pytest.mark.usefixtures("web_identity")
def test_a_token_service_that_is_down_is_asked_again(feed: Feed, lake: Lake, aws: Aws) -> None:
    aws.outages = 2
    feed.commit(*parcels([1]))
    assert lake.rows("parcel") == feed.rows


@pytest.mark.usefixtures("web_identity")
def test_a_refused_web_identity_does_not_give_way_to_other_keys(
    tenon: Tenon, feed: Feed, aws: Aws, identity: TokenFile
) -> None:
    store_keys(tenon, aws, "default")
    identity.path.write_text(WRONG_PASSWORD)
    assert "InvalidIdentityToken" in feed.commit(*parcels([1]), status=FAILED).errors
    assert aws.signers == []


@pytest.mark.parametrize(
    "source",
    ["spec", "environment", "profile", "process", "container", "spec's role", "profile's role"],
)
def test_keys_come_from_each_source_that_the_aws_tools_know(
    tenon: Tenon, feed: Feed, lake: Lake, aws: Aws, identity: TokenFile, source: str
) -> None:
    properties = feed.sink["properties"]
    match source:
        case "spec":
            keys = aws.issue()
            properties["client.access-key-id"] = keys.id
            properties["client.secret-access-key"] = keys.secret
            properties["client.session-token"] = keys.token
        case "environment":
            keys = aws.issue()
            tenon.env["AWS_ACCESS_KEY_ID"] = keys.id
            tenon.env["AWS_SECRET_ACCESS_KEY"] = keys.secret
            tenon.env["AWS_SESSION_TOKEN"] = keys.token
        case "profile":
            store_keys(tenon, aws, "lake")
            properties["client.profile-name"] = "lake"
        case "process":
            printed = tenon.write("keys.json", json.dumps(aws.issue().document | {"Version": 1}))
            configure(tenon, "AWS_CONFIG_FILE", "default", credential_process=f"cat {printed}")
        case "container":
            tenon.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{aws.endpoint}/container"
            tenon.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = str(identity.path)
        case "spec's role":
            store_keys(tenon, aws, "default")
            properties["client.assume-role.arn"] = ROLE
            properties["client.assume-role.external-id"] = EXTERNAL_ID
        case "profile's role":
            store_keys(tenon, aws, "base")
            role = {"role_arn": ROLE, "external_id": EXTERNAL_ID, "source_profile": "base"}
            configure(tenon, "AWS_CONFIG_FILE", "profile lake", **role)
            tenon.env["AWS_PROFILE"] = "lake"
    feed.write(*parcels([1]))
    tenon.start(feed.spec, "--log-level=debug").finish()
    assert lake.rows("parcel") == feed.rows
    assert len(aws.issued) == (0 if source == "profile" else 1)
    assert set(aws.signers) == set(aws.issued or [aws.user])


@pytest.mark.parametrize("source", ["process", "profile's role"])
def test_a_profile_that_fails_says_why(tenon: Tenon, feed: Feed, aws: Aws, source: str) -> None:
    if source == "process":
        settings, cause = {"credential_process": "cat /no/such/keys"}, "process"
    else:
        store_keys(tenon, aws, "base")
        settings, cause = {"role_arn": ROLE, "source_profile": "base"}, "AccessDenied"
    configure(tenon, "AWS_CONFIG_FILE", "default", **settings)
    assert cause in feed.commit(*parcels([1]), status=FAILED).errors


def test_missing_or_wrong_keys_stop_the_run_at_once_with_the_reason(
    tenon: Tenon, feed: Feed, aws: Aws
) -> None:
    missing = feed.commit(*parcels([1]), status=REFUSED)
    assert "AWS" in missing.errors
    assert "help:" in missing.errors

    tenon.env |= {"AWS_ACCESS_KEY_ID": aws.user.id, "AWS_SECRET_ACCESS_KEY": WRONG_PASSWORD}
    wrong = tenon.run(feed.spec, FAILED)
    assert "does not match" in wrong.errors
    assert "trying again" not in missing.stderr + wrong.stderr

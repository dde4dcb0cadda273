"""Tables in GCS, with a fixed token, with vended ones, and with Google's own login."""

import json
from collections.abc import Callable, Iterator
from functools import partial

import pytest
import requests

from iceberg.feed import Feed, parcels
from iceberg.stream import Stream
from support.lake import Lake
from support.process import FAILED, REFUSED, WRONG_PASSWORD, Tenon
from support.relay import Request
from support.specs import Spec
from testbed import Gcs, RestCatalog

from .gateway import Gateway, asks_for
from .google import Google
from .readers import gcs_lake
from .token_file import TokenFile
from .workloads import outlast_credentials, upsert_compact_and_expire


@pytest.fixture
def catalog(open_catalog: RestCatalog) -> RestCatalog:
    return open_catalog


@pytest.fixture
def google(tenon: Tenon, gcs: Gcs, identity: TokenFile) -> Iterator[Google]:
    with Google(gcs, identity, tenon.secrets) as google:
        yield google


@pytest.fixture
def lake(catalog: RestCatalog, gateway: Gateway, gcs: Gcs, google: Google) -> Lake:
    gateway.root = f"gs://{gcs.bucket}"
    lake = gcs_lake(catalog, gcs)
    lake.sink["properties"] = {"gcs.service.host": google.endpoint}
    return lake


def latest_token(google: Google) -> Callable[[], bool]:
    login = {"Authorization": f"Bearer {list(google.expiries)[-1]}"}
    return lambda: requests.get(google.endpoint, headers=login).status_code == 401


def test_a_table_is_kept_with_a_fixed_token(
    tenon: Tenon, feed: Feed, lake: Lake, google: Google
) -> None:
    feed.sink["properties"]["gcs.oauth2.token"] = google.issue()
    upsert_compact_and_expire(tenon, feed, lake)


def test_a_run_outlasts_the_tokens_that_the_catalog_vends(
    stream: Stream, lake: Lake, gateway: Gateway, google: Google
) -> None:
    def vend(request: Request, location: str) -> Spec:
        if not asks_for(request, "vended-credentials"):
            return {}
        token = google.issue()
        expiry = {"gcs.oauth2.token-expires-at": str(int(google.expiries[token] * 1000))}
        # The longest prefix of a file decides.
        credentials = [
            {"prefix": "gs://", "config": {"gcs.oauth2.token": WRONG_PASSWORD}},
            {"prefix": location, "config": {"gcs.oauth2.token": token} | expiry},
            {"prefix": f"{location}/elsewhere", "config": {"gcs.oauth2.token": WRONG_PASSWORD}},
        ]
        return {"storage-credentials": credentials}

    google.token_seconds = 3
    gateway.with_table = vend
    outlast_credentials(stream, lake, partial(latest_token, google))


def test_a_run_outlasts_the_tokens_of_googles_login_to_the_catalog_and_the_store(
    tenon: Tenon, stream: Stream, lake: Lake, gateway: Gateway, google: Google
) -> None:
    google.token_seconds = 3
    gateway.intercept = google.refusal
    account = tenon.write("account.json", json.dumps(google.external_account))
    tenon.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(account)
    stream.sink["properties"]["rest.auth.type"] = "google"
    outlast_credentials(stream, lake, partial(latest_token, google))


def test_the_spec_may_hold_googles_credentials(
    tenon: Tenon, feed: Feed, lake: Lake, gateway: Gateway, google: Google
) -> None:
    gateway.intercept = google.refusal
    account = json.dumps(google.external_account)
    feed.sink["properties"] |= {
        "rest.auth.type": "google",
        "gcp.auth.credentials-path": str(tenon.write("account.json", account)),
        "gcs.credentials-json": account,
    }
    feed.commit(*parcels([1]))
    assert lake.rows("parcel") == feed.rows


def test_a_missing_or_wrong_token_stops_the_run_at_once(tenon: Tenon, feed: Feed) -> None:
    missing = feed.commit(*parcels([1]), status=REFUSED)
    assert "help:" in missing.errors
    feed.sink["properties"]["gcs.oauth2.token"] = WRONG_PASSWORD
    wrong = tenon.run(feed.spec, FAILED)
    assert "Invalid Credentials" in wrong.errors
    assert "trying again" not in missing.stderr + wrong.stderr
